// The time that a model spends in its tuned layers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reports/analysis/winner_table.hpp"

namespace tilebook::reports {

struct Model {
  /// Weights of N rows and K columns.
  struct Layer {
    enum class Input {
      every_token,
      routed_tokens,  // of a block's experts, which together count once
      last_token,     // of each sequence
    };

    std::string name;
    std::int64_t n = 0;
    std::int64_t k = 0;
    std::int64_t count = 0;
    Input input = Input::every_token;
  };

  std::string name;
  std::vector<Layer> layers;
  std::int64_t experts = 0;
  std::int64_t experts_per_token = 0;
  std::string unlisted;  // the kind of layer that is left out, if any

  std::int64_t decode_tokens = 1;   // one for each sequence
  std::int64_t prefill_tokens = 0;  // of one sequence; 0 for the largest size at which most layers are tuned
};

/// One pass through a model. It points into the model and a table of winners.
struct ModelStep {
  struct Line {
    const Model::Layer* layer = nullptr;
    std::int64_t calls = 0;
    std::int64_t tokens = 0;  // of each call

    /// That size, or the next tuned one if it is less than twice as large; -1 and null if there is none.
    int shape = -1;
    const WinnerTable::Line* times = nullptr;

    /// Of all its calls, if that result exists.
    std::optional<double> time_us(WinnerTable::Peer peer) const;
  };

  bool is_prefill = false;
  std::int64_t tokens = 0;
  std::vector<Line> lines;

  /// Over the tuned layers; nothing unless each of them has that result.
  std::optional<double> time_us(WinnerTable::Peer peer) const;

  /// The line that spends most time above its floor, or most time at all unless every one has a floor.
  struct Gain {
    const Line* line = nullptr;  // null if none spends any
    double time_us = 0;
    double share = 0;  // of the tuned layers' time
    bool is_above_floor = false;
  };
  Gain most_to_gain() const;

  bool has_stale_times() const;
};

/// How many of the model's layers the group has a shape for. Only a product of M x K and N x K can have any.
int count_layers(const Model& model, const Group& group);

/// A decode step and a prefill. Tokens are taken to spread evenly over as many experts as they can reach.
std::vector<ModelStep> model_steps(const Model& model, const Group& group, const WinnerTable& winner_table);

}  // namespace tilebook::reports

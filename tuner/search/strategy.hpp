#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "variants/space/search_space.hpp"

namespace tilebook {

/// One variant: which family's space it is in, and for each axis the index of its value.
struct Candidate {
  std::size_t space = 0;
  std::vector<std::uint32_t> point;

  auto operator<=>(const Candidate&) const = default;
};

/// Chooses what a sweep measures next.
class Strategy {
 public:
  virtual ~Strategy() = default;

  /// Up to `count` variants that were neither proposed nor observed before; none when it has finished.
  virtual std::vector<Candidate> propose(std::size_t count) = 0;

  /// A result, measured just now or found in the book; a failure has no time.
  virtual void observe(const Candidate& candidate, std::optional<double> time_us) = 0;
};

struct SearchSetup {
  std::vector<const SearchSpace*> spaces;  // they outlive the strategy
  std::vector<Candidate> hints;  // presets and the winners of nearby shapes, the most promising first
  std::size_t budget = 0;        // measurements in all, 0 for no limit; the sweep enforces it
  std::uint64_t seed = 0;
};

/// `name` is "exhaustive", "random" or "model".
std::unique_ptr<Strategy> make_strategy(std::string_view name, const SearchSetup& setup);

}  // namespace tilebook

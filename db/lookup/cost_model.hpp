// Picks a variant for a layer that was never tuned, from all of a table. docs/library.md explains the model.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "db/lookup/guess.hpp"

namespace tilebook::detail {

/// A GPU's time for a call, from what the call asks of it, with rates that are fitted to a table's rows.
class CostModel {
 public:
  /// Nothing if the rows are too few, or if no rates explain them.
  static std::optional<CostModel> fit(std::span<const Series> all, std::size_t variants);

  /// Of the variants that take the shape, the one with the least estimate.
  std::optional<Estimate> best(ShapeView shape) const noexcept;

 private:
  static constexpr std::size_t kTerms = 11;
  using Terms = std::array<double, kTerms>;

  /// A row, as evidence for its variant.
  struct Witness {
    const ShortlistRow* row;
    double fill;   // the waves, not rounded, in doublings
    double error;  // the logarithm of its time over the model's
  };

  static Terms terms_of(const Demand& demand) noexcept;
  /// `slopes` gets the time's derivative by each rate.
  double time_of(const Terms& terms, Terms& slopes) const noexcept;
  void fit_rates(std::span<const std::pair<Terms, double>> rows);
  /// The share by which to raise an estimate that lies outside the times of its variant's rows.
  double length_doubt(std::span<const Witness> rows, double time_us) const noexcept;

  Terms rates_{};
  std::vector<std::vector<Witness>> witnesses_;  // by variant
};

}  // namespace tilebook::detail

#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "variants/space/search_space.hpp"

namespace tilebook {

/// Whether a value is a power of two, or zero. Hardware often treats those differently from their neighbours.
bool is_round(std::int64_t value);

/// A Gaussian process over one family's space. It learns how much each axis matters, and in which way: by the
/// size of its value, by how round the value is, or as a bare choice.
class Surrogate {
 public:
  using Point = SearchSpace::Point;

  /// What the model expects of some points.
  struct Forecast {
    std::vector<float> mean, variance;
    std::vector<std::vector<float>> features;  // [feature][point]
    std::vector<std::vector<float>> factors;  // [known point][point]: what each has taken from the covariance
  };

  explicit Surrogate(const std::vector<SearchSpace::Axis>& axes);

  /// `scores` should have a mean near 0 and a spread near 1. `evidence` counts all results so far, which may
  /// be more than are given; the scales are learnt again whenever it has grown by a tenth.
  void fit(std::span<const Point> points, std::span<const double> scores, std::size_t evidence);

  Forecast predict(std::span<const Point> points) const;

  /// Narrows `forecast` as if its point `index` had been measured and had scored as expected.
  void assume(Forecast& forecast, std::size_t index) const;

 private:
  struct Feature {
    std::size_t axis;
    std::vector<float> of_value;
  };
  using Columns = std::vector<std::vector<float>>;

  void add_feature(std::size_t axis, std::vector<float> of_value, double weight);
  Columns describe(std::span<const Point> points) const;
  std::vector<float> distances(const Columns& from, std::size_t index, const Columns& to,
                               std::size_t count) const;
  std::vector<float> covariances(const Columns& from, std::size_t index, const Columns& to,
                                 std::size_t count) const;
  void factorize(std::span<const double> scores);
  std::vector<double> gradient() const;
  void learn(std::span<const double> scores);
  double signal() const;
  double noise() const;

  std::vector<Feature> features_;
  std::vector<double> prior_, logs_;  // logarithms of each feature's weight, then of the signal and the noise
  std::size_t learnt_at_ = 0;
  Columns known_;
  std::vector<std::vector<double>> cholesky_;  // rows of the lower triangle
  std::vector<double> whitened_;               // the scores, solved against it
};

}  // namespace tilebook

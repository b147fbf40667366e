#include "tuner/search/surrogate.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
namespace tilebook {
namespace {

// What is believed before any result: how far apart two points are when they differ fully in one feature.
constexpr double kSizeWeight = 1.0;
constexpr double kChoiceWeight = 0.15;  // beside a size
constexpr double kSwitchWeight = 0.4;   // of an axis that has no size
constexpr double kRoundWeight = 0.15;
constexpr double kNoise = 0.01;
constexpr double kPriorSpread = 1.2;  // of the logarithms of all these

constexpr float kOffset = 0.5F;  // the variance of a family's mean score, as families differ as a whole
constexpr int kLearningSteps = 8;

/// The rational quadratic kernel, of a squared distance. It needs no `exp`, so its loops vectorize.
float correlation(float distance) {
  const float root = 1 / (1 + distance / 2);
  return root * root;
}

float correlation_slope(float distance) {
  const float root = 1 / (1 + distance / 2);
  return -root * root * root;
}

/// Graded features lie in [0, 1] and choices are whole numbers, so that one formula serves both.
float gap(float a, float b) {
  const float square = (a - b) * (a - b);
  return square < 1 ? square : 1;
}

std::vector<float> to_unit_range(std::vector<float> values) {
  const auto [low, high] = std::ranges::minmax(values);
  for (float& value : values) value = high > low ? (value - low) / (high - low) : 0;
  return values;
}

template <class Function>
std::vector<float> map_values(const SearchSpace::Axis& axis, Function function) {
  std::vector<float> mapped;
  mapped.reserve(axis.values.size());
  for (const std::int64_t value : axis.values) mapped.push_back(static_cast<float>(function(value)));
  return to_unit_range(std::move(mapped));
}

template <class T>
void add_scaled(std::vector<T>& sum, T scale, const std::vector<T>& terms) {
  T* __restrict out = sum.data();
  const T* __restrict in = terms.data();
  for (std::size_t i = 0, count = std::min(sum.size(), terms.size()); i < count; ++i) out[i] += scale * in[i];
}

double dot(const std::vector<double>& a, const std::vector<double>& b, std::size_t count) {
  return std::transform_reduce(a.data(), a.data() + count, b.data(), 0.0);
}

/// Takes a known point out of the forecast's uncertainty, given the covariances with it that remain.
void absorb(Surrogate::Forecast& forecast, std::vector<float> row, double deviation) {
  const auto scale = static_cast<float>(1 / deviation);
  for (std::size_t i = 0; i < row.size(); ++i) {
    row[i] *= scale;
    forecast.variance[i] = std::max(forecast.variance[i] - row[i] * row[i], 1e-6F);
  }
  forecast.factors.push_back(std::move(row));
}

}  // namespace

Surrogate::Surrogate(const std::vector<SearchSpace::Axis>& axes) {
  for (std::size_t index = 0; index < axes.size(); ++index) {
    const SearchSpace::Axis& axis = axes[index];
    if (axis.values.size() < 2) continue;
    std::vector<float> choices(axis.values.size());
    std::iota(choices.begin(), choices.end(), 0.0F);
    const bool graded = axis.ordered && axis.values.size() > 2;
    add_feature(index, std::move(choices), graded ? kChoiceWeight : kSwitchWeight);
    if (!graded) continue;

    const double lowest = static_cast<double>(std::ranges::min(axis.values));
    const double shift = lowest > 0 ? 0 : 1 - lowest;
    add_feature(index, map_values(axis, [&](double value) { return std::log(std::max(value + shift, 1.0)); }),
                kSizeWeight);
    if (std::ranges::all_of(axis.values, is_round)) continue;
    add_feature(index, map_values(axis, is_round), kRoundWeight);
    if (axis.values.size() > 4) {
      const auto alignment = [](std::uint64_t value) { return value == 0 ? 0 : std::countr_zero(value); };
      add_feature(index, map_values(axis, alignment), kRoundWeight);
    }
  }
  prior_.push_back(0);
  prior_.push_back(std::log(kNoise));
  logs_ = prior_;
}

void Surrogate::add_feature(std::size_t axis, std::vector<float> of_value, double weight) {
  features_.push_back({axis, std::move(of_value)});
  prior_.push_back(std::log(weight));
}

double Surrogate::signal() const { return std::exp(logs_[features_.size()]); }

// The floor keeps the factorization stable, as covariances are rounded to floats.
double Surrogate::noise() const { return std::exp(logs_.back()) + 1e-4 * signal(); }

Surrogate::Columns Surrogate::describe(std::span<const Point> points) const {
  Columns columns(features_.size(), std::vector<float>(points.size()));
  for (std::size_t f = 0; f < features_.size(); ++f) {
    for (std::size_t i = 0; i < points.size(); ++i)
      columns[f][i] = features_[f].of_value[points[i][features_[f].axis]];
  }
  return columns;
}

std::vector<float> Surrogate::distances(const Columns& from, std::size_t index, const Columns& to,
                                        std::size_t count) const {
  std::vector<float> sums(count);
  for (std::size_t f = 0; f < features_.size(); ++f) {
    const float weight = std::exp(static_cast<float>(logs_[f])), own = from[f][index];
    const float* others = to[f].data();
    for (std::size_t i = 0; i < count; ++i) sums[i] += weight * gap(own, others[i]);
  }
  return sums;
}

std::vector<float> Surrogate::covariances(const Columns& from, std::size_t index, const Columns& to,
                                          std::size_t count) const {
  std::vector<float> row = distances(from, index, to, count);
  const auto scale = static_cast<float>(signal());
  for (float& value : row) value = scale * correlation(value) + kOffset;
  return row;
}

void Surrogate::factorize(std::span<const double> scores) {
  cholesky_.clear();
  whitened_.clear();
  for (std::size_t i = 0; i < scores.size(); ++i) {
    const std::vector<float> covariance = covariances(known_, i, known_, i + 1);
    std::vector<double> row(i + 1);
    for (std::size_t j = 0; j < i; ++j)
      row[j] = (covariance[j] - dot(row, cholesky_[j], j)) / cholesky_[j][j];
    row[i] = std::sqrt(std::max(covariance[i] - dot(row, row, i), 0.0) + noise());
    whitened_.push_back((scores[i] - dot(row, whitened_, i)) / row[i]);
    cholesky_.push_back(std::move(row));
  }
}

/// Of the log posterior, by `logs_`: half the trace of (a a' - inverse(K)) dK, where a = inverse(K) scores.
std::vector<double> Surrogate::gradient() const {
  const std::size_t count = cholesky_.size();
  std::vector<std::vector<double>> inverse(count);  // of the Cholesky factor
  std::vector<double> solved(count);
  for (std::size_t i = 0; i < count; ++i) {
    inverse[i].resize(i + 1);
    inverse[i][i] = 1 / cholesky_[i][i];
    for (std::size_t j = 0; j < i; ++j)
      add_scaled(inverse[i], -cholesky_[i][j] / cholesky_[i][i], inverse[j]);
    add_scaled(solved, whitened_[i], inverse[i]);
  }

  std::vector<double> slopes(logs_.size());
  for (std::size_t i = 0; i < count; ++i) {
    std::vector<double> misfit(i + 1);
    add_scaled(misfit, solved[i], solved);
    for (std::size_t j = i; j < count; ++j) add_scaled(misfit, -inverse[j][i], inverse[j]);
    slopes[features_.size()] += misfit[i] / 2;
    slopes.back() += misfit[i] / 2;

    std::vector<float> pull = distances(known_, i, known_, i);
    for (std::size_t j = 0; j < i; ++j) {
      slopes[features_.size()] += misfit[j] * correlation(pull[j]);
      pull[j] = static_cast<float>(misfit[j]) * correlation_slope(pull[j]);
    }
    for (std::size_t f = 0; f < features_.size(); ++f) {
      const auto term = [own = known_[f][i]](float by, float other) { return by * gap(own, other); };
      slopes[f] += signal() * std::transform_reduce(pull.begin(), pull.end(), known_[f].begin(), 0.0F,
                                                    std::plus(), term);
    }
  }
  for (std::size_t p = 0; p < logs_.size(); ++p) {
    slopes[p] = slopes[p] * std::exp(logs_[p]) - (logs_[p] - prior_[p]) / (kPriorSpread * kPriorSpread);
  }
  return slopes;
}

/// Resilient ascent: it follows only the gradient's signs, so it needs no line search.
void Surrogate::learn(std::span<const double> scores) {
  std::vector<double> steps(logs_.size(), 0.3), before(logs_.size());
  for (int round = 0; round < kLearningSteps; ++round) {
    factorize(scores);
    const std::vector<double> slopes = gradient();
    for (std::size_t p = 0; p < logs_.size(); ++p) {
      steps[p] *= slopes[p] * before[p] < 0 ? 0.5 : 1.1;
      logs_[p] += std::copysign(steps[p], slopes[p]);
    }
    before = slopes;
  }
}

void Surrogate::fit(std::span<const Point> points, std::span<const double> scores, std::size_t evidence) {
  known_ = describe(points);
  if (evidence >= learnt_at_ + std::max<std::size_t>(4, learnt_at_ / 10)) {
    learn(scores);
    learnt_at_ = evidence;
  }
  factorize(scores);
}

Surrogate::Forecast Surrogate::predict(std::span<const Point> points) const {
  const std::size_t count = points.size();
  Forecast forecast{std::vector<float>(count),
                    std::vector<float>(count, static_cast<float>(signal() + kOffset)), describe(points)};
  for (std::size_t i = 0; i < cholesky_.size(); ++i) {
    std::vector<float> row = covariances(known_, i, forecast.features, count);
    for (std::size_t j = 0; j < i; ++j)
      add_scaled(row, static_cast<float>(-cholesky_[i][j]), forecast.factors[j]);
    absorb(forecast, std::move(row), cholesky_[i][i]);
    add_scaled(forecast.mean, static_cast<float>(whitened_[i]), forecast.factors.back());
  }
  return forecast;
}

void Surrogate::assume(Forecast& forecast, std::size_t index) const {
  std::vector<float> row = covariances(forecast.features, index, forecast.features, forecast.mean.size());
  for (const std::vector<float>& factor : forecast.factors) add_scaled(row, -factor[index], factor);
  absorb(forecast, std::move(row), std::sqrt(forecast.variance[index] + noise()));
}

bool is_round(std::int64_t value) {
  return value <= 0 || std::has_single_bit(static_cast<std::uint64_t>(value));
}

}  // namespace tilebook

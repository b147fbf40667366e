#include "tuner/search/model_search.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace tilebook {
namespace {

using Point = SearchSpace::Point;

/// Axes of the values 1, 2, 4 ..., of which the first two may not both take their last.
class Grid final : public SearchSpace {
 public:
  Grid(std::size_t axes, std::uint32_t values) : axes_(axes), values_(values) {
    for (Axis& axis : axes_) {
      for (std::uint32_t i = 0; i < values; ++i) axis.values.push_back(std::int64_t{1} << i);
    }
  }
  const std::vector<Axis>& axes() const override { return axes_; }
  bool contains(const Point& point) const override {
    return point.size() < 2 || point[0] + point[1] + 2 < 2 * values_;
  }
  double size() const override { return std::pow(values_, axes_.size()); }
  std::optional<Point> sample(std::mt19937_64& random) const override {
    const Point point = numbered(random());
    return contains(point) ? point : sample(random);
  }
  void for_each(const std::function<bool(const Point&)>& visit) const override {
    for (std::uint64_t i = 0; i < static_cast<std::uint64_t>(size()); ++i) {
      if (contains(numbered(i)) && !visit(numbered(i))) return;
    }
  }

 private:
  Point numbered(std::uint64_t number) const {
    Point point;
    for (; point.size() < axes_.size(); number /= values_) point.push_back(number % values_);
    return point;
  }
  std::vector<Axis> axes_;
  std::uint32_t values_;
};

/// 1 at the optimum. Later axes matter less.
std::optional<double> bowl(const Candidate& candidate) {
  double time = 1;
  for (std::size_t i = 0; i < candidate.point.size(); ++i)
    time += std::pow((candidate.point[i] - 3.0) / (2.0 + 2.0 * i), 2);
  return time;
}

struct Outcome {
  std::vector<Candidate> tried;
  double best = INFINITY;
  std::size_t failures = 0;
};

Outcome search(const SearchSetup& setup, std::size_t batch,
               const std::function<std::optional<double>(const Candidate&)>& measure = bowl) {
  const auto strategy = make_model_search(setup);
  Outcome outcome;
  while (outcome.tried.size() < setup.budget) {
    const std::vector<Candidate> proposed =
        strategy->propose(std::min(batch, setup.budget - outcome.tried.size()));
    if (proposed.empty()) break;
    for (const Candidate& candidate : proposed) {
      EXPECT_TRUE(setup.spaces.at(candidate.space)->contains(candidate.point));
      const std::optional<double> time = measure(candidate);
      strategy->observe(candidate, time);
      outcome.tried.push_back(candidate);
      outcome.best = std::min(outcome.best, time.value_or(INFINITY));
      outcome.failures += time ? 0 : 1;
    }
  }
  EXPECT_EQ(std::set(outcome.tried.begin(), outcome.tried.end()).size(), outcome.tried.size());
  return outcome;
}

TEST(ModelSearch, NearsTheOptimumOfATrillionPoints) {
  const Grid grid(12, 10);
  for (const std::size_t batch : {2, 16})
    EXPECT_LT(search({.spaces = {&grid}, .budget = 160}, batch).best, 1.15);
}

TEST(ModelSearch, ASeedRepeatsItself) {
  const Grid grid(5, 6);
  const auto tried = [&](std::uint64_t seed) {
    return search({.spaces = {&grid}, .budget = 30, .seed = seed}, 4).tried;
  };
  EXPECT_EQ(tried(1), tried(1));
  EXPECT_NE(tried(1), tried(2));
}

TEST(ModelSearch, StartsFromHintsButKeepsHalfOfTheBudget) {
  const Grid grid(3, 10);
  std::vector<Candidate> hints;
  for (std::uint32_t i = 0; i < 10; ++i) hints.insert(hints.end(), 2, {0, {9, 0, i}});
  const Outcome outcome = search({.spaces = {&grid}, .hints = hints, .budget = 8}, 2);
  for (std::size_t i = 0; i < 4; ++i) EXPECT_EQ(outcome.tried[i], hints[2 * i]);
  EXPECT_NE(outcome.tried[4], hints[8]);
}

TEST(ModelSearch, LearnsToAvoidFailures) {
  const Grid grid(6, 8);
  const Outcome outcome = search({.spaces = {&grid}, .budget = 100}, 4, [](const Candidate& candidate) {
    return candidate.point[4] >= 2 ? std::nullopt : bowl(candidate);  // three in four fail
  });
  EXPECT_LT(outcome.failures, 40);
  EXPECT_LT(outcome.best, 1.1);
}

TEST(ModelSearch, SpendsMostOnTheBestFamily) {
  const Grid slow(6, 8), fast(4, 8), single(0, 1);
  const Outcome outcome =
      search({.spaces = {&slow, &fast, &single}, .budget = 80}, 4,
             [](const Candidate& candidate) { return *bowl(candidate) * (candidate.space == 1 ? 1 : 3); });
  EXPECT_GT(std::ranges::count(outcome.tried, 1, &Candidate::space), 50);
  EXPECT_EQ(std::ranges::count(outcome.tried, 2, &Candidate::space), 1);
  EXPECT_LT(outcome.best, 1.05);
}

TEST(ModelSearch, EndsWhenEveryVariantIsTried) {
  const Grid grid(3, 7);
  EXPECT_EQ(search({.spaces = {&grid}, .budget = 1000}, 16).tried.size(), 336);
  EXPECT_EQ(
      search({.spaces = {&grid}, .budget = 1000}, 16, [](const auto&) { return std::nullopt; }).tried.size(),
      336);
  EXPECT_TRUE(search({.budget = 5}, 1).tried.empty());
}

TEST(ModelSearch, NeverProposesWhatIsKnownOrUnderWay) {
  const Grid grid(2, 6);
  const auto strategy = make_model_search({.spaces = {&grid}});
  std::set<Candidate> seen;
  for (std::uint32_t i = 0; i < 12; ++i) {
    const Candidate known{0, {i / 6, i % 6}};
    strategy->observe(known, bowl(known));
    seen.insert(known);
  }
  for (int round = 0; round < 10; ++round) {
    for (const Candidate& candidate : strategy->propose(3)) EXPECT_TRUE(seen.insert(candidate).second);
  }
  EXPECT_EQ(seen.size(), 35);
}

}  // namespace
}  // namespace tilebook

#include "tuner/search/model_search.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <map>
#include <numbers>
#include <numeric>
#include <set>

#include "tuner/search/surrogate.hpp"

namespace tilebook {
namespace {

using Point = SearchSpace::Point;

constexpr std::size_t kOpening = 10;  // variants to try before the model has a say
constexpr int kRoundDraws = 4;
constexpr std::size_t kMostModelled = 256;
constexpr std::size_t kParents = 6;
constexpr std::size_t kStepEvery = 5;
constexpr double kAnyGain = 1e6;  // more than any expected improvement
constexpr double kFailed = std::numeric_limits<double>::infinity();

double expected_improvement(double mean, double variance, double best) {
  const double deviation = std::sqrt(variance), z = (mean - best) / deviation;
  const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return deviation * (z * std::erfc(-z / std::numbers::sqrt2) / 2 + density);
}

/// The indices of the `count` largest values, largest first.
std::vector<std::size_t> largest(const std::vector<double>& values, std::size_t count) {
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) { return values[i]; });
  order.resize(std::min(count, order.size()));
  return order;
}

struct Family {
  const SearchSpace* space;
  Surrogate model;
  std::vector<std::size_t> free_axes;  // those with a choice
  std::set<Point> taken;               // proposed or observed
  std::set<Point> pending;             // proposed and not yet observed
  std::vector<Point> points;           // observed
  std::vector<double> times, scores;
  std::vector<Point> shortlist;  // the most promising, as of the last batch
  bool exhausted = false;
};

class ModelSearch final : public Strategy {
 public:
  explicit ModelSearch(const SearchSetup& setup) : random_(setup.seed), budget_(setup.budget) {
    for (const SearchSpace* space : setup.spaces) {
      Family& family = families_.emplace_back(Family{space, Surrogate(space->axes())});
      for (std::size_t axis = 0; axis < space->axes().size(); ++axis) {
        if (space->axes()[axis].values.size() > 1) family.free_axes.push_back(axis);
      }
    }
    // Hints may all be wrong for this shape, so they get half of the budget at most.
    std::set<Candidate> queued;
    for (const Candidate& hint : setup.hints) {
      if ((budget_ == 0 || 2 * queue_.size() < budget_) && queued.insert(hint).second) queue_.push_back(hint);
    }
  }

  std::vector<Candidate> propose(std::size_t count) override {
    // The model learns only between batches, so a small budget is not spent in one.
    if (budget_ > 0) count = std::min(count, std::max<std::size_t>(budget_ / 3, 2));
    std::vector<Candidate> batch;
    while (batch.size() < count && (!queue_.empty() || plan(count - batch.size()))) {
      Candidate next = std::move(queue_.front());
      queue_.pop_front();
      Family& family = families_.at(next.space);
      if (!family.taken.insert(next.point).second) continue;
      family.pending.insert(next.point);
      batch.push_back(std::move(next));
    }
    return batch;
  }

  void observe(const Candidate& candidate, std::optional<double> time_us) override {
    Family& family = families_.at(candidate.space);
    family.taken.insert(candidate.point);
    family.pending.erase(candidate.point);
    family.points.push_back(candidate.point);
    family.times.push_back(time_us && *time_us > 0 ? *time_us : kFailed);
    fastest_ = std::min(fastest_, family.times.back());
    ++observed_;
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }

  /// Queues at least one new variant, unless none is left.
  bool plan(std::size_t count) {
    // A small budget cannot spare much for a look around.
    const std::size_t spare = budget_ == 0 ? SIZE_MAX : budget_ / 4;
    const std::size_t count_of_families = std::max<std::size_t>(families_.size(), 1);
    const std::size_t in_all = std::min(std::max(kOpening, 3 * count_of_families), spare);
    const std::size_t opening = std::max<std::size_t>(in_all / count_of_families, 1);  // of each family
    const bool informed = fastest_ < kFailed && observed_ >= std::clamp<std::size_t>(spare, 3, kOpening / 2);
    const auto fewest = [&] {
      return std::ranges::min_element(families_, {},
                                      [](const Family& f) { return std::pair(f.exhausted, f.taken.size()); });
    };
    while (queue_.empty() && !families_.empty() && !fewest()->exhausted) {
      // Planning costs more as results pile up, so later plans serve for several measurements.
      if (informed && fewest()->taken.size() >= opening)
        choose(std::max(count, std::min<std::size_t>(observed_ / 64, 8)));
      if (queue_.empty()) scatter(fewest() - families_.begin());
    }
    return !queue_.empty();
  }

  /// Queues a random variant. Kernels tend to like powers of two, so it is the roundest of a few draws.
  void scatter(std::size_t index) {
    Family& family = families_[index];
    std::optional<Point> chosen;
    int most = -1;
    bool populated = false;
    for (int attempt = 0, draws = 0; attempt < 64 && draws < kRoundDraws; ++attempt) {
      const std::optional<Point> point = family.space->sample(random_);
      if (!point) break;
      populated = true;
      if (family.taken.contains(*point)) continue;
      ++draws;
      int round = 0;
      for (const std::size_t a : family.free_axes) {
        const SearchSpace::Axis& axis = family.space->axes()[a];
        round += axis.ordered && !is_round(axis.values[(*point)[a]]) ? 0 : 1;
      }
      if (round > most) std::tie(most, chosen) = std::pair(round, point);
    }
    if (!chosen && populated) {  // nearly all are taken, so there are few
      family.space->for_each([&](const Point& point) {
        if (!family.taken.contains(point)) chosen = point;
        return !chosen;
      });
    }
    if (chosen) queue_.push_back({index, *chosen});
    family.exhausted = !chosen;
  }

  /// Scores are speeds, which spread the fast variants out and bunch the slow ones with the failures.
  /// Gives the best score.
  double score_all() {
    double sum = 0, squares = 0;
    for (Family& family : families_) {
      family.scores.clear();
      for (const double time : family.times) {
        const double speed = fastest_ / time;
        family.scores.push_back(speed);
        sum += speed;
        squares += speed * speed;
      }
    }
    const double mean = sum / observed_,
                 spread = std::sqrt(std::max(squares / observed_ - mean * mean, 1e-12));
    double best = 0;
    for (Family& family : families_) {
      for (double& score : family.scores) best = std::max(best, score = (score - mean) / spread);
    }
    return best;
  }

  /// The model's cost is cubic, so of many results it gets the best and the latest.
  static void fit(Family& family) {
    const std::vector<std::size_t> best = largest(family.scores, kMostModelled / 2);
    std::set<std::size_t> kept(best.begin(), best.end());
    for (std::size_t i = family.points.size(); i > 0 && kept.size() < kMostModelled; --i) kept.insert(i - 1);
    std::vector<Point> points;
    std::vector<double> scores;
    for (const std::size_t i : kept) {
      points.push_back(family.points[i]);
      scores.push_back(family.scores[i]);
    }
    family.model.fit(points, scores, family.points.size());
  }

  /// Changes one axis or a few. Constraints often tie axes together, so that no single change is valid.
  Point mutate(const Family& family, Point point) {
    do {
      const std::size_t axis = family.free_axes[below(family.free_axes.size())];
      const std::size_t values = family.space->axes()[axis].values.size();
      const std::size_t step = below(2) == 0 ? 1 : 1 + below(values - 1);
      point[axis] = (point[axis] + (below(2) == 0 ? step : values - step)) % values;
    } while (below(5) < 2);
    return point;
  }

  /// Looks for the most expected improvement: near the best results and all over, then near the best of
  /// those.
  void make_shortlist(Family& family, double best, std::size_t count) {
    std::set<Point> tried;
    std::vector<Point> pool, fresh, parents;
    std::vector<double> gains;
    const auto offer = [&](Point point) {
      if (!family.taken.contains(point) && tried.insert(point).second && family.space->contains(point))
        fresh.push_back(std::move(point));
    };
    const std::size_t effort = 64 + 16 * std::min<std::size_t>(count, 32);
    for (Point& point : family.shortlist) offer(std::move(point));
    for (std::size_t i = 0; i < effort; ++i) {
      if (auto point = family.space->sample(random_)) offer(std::move(*point));
    }
    for (const std::size_t i : largest(family.scores, kParents)) parents.push_back(family.points[i]);
    for (int generation = 0; generation < 3; ++generation) {
      const std::size_t tries =
          parents.empty() || family.free_axes.empty() ? 0 : effort * (generation == 0 ? 4 : 2);
      for (std::size_t i = 0; i < tries; ++i)
        offer(mutate(family, parents[below(1 + below(parents.size()))]));
      const Surrogate::Forecast forecast = family.model.predict(fresh);
      for (std::size_t i = 0; i < fresh.size(); ++i) {
        gains.push_back(expected_improvement(forecast.mean[i], forecast.variance[i], best));
        pool.push_back(std::move(fresh[i]));
      }
      fresh.clear();
      parents.clear();
      for (const std::size_t i : largest(gains, kParents + count)) parents.push_back(pool[i]);
    }
    family.shortlist.clear();
    for (const std::size_t i : largest(gains, 16 * count + 16)) family.shortlist.push_back(pool[i]);
  }

  /// Appends to the shortlist the fastest variant's neighbours, one value up or down on one axis.
  void add_steps(Family& family) const {
    const auto fastest = std::ranges::find(family.times, fastest_);
    if (fastest == family.times.end()) return;
    for (const std::size_t axis : family.free_axes) {
      for (const int direction : {-1, 1}) {
        Point point = family.points[fastest - family.times.begin()];
        point[axis] += direction;
        if (point[axis] >= family.space->axes()[axis].values.size() || family.taken.contains(point)) continue;
        if (family.space->contains(point)) family.shortlist.push_back(std::move(point));
      }
    }
  }

  /// Queues up to `count` variants. Each is assumed to score as expected, which steers the next one
  /// elsewhere. Expected improvement shuns changes to the axes that matter most, as most such changes are
  /// bad. So now and then the pick is the fastest variant's least predictable neighbour.
  void choose(std::size_t count) {
    double best = score_all();
    std::vector<Surrogate::Forecast> forecasts;
    std::vector<std::size_t> first_step;  // in each shortlist
    for (Family& family : families_) {
      fit(family);
      make_shortlist(family, best, count);
      first_step.push_back(family.shortlist.size());
      add_steps(family);
      std::vector<Point> points = family.shortlist;
      points.insert(points.end(), family.pending.begin(), family.pending.end());
      Surrogate::Forecast& forecast = forecasts.emplace_back(family.model.predict(points));
      for (std::size_t i = family.shortlist.size(); i < points.size(); ++i) family.model.assume(forecast, i);
    }
    std::set<Candidate> chosen;
    while (chosen.size() < count) {
      std::pair<std::size_t, std::size_t> next;
      double most = -1;
      const bool step = ++picks_ % kStepEvery == 0;
      for (std::size_t f = 0; f < families_.size(); ++f) {
        for (std::size_t i = 0; i < families_[f].shortlist.size(); ++i) {
          const double mean = forecasts[f].mean[i], variance = forecasts[f].variance[i];
          const double gain =
              step && i >= first_step[f] ? kAnyGain + variance : expected_improvement(mean, variance, best);
          if (gain > most && !chosen.contains({f, families_[f].shortlist[i]}))
            std::tie(most, next) = std::pair(gain, std::pair(f, i));
        }
      }
      if (most == -1) break;
      const auto [f, i] = next;
      queue_.push_back({f, families_[f].shortlist[i]});
      chosen.insert(queue_.back());
      best = std::max<double>(best, forecasts[f].mean[i]);
      families_[f].model.assume(forecasts[f], i);
    }
  }

  std::mt19937_64 random_;
  std::size_t budget_;
  std::vector<Family> families_;
  std::deque<Candidate> queue_;
  std::size_t observed_ = 0, picks_ = 0;
  double fastest_ = kFailed;
};

}  // namespace

std::unique_ptr<Strategy> make_model_search(const SearchSetup& setup) {
  return std::make_unique<ModelSearch>(setup);
}

}  // namespace tilebook

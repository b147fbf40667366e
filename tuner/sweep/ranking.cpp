#include "tuner/sweep/ranking.hpp"

#include <algorithm>
#include <cmath>

#include "db/format/shortlist_rule.hpp"
#include "runner/measure/session.hpp"

namespace tilebook {

namespace {

// How many times as long `a` takes as `b` on the typical inputs that both were timed on: the geometric mean.
double typical_ratio(const Finalist& a, const Finalist& b) {
  double log_sum = 0;
  int count = 0;
  for (const auto& [inputs, time_us] : a.typical_us) {
    const auto other = b.typical_us.find(inputs);
    if (other == b.typical_us.end()) continue;
    log_sum += std::log(time_us / other->second);
    ++count;
  }
  return count == 0 ? 1 : std::exp(log_sum / count);
}

// Whether `a` gained more in screening than it lost in the final. Screening sees a GPU's boost clock, as a
// program does that launches in bursts.
bool breaks_tie(const Finalist& a, const Finalist& b, const ScreenedTimes& screened_us) {
  const auto one = screened_us.find(a.measurement.variant);
  const auto other = screened_us.find(b.measurement.variant);
  return one != screened_us.end() && other != screened_us.end() &&
         one->second * a.measurement.timing.median < other->second * b.measurement.timing.median;
}

// `group` has one layout and one role, and starts with its fastest.
void put_winner_first(std::span<Finalist> group, const ScreenedTimes& screened_us) {
  const Timing fastest = group.front().measurement.timing;
  auto winner = group.begin();
  for (auto rival = group.begin(); rival != group.end(); ++rival) {
    if (rival->measurement.role == Role::candidate &&
        rival->measurement.timing.median <= fastest.median * (1 + kLeastNoise) &&
        breaks_tie(*rival, *winner, screened_us))
      winner = rival;
  }
  for (auto rival = group.begin(); rival != group.end(); ++rival) {
    if (rival->measurement.timing.median <= fastest.median * kContending &&
        typical_ratio(*winner, *rival) > 1 + kLeastNoise)
      winner = rival;
  }
  const auto holder =
      std::ranges::find_if(group, [](const Finalist& one) { return one.winner && !one.provisional; });
  if (holder != group.end() && typical_ratio(*holder, *winner) <= kContending &&
      (holder < winner || within_noise(holder->measurement.timing.interval(), fastest.interval())))
    winner = holder;
  std::rotate(group.begin(), winner, winner + 1);
}

}  // namespace

Trial trial_of(const Finalist& finalist, bool thorough) {
  const Measurement& known = finalist.measurement;
  return {finalist.program.image,
          known.layout,
          finalist.packer.image,
          finalist.tolerance,
          known.role != Role::floor,
          known.timing.median,
          thorough && known.role == Role::candidate,
          finalist.listed,
          known.role == Role::baseline};
}

void judge(const Outcome& outcome, const Worker& worker, Finalist& finalist) {
  Measurement& result = finalist.measurement;
  result.id.clear();
  result.created = 0;
  result.origin = "local";
  result.driver = worker.info().driver;
  const bool repeated = result.reproducible;
  const bool stored = !finalist.program.hash.empty();
  apply(outcome, stored && outcome.status == Status::ok ? Checks::none : Checks::final, worker.timeout(),
        result);
  result.reproducible = result.reproducible && repeated;
}

void judge_untimed(const Outcome& outcome, const Worker& worker, Finalist& finalist) {
  const Measurement before = finalist.measurement;
  judge(outcome, worker, finalist);
  if (outcome.status != Status::ok) return;
  Measurement& result = finalist.measurement;
  std::tie(result.timing, result.stale, result.origin, result.driver) =
      std::tie(before.timing, before.stale, before.origin, before.driver);
}

void time_in_turn(Worker& worker, std::vector<Finalist>& finalists, Progress& progress, Pace pace) {
  std::vector<Trial> trials;
  trials.reserve(finalists.size());
  for (const Finalist& finalist : finalists) trials.push_back(trial_of(finalist, true));
  const std::vector<Outcome> outcomes = worker.final(trials, pace);
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    judge(outcomes[i], worker, finalists[i]);
    finalists[i].typical_us.clear();
    for (const auto& [inputs, time_us] : outcomes[i].typical) finalists[i].typical_us[inputs] = time_us;
    progress.warn_of(outcomes[i].health);
  }
}

std::vector<Finalist> rank(std::vector<Finalist> finalists, const ScreenedTimes& screened_us) {
  std::erase_if(finalists,
                [](const Finalist& finalist) { return finalist.measurement.status != Status::ok; });
  std::ranges::stable_sort(finalists, {}, [](const Finalist& finalist) {
    const Measurement& result = finalist.measurement;
    return std::tie(result.layout, result.role, result.timing.median);
  });
  for (auto first = finalists.begin(); first != finalists.end();) {
    const auto end = std::find_if(first, finalists.end(), [&](const Finalist& other) {
      return other.measurement.layout != first->measurement.layout ||
             other.measurement.role != first->measurement.role;
    });
    put_winner_first({first, end}, screened_us);
    first = end;
  }
  return finalists;
}

}  // namespace tilebook

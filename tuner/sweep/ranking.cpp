#include "tuner/sweep/ranking.hpp"

#include <algorithm>

#include "runner/measure/session.hpp"

namespace tilebook {

Trial trial_of(const Finalist& finalist, bool thorough) {
  const Measurement& known = finalist.measurement;
  return {finalist.program.image,
          known.layout,
          finalist.packer.image,
          finalist.tolerance,
          known.role != Role::floor,
          known.timing.median,
          thorough && known.role == Role::candidate,
          finalist.listed};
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
    progress.warn_of(outcomes[i].health);
  }
}

std::vector<Finalist> rank(std::vector<Finalist> finalists) {
  std::erase_if(finalists,
                [](const Finalist& finalist) { return finalist.measurement.status != Status::ok; });
  std::ranges::stable_sort(finalists, {}, [](const Finalist& finalist) {
    const Measurement& result = finalist.measurement;
    return std::tie(result.layout, result.role, result.timing.median);
  });
  for (auto holder = finalists.begin(); holder != finalists.end(); ++holder) {
    if (!holder->winner || holder->provisional) continue;
    const auto first = std::ranges::find_if(finalists, [&](const Finalist& other) {
      return other.measurement.layout == holder->measurement.layout;
    });
    if (within_noise(holder->measurement.timing.interval(), first->measurement.timing.interval()))
      std::rotate(first, holder, holder + 1);
  }
  return finalists;
}

}  // namespace tilebook

#include "tuner/sweep/contest.hpp"

#include <algorithm>

#include "runner/session.hpp"

namespace tilebook {
namespace {

// Runs differ by more than the samples within one show, so even the narrowest interval counts as this wide.
constexpr double kLeastNoise = 1.01;

}  // namespace

Trial Contender::trial() const {
  const Measurement& known = finalist.measurement;
  return {finalist.program.image,    known.layout,       finalist.packer.image, finalist.tolerance,
          known.role != Role::floor, known.timing.median};
}

Contender stored_contender(Store& store, const Standing& entry) {
  return {{entry.measurement, entry.tolerance, entry.any_size, store.program(entry.program),
           store.program(entry.packer)},
          entry.winner};
}

void time_in_turn(Worker& worker, std::vector<Contender>& contenders, Progress& progress) {
  std::vector<Trial> trials;
  std::ranges::transform(contenders, std::back_inserter(trials), &Contender::trial);
  const std::vector<Outcome> outcomes = worker.final(trials);
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    Measurement& result = contenders[i].result();
    result.id.clear();
    result.created = 0;
    result.origin = "local";
    result.driver = worker.info().driver;
    const bool repeated = result.reproducible;
    apply(outcomes[i], result);
    result.reproducible = result.reproducible && repeated;
    progress.warn_of(outcomes[i].health);
  }
}

std::vector<Finalist> rank(std::vector<Contender> contenders) {
  std::erase_if(contenders, [](Contender& contender) { return contender.result().status != Status::ok; });
  std::ranges::stable_sort(contenders, {}, [](const Contender& contender) {
    const Measurement& result = contender.finalist.measurement;
    return std::tie(result.layout, result.role, result.timing.median);
  });
  for (auto standing = contenders.begin(); standing != contenders.end(); ++standing) {
    if (!standing->standing) continue;
    const auto first = std::ranges::find_if(
        contenders, [&](Contender& other) { return other.result().layout == standing->result().layout; });
    const Timing& held = standing->result().timing;
    const Timing& best = first->result().timing;
    if (held.low <= best.high || held.median <= best.median * kLeastNoise)
      std::rotate(first, standing, standing + 1);
  }
  std::vector<Finalist> ranked;
  std::ranges::transform(contenders, std::back_inserter(ranked), &Contender::finalist);
  return ranked;
}

}  // namespace tilebook

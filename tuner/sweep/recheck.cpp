#include "tuner/sweep/recheck.hpp"

#include <fmt/core.h>

#include "tuner/sweep/contest.hpp"

namespace tilebook {

bool recheck(Worker& worker, Store& store, const std::vector<Subject>& subjects, const Method& method) {
  Progress progress(0, Clock::time_point::max());
  bool held = true;
  for (const Subject& subject : subjects) {
    std::vector<Contender> contenders;
    std::string fixture;
    for (const Standing& entry : store.standings(subject)) {
      if (entry.program.empty()) continue;
      contenders.push_back(stored_contender(store, entry));
      if (fixture.empty()) fixture = store.blob(entry.fixture);
    }
    if (fixture.empty()) {
      progress.warn(
          subject.shape,
          fmt::format("the book cannot recheck {}, which had no final here; sweep it", subject.shape));
      continue;
    }
    if (from_wire<std::int32_t>(fixture) != Fixture().version)
      throw Error("the book's checks for " + subject.shape + " come from a newer Tilebook");
    worker.prepare({from_wire<Fixture>(fixture), parse_shape(subject.shape), method});
    time_in_turn(worker, contenders, progress);

    std::vector<Measurement> failures;
    for (Contender& contender : contenders) {
      const Measurement& result = contender.result();
      if (result.status == Status::ok) continue;
      failures.push_back(result);
      held = held && !contender.standing;
      progress.warn(
          subject.shape + result.name(),
          fmt::format("{}: {}{} is withdrawn: {}: {}", subject.shape, contender.standing ? "the winner " : "",
                      result.name(), status_name(result.status), result.message));
    }
    store.append(subject, failures);
    // A recheck takes in no new contender, so one that waits for a final must go on waiting.
    store.add_final(subject, rank(contenders), fixture, store.awaits_final(subject) ? 0 : INT64_MAX);
  }
  return held;
}

}  // namespace tilebook

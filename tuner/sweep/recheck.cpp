#include "tuner/sweep/recheck.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "tuner/sweep/ranking.hpp"

namespace tilebook {
namespace {

// Gives false if a winner is withdrawn, or if the machine has failed.
bool recheck_one(Worker& worker, Store& store, const Workload& workload, Method method, Progress& progress) {
  std::vector<Finalist> finalists = store.shortlists(workload);
  std::erase_if(finalists, [](const Finalist& finalist) { return finalist.program.hash.empty(); });
  const auto newest = std::ranges::max_element(finalists, {}, &Finalist::swept);
  if (newest == finalists.end() || newest->fixture.empty()) {
    progress.warn(workload.shape, fmt::format("the book cannot recheck {}, which had no final here; sweep it",
                                              workload.shape));
    return true;
  }
  // A recheck takes in no new variant, so one that waits for a final must go on waiting.
  const bool waiting = store.awaits_final(workload);
  const FinalNotes notes{store.blob(newest->fixture),
                         waiting ? FinalNotes::Kind::brief : FinalNotes::Kind::full, waiting ? 0 : INT64_MAX,
                         true};
  for (Finalist& finalist : finalists) store.load(finalist);
  method.calls = std::max(static_cast<int>(workload.calls), 1);
  method.inputs = workload.inputs;
  Problem problem{Fixture::parse(notes.fixture), parse_shape(workload.shape), method};
  for (const std::string& file : problem.fixture.files) {
    if (file.empty() || std::filesystem::exists(file)) continue;
    progress.warn(workload.op,
                  fmt::format("the book cannot recheck {}, because its inputs were in {}; tune it again",
                              workload.op, file));
    return true;
  }
  // The other values of the scalars are chosen by the tolerance, and must be those of the sweep.
  for (const Finalist& finalist : finalists) {
    if (finalist.winner && !problem.fixture.scalar_values.empty()) problem.tolerance = finalist.tolerance;
  }
  // After the set has been renamed or removed, another one would be timed under its name.
  const bool comparable =
      workload.calls != Key::kUnknownCalls &&
      (workload.inputs.empty() ||
       std::ranges::count(problem.fixture.inputs, workload.inputs, &Fixture::Inputs::name) != 0);
  worker.prepare(problem);
  if (comparable) {
    time_in_turn(worker, finalists, progress);
  } else {
    // A new time could not be told from a regression.
    for (Finalist& finalist : finalists)
      judge_untimed(worker.verify(trial_of(finalist, true)), worker, finalist);
  }

  bool held = true;
  bool machine_failed = false;
  std::vector<Measurement> failures;
  for (const Finalist& finalist : finalists) {
    const Measurement& result = finalist.measurement;
    if (result.status == Status::ok) continue;
    const bool verdict = result.checks != Checks::none;
    if (verdict) failures.push_back(result);
    machine_failed = machine_failed || !verdict;
    held = held && !finalist.winner;
    progress.warn(workload.shape + result.name(),
                  fmt::format("{}: {}{} {}: {}: {}", workload.shape, finalist.winner ? "the winner " : "",
                              result.name(), verdict ? "is withdrawn" : "could not be run, and stays",
                              status_name(result.status), result.message));
  }
  store.append(workload, failures);
  if (!machine_failed) store.add_final(workload, rank(std::move(finalists)), notes);
  return held && !machine_failed;
}

}  // namespace

bool recheck(Worker& worker, Store& store, const std::vector<Workload>& workloads, const Method& method) {
  Progress progress(0, Clock::time_point::max());
  bool held = true;
  for (const Workload& workload : workloads)
    held = recheck_one(worker, store, workload, method, progress) && held;
  return held;
}

}  // namespace tilebook

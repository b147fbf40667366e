// Timing a few variants in turn, and ranking them: what a final and a recheck share.
#pragma once

#include <map>
#include <vector>

#include "db/store/store.hpp"
#include "runner/measure/worker.hpp"
#include "tuner/sweep/progress.hpp"

namespace tilebook {

/// Its programs must be loaded.
Trial trial_of(const Finalist& finalist, bool thorough);

/// Makes a finalist's measurement a new one with this outcome. A binary from the book can be failed by it,
/// but only one that was built from today's source can lift a failure.
void judge(const Outcome& outcome, const Worker& worker, Finalist& finalist);

/// The same for an outcome with no samples: the finalist keeps the time that it had.
void judge_untimed(const Outcome& outcome, const Worker& worker, Finalist& finalist);

/// Verifies and times them on the worker's problem, and judges each.
void time_in_turn(Worker& worker, std::vector<Finalist>& finalists, Progress& progress, Pace pace = {});

using ScreenedTimes = std::map<VariantName, double>;

/// Those that did not fail: the candidates from the fastest down, then the baselines and floors. Among those
/// within 3 % of the fastest, the one that is fastest on the other typical inputs comes first. Within 1 %,
/// the times in screening count too. Within noise, the winner so far stays ahead.
std::vector<Finalist> rank(std::vector<Finalist> finalists, const ScreenedTimes& screened_us = {});

}  // namespace tilebook

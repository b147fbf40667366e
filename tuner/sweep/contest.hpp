// Timing a few variants in turn, and ranking them: what a final and a recheck share.
#pragma once

#include <vector>

#include "db/store.hpp"
#include "runner/measure/worker.hpp"
#include "tuner/sweep/progress.hpp"

namespace tilebook {

struct Contender {
  Finalist finalist;
  bool standing = false;  // the winner so far

  Measurement& result() { return finalist.measurement; }
  Trial trial() const;
};

/// With the book's own binary.
Contender stored_contender(Store& store, const Standing& entry);

/// Verifies and times them on the worker's problem, and puts the outcomes in their measurements.
void time_in_turn(Worker& worker, std::vector<Contender>& contenders, Progress& progress);

/// Those that did not fail: the candidates from the fastest down, except that within noise the standing
/// winner stays ahead, then the baselines and floors.
std::vector<Finalist> rank(std::vector<Contender> contenders);

}  // namespace tilebook

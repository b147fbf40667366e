#pragma once

#include <string>
#include <vector>

#include "db/store/store.hpp"
#include "runner/measure/session.hpp"
#include "tuner/sweep/summary.hpp"

namespace tilebook {

struct Shard {
  std::size_t index = 0;
  std::size_t count = 1;
};

struct SweepOptions {
  Filter filter;
  std::string strategy = "exhaustive";
  std::size_t budget = 0;  // measurements for each shape, counting those in the book; 0 for no limit
  std::uint64_t seed = 0;
  double time_limit = 0;  // seconds for all shapes; 0 for none
  Shard shard;
  bool retune = false;
};

/// The seconds for one shape of a sweep that has a time limit. The first gets more, because it waits for the
/// reference, the packers and the baselines to be built and loaded.
double share_of_time(double seconds_left, std::size_t shape, std::size_t shapes);

/// Throws for what `sweep` would refuse, so that a caller can ask before it makes a book.
void check_sweep(const Session& session, const std::vector<Shape>& shapes, const SweepOptions& options);

/// Measures what the book lacks, names each shape's winner, and gives `report` the shapes that were this
/// shard's to tune. It then renews the op's other short lists, and gives false if that cost a shape its
/// winner.
bool sweep(Session& session, Store& store, const std::vector<Shape>& shapes, const SweepOptions& options,
           const std::function<void(const std::vector<Swept>&)>& report);

}  // namespace tilebook

#pragma once

#include <string>
#include <vector>

#include "db/store/store.hpp"

namespace tilebook {

/// A shape that a sweep has been through.
struct Swept {
  Workload workload;
  std::size_t measured = 0;  // variants that have a current result,
  double space = 0;          // of so many; 0 unless a budget or a time limit may have cut the sweep short
  std::vector<Measurement> earlier_winners;  // before the sweep, by `confirmed_winners`
};

/// Each layout's winner, if a final has named it.
std::vector<Measurement> confirmed_winners(Store& store, const Key& key);

struct Summary {
  std::string text;
  bool complete = true;  // every shape has a winner, whose source has not just failed to run
};

/// The table, or the JSON, that closes a sweep: a row for each shape's winner in each layout, or in just
/// `layout`.
Summary summarize_sweep(Store& store, const std::vector<Swept>& swept, const std::string& layout, bool json);

}  // namespace tilebook

// What the results suggest trying next.
#pragma once

#include <string>
#include <vector>

#include "reports/analysis/winner_table.hpp"

namespace tilebook::reports {

struct Advice {
  std::string kind;  // wrong, unsettled, baseline, edge, unused, tie, spill or floor
  std::vector<std::string>
      text;  // prose and names from the book in turn, so that each format can set the names apart
  std::vector<int> shapes;  // in a group's advice, the shapes that it is about
};

struct GroupAdvice {
  std::vector<Advice> overall;
  std::vector<std::vector<Advice>> by_shape;
};

/// `winner_table` is that of all layouts. An axis's range is what the book holds of it, which a search on a
/// budget may leave narrower than the manifest's.
GroupAdvice advise(const Group& group, const WinnerTable& winner_table);

}  // namespace tilebook::reports

// Each shape's winner, and what it is compared with.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reports/analysis/results.hpp"

namespace tilebook::reports {

/// It points into a group.
struct WinnerTable {
  /// Each is null where the shape has none.
  struct Line {
    const Result* winner = nullptr;
    const Result* baseline = nullptr;  // of the fastest baseline family
    const Result* floor = nullptr;     // likewise
    const Result* single = nullptr;    // of the best single variant
  };
  using Peer = const Result* Line::*;

  std::string layout;       // empty if each shape takes its fastest
  std::vector<Line> lines;  // one for each of the group's shapes

  /// What one would ship untuned: of the variants timed on most shapes, that with the least geometric mean
  /// relative to the winners. None unless some variant was timed on two shapes. Stale times and shipped lists
  /// take no part.
  std::optional<int> single;

  /// A peer's time over the winner's: the geometric mean, and the number of shapes that have both.
  std::pair<double, int> mean_ratio(Peer peer) const;
};

/// A peer's time over the winner's, if both have one.
std::optional<double> ratio(const WinnerTable::Line& line, WinnerTable::Peer peer);

/// The table of all layouts, and then one for each layout with a winner if there are several.
std::vector<WinnerTable> make_winner_tables(const Group& group);

}  // namespace tilebook::reports

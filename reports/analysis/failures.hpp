// Sorts failures by cause, and chooses which of their messages fit in a page.
#pragma once

#include <cstddef>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "reports/analysis/results.hpp"

namespace tilebook::reports {

/// It points into a group.
struct Failures {
  struct Entry {
    int cause = 0;
    int message = -1;  // -1 if it did not fit
  };

  /// The first line that speaks of an error, or else the first. On one shape, lines that differ only in their
  /// numbers are one cause, and the first stands for them all.
  struct Cause {
    std::string_view line;
    bool numbers_vary = false;
  };

  static constexpr std::size_t kLongestMessage = 4000;  // the bytes of each that count against the room

  std::vector<Cause> causes;
  std::vector<std::string_view> messages;
  std::unordered_map<const Result*, Entry> entries;
};

/// Keeps messages up to `room` bytes in all, first one for each cause on each shape.
Failures sort_failures(const Group& group, std::size_t room);

}  // namespace tilebook::reports

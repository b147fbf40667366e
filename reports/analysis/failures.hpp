// Sorts failures by cause, and chooses which of their messages fit in a page.
#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <vector>

#include "reports/analysis/results.hpp"

namespace tilebook::reports {

struct Failures {
  struct Entry {
    int cause = 0;
    int message = -1;  // -1 if it did not fit
  };

  /// A cause is the first line that speaks of an error, or else the first. Lines that differ only in their
  /// numbers are one cause, which then shows `#` for each.
  std::vector<std::string> causes;
  std::vector<std::string> messages;
  std::unordered_map<const Result*, Entry> entries;
};

/// Keeps messages up to `room` bytes in all, first one for each cause on each shape.
Failures sort_failures(const Group& group, std::size_t room);

}  // namespace tilebook::reports

// What every form of a diff says in words.
#pragma once

#include <string>
#include <vector>

#include "reports/analysis/diff.hpp"

namespace tilebook::reports {

/// Why it is lost, what else differs, and how the winners are marked: "driver '570.1' to '580.2'".
std::vector<std::string> notes_on(const Change& change);

/// "Of 6 keys: 1 lost, 2 faster, 3 within noise. 1 winner changed."
std::string summary_of(const Diff& diff);

}  // namespace tilebook::reports

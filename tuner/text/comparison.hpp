// Text for the tables that compare times.
#pragma once

#include <string>

#include "db/store/records.hpp"

namespace tilebook {

/// What the times are of, on one line.
std::string describe_key(const Key& key);

/// How `time` differs from `base`, as `+3.1 %`. A `~` goes before a difference that is within noise.
std::string format_change(const Timing& base, const Timing& time);

}  // namespace tilebook

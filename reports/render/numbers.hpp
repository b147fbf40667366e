// Times, ratios and counts in words.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilebook::reports {

/// Four digits, or the whole number if that has more.
std::string format_time(double microseconds);

/// How much more than 1 a ratio is: "2.5%" for 1.025, "31%" for 1.31.
std::string format_excess(double ratio);

/// "+2.5%" for 1.025.
std::string format_change(double ratio);

/// "1 shape", "6 shapes".
std::string count_of(std::int64_t count, std::string_view noun);

}  // namespace tilebook::reports

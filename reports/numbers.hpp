// How reports compare and print times.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilebook::reports {

/// A median in microseconds, and its interval.
struct Interval {
  double median = 0;
  double low = 0;
  double high = 0;
};

/// Times this close count as equal however tight their intervals are, which describe one run and not the
/// drift between two.
inline constexpr double kLeastNoise = 0.01;

/// Whether the intervals overlap, or the medians are within `kLeastNoise`.
bool within_noise(const Interval& a, const Interval& b);

/// Four digits, or the whole number if that has more.
std::string format_time(double microseconds);

/// How much more than 1 a ratio is: "2.5%" for 1.025, "31%" for 1.31.
std::string format_excess(double ratio);

/// "+2.5%" for 1.025.
std::string format_change(double ratio);

/// "1 shape", "6 shapes".
std::string count_of(std::int64_t count, std::string_view noun);

}  // namespace tilebook::reports

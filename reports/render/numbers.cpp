#include "reports/render/numbers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tilebook::reports {

std::string format_time(double microseconds) {
  if (!(microseconds > 0) || !std::isfinite(microseconds)) return "0";
  const int decimals = std::clamp(3 - static_cast<int>(std::floor(std::log10(microseconds))), 0, 6);
  return fmt::format("{:.{}f}", microseconds, decimals);
}

std::string format_excess(double ratio) {
  const double percent = (ratio - 1) * 100;
  return fmt::format("{:.{}f}%", percent, percent < 10 ? 1 : 0);
}

std::string format_change(double ratio) { return fmt::format("{:+.1f}%", (ratio - 1) * 100); }

std::string count_of(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace tilebook::reports

#include "tuner/text/change.hpp"

#include <fmt/core.h>

namespace tilebook {

std::string format_change(const Timing& base, const Timing& time) {
  if (base.median <= 0) return "-";
  return fmt::format("{}{:+.1f} %", within_noise(base.interval(), time.interval()) ? "~" : "",
                     100 * (time.median / base.median - 1));
}

}  // namespace tilebook

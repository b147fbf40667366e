#include "tuner/text/comparison.hpp"

#include <fmt/core.h>

namespace tilebook {

std::string describe_key(const Key& key) {
  std::string text = fmt::format("{} on {}, {}", key.shape, key.device, key.method());
  if (!key.traits.empty()) text += ", traits " + key.traits;
  if (!key.inputs.empty()) text += ", inputs " + key.inputs;
  if (!key.layout.empty()) text += ", layout " + key.layout;
  return text;
}

std::string format_change(const Timing& base, const Timing& time) {
  if (base.median <= 0) return "-";
  return fmt::format("{}{:+.1f} %", within_noise(base.interval(), time.interval()) ? "~" : "",
                     100 * (time.median / base.median - 1));
}

}  // namespace tilebook

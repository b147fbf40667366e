#pragma once

#include <cfenv>

namespace tilebook {

/// Gives a thread the default rounding, subnormals and traps for a while, and then its own again. A binary's
/// code runs only under one of these, so it computes what was verified, and leaves the caller as it was.
class DefaultFloatMode {
 public:
  DefaultFloatMode() noexcept {
    fegetmode(&before_);
    fesetmode(FE_DFL_MODE);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() { fesetmode(&before_); }

 private:
  femode_t before_{};
};

}  // namespace tilebook

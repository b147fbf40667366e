#pragma once

#include <fmt/core.h>

#include <tilebook/error.hpp>

namespace tilebook::model {

/// A rule that the running kernel broke. The scheduler adds the block, warp and source line.
class Fault : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void fault(fmt::format_string<Args...> text, Args&&... args) {
  throw Fault(fmt::format(text, std::forward<Args>(args)...));
}

/// An address in a kernel's code, which stands for a source line.
using Site = const void*;

}  // namespace tilebook::model

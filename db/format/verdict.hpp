// What a measurement says of its program, and where a finalist may be guessed.
#pragma once

#include <cstdint>
#include <string_view>

namespace tilebook {

enum class Status { ok, wrong, compile_error, launch_error, crash, timeout, withdrawn, does_not_fit };
inline constexpr std::string_view kStatusNames[] = {"ok",    "wrong",   "compile_error", "launch_error",
                                                    "crash", "timeout", "withdrawn",     "does_not_fit"};

/// A variant that needs more of the chip than there is has done nothing wrong.
inline bool is_failure(Status status) { return status != Status::ok && status != Status::does_not_fit; }

/// Whether the build gave nothing to launch.
inline bool is_unbuilt(Status status) {
  return status == Status::compile_error || status == Status::does_not_fit;
}

inline std::string_view status_name(Status status) { return kStatusNames[static_cast<int>(status)]; }

/// Throws if the word is no status.
Status status_named(std::string_view word);

/// The checks that a measurement speaks for. A failure is lifted by a later pass with at least the same ones.
enum class Checks {
  none,       // a failure of the machine, an imported row, or a pass of a stored binary
  screening,  // at the key's own shape
  final,      // also at other sizes, at the least alignment, and in a graph
};

/// Where a finalist was shown to be right, besides its own shape. Bit i stands for dimension i.
struct Coverage {
  static constexpr std::int64_t kEveryDim = 255;

  bool any_size = false;    // its requirements allow every size of the dynamic dimension
  std::int64_t varied = 0;  // it passed at other sizes of these
  std::int64_t broken = 0;  // it failed at another size of these
  bool large = false;       // its family takes tensors of 2^31 elements or more
};

}  // namespace tilebook

#pragma once

#include <array>
#include <string>
#include <vector>

#include "runner/launch/memory.hpp"
#include "runner/launch/program.hpp"
#include "variants/manifest/op.hpp"

namespace tilebook {

/// The least alignment of a tensor that the library accepts.
inline constexpr std::size_t kTensorAlignment = 16;

/// A buffer with a guard band before and after it.
struct Region {
  static constexpr std::size_t kGuard = 16 << 10;
  static constexpr std::uint8_t kPattern = 0xA5;

  std::byte* start = nullptr;  // of the first guard
  std::size_t bytes = 0;       // between the guards

  std::byte* data() const { return start + kGuard; }
  std::size_t size() const { return size_for(bytes); }
  static std::size_t size_for(std::size_t bytes) { return (bytes + 255) / 256 * 256 + 2 * kGuard; }
};

/// Fills and checks buffers on their device, through <tilebook/support.hpp>.
class SupportKernel {
 public:
  /// What a check found.
  struct Report {
    std::uint64_t count = 0;
    std::uint64_t first = 0;
  };

  /// Books keep this kernel for rechecks. A task that is added to it needs a new version.
  static constexpr int kVersion = 1;

  /// The source and recipe that make this class's program.
  static Routine routine();

  /// A task that a kernel of `version` does not know is an Error, where the kernel itself would find nothing.
  SupportKernel(Device& device, const ProgramImage& image, int version, bool equal_nan = false);

  void fill(const Region& region, DType type, Fill fill, std::uint64_t seed);
  void read(const Memory& zeros);

  /// These queue a check. `collect` waits, and gives their reports in the same order.
  void compare(const Region& got, const Region& want, DType type, Tolerance tolerance);  // finds elements
  void differ(const Region& a, const Region& b);  // finds where their data differ, to within 16 bytes
  void guards(const Region& region, std::uint8_t pattern);  // finds bytes, counted from the first guard
  void checksum(const Region& region);                      // gives it as the count
  std::vector<Report> collect();

  /// Element `index` of each.
  std::array<double, 2> values(const Region& a, const Region& b, DType type, std::uint64_t index);

 private:
  enum class Task { fill, compare, differ, guard, checksum, read, decode };

  struct Queued {
    bool continues;              // the check before it
    std::uint64_t unit, offset;  // that make an index of it a place
  };

  void run(Task task, std::size_t count, DType type, std::array<std::int64_t, 3> more, std::byte* x,
           std::byte* y);

  Device& device_;
  Program program_;
  Memory reports_;
  int version_;
  bool equal_nan_;
  std::vector<Queued> queued_;
};

}  // namespace tilebook

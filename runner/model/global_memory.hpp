#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tilebook::model {

/// The host memory that kernels may touch, and what the last two launches did with it.
class GlobalMemory {
 public:
  void add(const void* begin, std::size_t bytes);
  void remove(const void* begin) noexcept;

  void begin_launch();

  /// Reports an access out of bounds. Says whether it would race with the previous launch, if they
  /// overlapped.
  bool access(const void* address, std::size_t bytes, bool write);

 private:
  struct Span {
    std::uintptr_t begin = UINTPTR_MAX, end = 0;

    bool meets(Span other) const { return begin < other.end && other.begin < end; }
    void cover(Span other);
  };
  struct Use {
    Span read, written;
  };
  struct Allocation {
    Span whole;
    Use now, before;
  };

  std::vector<Allocation>::iterator first_after(std::uintptr_t address);
  [[noreturn]] void report_outside(Span span, bool write) const;

  std::vector<Allocation> allocations_;  // by address
};

}  // namespace tilebook::model

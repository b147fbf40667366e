#pragma once

#include <vector>

#include "runner/model/ptx/context.hpp"

namespace tilebook::model {

/// A K-major matrix in shared memory, as a descriptor gives it (PTX ISA 9.7.15.5.1.2 and 9.7.16.4.1).
class SharedMatrix {
 public:
  static SharedMatrix for_wgmma(u64 descriptor, u32 rows, u32 row_bytes);
  static SharedMatrix for_tcgen05(u64 descriptor, u32 rows, u32 row_bytes);

  /// Keeps writers out until `finish_reading`, which gives the rows one after another.
  void start_reading(SharedMemory& shared, Site site) const;
  std::vector<u8> finish_reading(SharedMemory& shared) const;

 private:
  SharedMatrix(u64 descriptor, u64 known_bits, u32 swizzle, u32 rows, u32 row_bytes);
  Range chunk(u32 row, u32 byte) const;

  u32 start_, leading_, stride_, swizzle_, rows_, row_bytes_;
};

/// The `width` bits of a descriptor from bit `first`.
constexpr u32 field(u64 descriptor, int first, int width) {
  return static_cast<u32>(descriptor >> first) & ((1U << width) - 1);
}

}  // namespace tilebook::model

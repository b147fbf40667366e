#include "runner/model/ptx/descriptor.hpp"

#include <cstring>

namespace tilebook::model {
namespace {

constexpr u64 kAddressFields = 0x3FFF'3FFF'3FFFULL;
constexpr u64 kBaseOffsetField = 7ULL << 49;

}  // namespace

SharedMatrix::SharedMatrix(u64 descriptor, u64 known_bits, u32 swizzle, u32 rows, u32 row_bytes)
    : start_(field(descriptor, 0, 14) << 4),
      leading_(field(descriptor, 16, 14) << 4),
      stride_(field(descriptor, 32, 14) << 4),
      swizzle_(swizzle),
      rows_(rows),
      row_bytes_(row_bytes) {
  if ((descriptor & kBaseOffsetField) != 0) {
    fault("the matrix descriptor {:#018x} has a base offset, which the model does not run", descriptor);
  }
  if (const u64 reserved = descriptor & ~(kAddressFields | known_bits); reserved != 0) {
    fault("reserved value: the matrix descriptor {:#018x} sets the bits {:#x}", descriptor, reserved);
  }
}

SharedMatrix SharedMatrix::for_wgmma(u64 descriptor, u32 rows, u32 row_bytes) {
  constexpr u32 kSwizzles[] = {0, 128, 64, 32};
  return {descriptor, 3ULL << 62, kSwizzles[field(descriptor, 62, 2)], rows, row_bytes};
}

SharedMatrix SharedMatrix::for_tcgen05(u64 descriptor, u32 rows, u32 row_bytes) {
  if (field(descriptor, 46, 3) != 1)
    fault("reserved value: bits 46 to 48 of the matrix descriptor {:#018x} are not 1", descriptor);
  if (field(descriptor, 61, 1) != 0) {
    fault("reserved value: swizzle mode {} in the descriptor of a K-major matrix", field(descriptor, 61, 3));
  }
  // The even modes are wgmma's, in the same two bits.
  return for_wgmma(descriptor & ~(1ULL << 46), rows, row_bytes);
}

// Rows come in groups of 8. Without a swizzle a group is 16 bytes wide, and the next 16 are a leading offset
// away.
Range SharedMatrix::chunk(u32 row, u32 byte) const {
  const u32 within = swizzle_ == 0 ? row % 8 * 16 + byte / 16 * leading_ : row % 8 * swizzle_ + byte;
  return {swizzled(start_ + row / 8 * stride_ + within, swizzle_) - kSharedBase, 16};
}

void SharedMatrix::start_reading(SharedMemory& shared, Site site) const {
  for (u32 row = 0; row < rows_; ++row) {
    for (u32 byte = 0; byte < row_bytes_; byte += 16) shared.begin_read(chunk(row, byte), site);
  }
}

std::vector<u8> SharedMatrix::finish_reading(SharedMemory& shared) const {
  std::vector<u8> bytes(std::size_t{rows_} * row_bytes_);
  for (u32 row = 0; row < rows_; ++row) {
    for (u32 byte = 0; byte < row_bytes_; byte += 16) {
      std::memcpy(&bytes[row * row_bytes_ + byte], shared.end_read(chunk(row, byte)), 16);
    }
  }
  return bytes;
}

}  // namespace tilebook::model

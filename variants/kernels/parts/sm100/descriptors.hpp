// The descriptors that tcgen05.cp and tcgen05.mma take (PTX ISA 9.7.16.4).
#pragma once

#include <tilebook/ptx/tcgen05.hpp>

namespace tilebook::sm100 {

// A place in shared memory as descriptors count it, in units of 16 bytes. Every place fits the field, so
// adding to one needs no mask, and a descriptor costs one addition.
TB_FN u32 descriptor_address(const void* start) { return (shared_address(start) & 0x3FFFF) >> 4; }

// A K-major matrix whose groups of 8 rows are `stride` bytes apart.
TB_FN u64 matrix_descriptor(u32 start, u64 stride, u64 swizzle_mode) {
  constexpr u64 kVersion = 1;
  return start | stride >> 4 << 32 | kVersion << 46 | swizzle_mode << 61;
}

// Rows of 128 bytes as TMA writes them with the 128-byte swizzle. `start` may be some way along the first
// row.
TB_FN u64 operand_descriptor(u32 start) { return matrix_descriptor(start, 1024, 2); }

// An atom of scales: 32 rows of 16 bytes.
TB_FN u64 atom_descriptor(u32 start) { return matrix_descriptor(start, 128, 0); }

// An m x n x 64 product of E2M1 operands, whose scales start at byte `scale_byte` of their cells.
TB_CONSTEXPR u32 instruction_descriptor(u32 m, u32 n, ptx::Scaling scaling, u32 scale_byte) {
  constexpr u32 kE2m1 = 1;
  const u32 e8m0 = scaling == ptx::Scaling::mxfp4 ? 1 : 0;
  return scale_byte << 4 | kE2m1 << 7 | kE2m1 << 10 | n / 8 << 17 | e8m0 << 23 | m / 128 << 27 |
         scale_byte << 29;
}

}  // namespace tilebook::sm100

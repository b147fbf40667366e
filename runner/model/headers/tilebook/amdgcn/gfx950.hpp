// The builtins that the model has for gfx950 alone: loads into LDS, lane swaps, FP4 and the scaled MFMAs.
#pragma once

#include <tilebook/amdgcn/buffers.hpp>

// The instruction's `offset` moves both the source and the place in LDS.
TB_FN void __builtin_amdgcn_global_load_lds(void* source, void* lds, unsigned bytes, int offset,
                                            unsigned policy) {
  TB_AMDGCN::load_to_lds(static_cast<char*>(source) + offset, static_cast<char*>(lds) + offset, bytes,
                         policy);
}
#define __builtin_amdgcn_load_to_lds __builtin_amdgcn_global_load_lds

TB_FN void __builtin_amdgcn_raw_ptr_buffer_load_lds(__amdgpu_buffer_rsrc_t buffer, void* lds, unsigned bytes,
                                                    int lane_offset, int scalar_offset, int offset,
                                                    int policy) {
  TB_AMDGCN::buffer_load_to_lds(TB_AMDGCN::place_in(buffer, 0U + lane_offset + offset, scalar_offset, policy),
                                static_cast<char*>(lds) + offset, bytes);
}

// The two flags concern inactive lanes, which the model refuses.
#define TB_AMDGCN_SWAP(width)                                                                            \
  TB_FN TB_AMDGCN::Words2 __builtin_amdgcn_permlane##width##_swap(unsigned first, unsigned second, bool, \
                                                                  bool) {                                \
    TB_AMDGCN::permlane_swap(first, second, width);                                                      \
    return TB_AMDGCN::Words2{first, second};                                                             \
  }
TB_AMDGCN_SWAP(16)
TB_AMDGCN_SWAP(32)

TB_FN unsigned __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(unsigned old, float first, float second, float scale,
                                                        int byte) {
  return TB_AMDGCN::pack_fp4(old, first, second, scale, byte, false);
}

#define TB_AMDGCN_TO_FP4(name, T)                                                                        \
  TB_FN unsigned __builtin_amdgcn_cvt_scalef32_pk_fp4_##name(unsigned old, TB_AMDGCN::Vector<T, 2> pair, \
                                                             float scale, int byte) {                    \
    return TB_AMDGCN::pack_fp4(old, pair[0], pair[1], scale, byte, true);                                \
  }
TB_AMDGCN_TO_FP4(bf16, __bf16)
TB_AMDGCN_TO_FP4(f16, _Float16)

#define TB_AMDGCN_FROM_FP4(name, T)                                                                        \
  TB_FN TB_AMDGCN::Vector<T, 2> __builtin_amdgcn_cvt_scalef32_pk_##name##_fp4(unsigned codes, float scale, \
                                                                              int byte) {                  \
    return TB_AMDGCN::Vector<T, 2>{static_cast<T>(TB_AMDGCN::unpack_fp4(codes, scale, byte, 0)),           \
                                   static_cast<T>(TB_AMDGCN::unpack_fp4(codes, scale, byte, 1))};          \
  }
TB_AMDGCN_FROM_FP4(f32, float)
TB_AMDGCN_FROM_FP4(bf16, __bf16)
TB_AMDGCN_FROM_FP4(f16, _Float16)

namespace tilebook::isa::amdgcn {

using Floats4 = Vector<float, 4>;
using Floats16 = Vector<float, 16>;

TB_FN MatrixOperand operand_of(Vector<int, 8> registers, u32 format, u32 scales, u32 scale_byte) {
  return {{u32(registers[0]), u32(registers[1]), u32(registers[2]), u32(registers[3])},
          format,
          scales,
          scale_byte};
}

}  // namespace tilebook::isa::amdgcn

// Given two scales that it knows to be zero, clang emits the instruction without scales: they then mean 1.
#define TB_AMDGCN_MFMA(shape, side, Sums)                                                              \
  TB_FN Sums __builtin_amdgcn_mfma_scale_f32_##shape##_f8f6f4(                                         \
      TB_AMDGCN::Vector<int, 8> a, TB_AMDGCN::Vector<int, 8> b, Sums sums, int format_a, int format_b, \
      int byte_a, int scales_a, int byte_b, int scales_b) {                                            \
    if (__builtin_constant_p(scales_a | scales_b) && (scales_a | scales_b) == 0)                       \
      scales_a = scales_b = 0x7F7F7F7F;                                                                \
    TB_AMDGCN::mfma_scale(side, TB_AMDGCN::operand_of(a, format_a, scales_a, byte_a),                  \
                          TB_AMDGCN::operand_of(b, format_b, scales_b, byte_b),                        \
                          reinterpret_cast<float*>(&sums));                                            \
    return sums;                                                                                       \
  }
TB_AMDGCN_MFMA(16x16x128, 16, TB_AMDGCN::Floats4)
TB_AMDGCN_MFMA(32x32x64, 32, TB_AMDGCN::Floats16)

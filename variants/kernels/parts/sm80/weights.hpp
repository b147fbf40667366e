// Turns a lane's share of a unit of the `fragments` layout into bf16 operands. Scaling before the matrix step
// is exact: a code times a scale has at most 6 significant bits, and bf16 holds 8.
#pragma once

#include <tilebook/ptx/memory.hpp>

#include "../../layouts/fragments.hpp"
#include "pairs.hpp"

namespace tilebook::cuda {

// The left operands of a unit's four matrix steps.
using Operands = u32[4][4];

// One step's codes, each as 2^-126 times its value.
TB_FN void spread_codes(uint4 codes, int step, u32 (&out)[4]) {
  constexpr u32 kCode = both(0x81C0);
  const u32 word = step == 0 ? codes.x : step == 1 ? codes.y : step == 2 ? codes.z : codes.w;
  out[0] = (word << 2) & kCode;
  out[1] = (word << 6) & kCode;
  out[2] = (word >> 4 | word << 28) & kCode;
  out[3] = ptx::lop3<0xF8>(word & both(0x8180), word >> 8, both(0x0040));  // a | (b & c)
}

// `factors` has the even row's in its low half.
TB_FN void scale_step(u32 (&operand)[4], u32 factors) {
  TB_UNROLL
  for (int pair = 0; pair < 4; ++pair)
    operand[pair] = multiply(operand[pair], pair % 2 == 0 ? both_low(factors) : both_high(factors));
}

// Bytes 2i and 2i + 1 of a word, one in each half.
TB_FN u32 byte_pair(u32 word, int i) { return ptx::prmt(word, 0, i == 0 ? 0x4140 : 0x4342); }

struct Mxfp4Weights {
  using Scales = u32;
  static constexpr int kUnitBytes = fragments::unit_bytes(32);
  static constexpr float kUndo = 1;  // the operands times this are the weights

  static TB_FN Scales stream_scales(const u8* address, u64 policy) { return ptx::ld_stream(address, policy); }

  static TB_FN bool is_wide(const u8* end) { return *reinterpret_cast<const u32*>(end) != 0; }

  // For a matrix that is not wide. The sums then want multiplying by kStepUndo.
  static constexpr float kStepUndo = 1 << fragments::kHeadroom;
  static TB_FN void unpack_step(uint4 codes, Scales scales, int step, u32 (&out)[4]) {
    spread_codes(codes, step, out);
    scale_step(out, byte_pair(scales, step / 2) * 128 + both((126 - fragments::kHeadroom) << 7));
  }

  // For a whole warp. One multiplication applies the scale and the 2^126, unless a scale is above 1.
  static TB_FN void unpack(uint4 codes, Scales scales, Operands& out) {
    TB_UNROLL
    for (int step = 0; step < 4; ++step) {
      spread_codes(codes, step, out[step]);
      scale_step(out[step],
                 ptx::min_bf16x2(byte_pair(scales, step / 2) << 7, both_powers(0)) + both(126 << 7));
    }
    if (__any_sync(kAllLanes, (scales & 0x80808080) != 0)) {
      TB_UNROLL
      for (int step = 0; step < 4; ++step)
        scale_step(out[step], ptx::max_bf16x2(byte_pair(scales, step / 2) << 7, both_powers(0)));
    }
  }
};

struct Nvfp4Weights {
  using Scales = uint2;
  static constexpr int kUnitBytes = fragments::unit_bytes(16);
  static constexpr float kUndo = 256;

  static TB_FN Scales stream_scales(const u8* address, u64 policy) {
    return ptx::ld_stream_v2(address, policy);
  }

  static TB_FN bool is_wide(const u8* /*end*/) { return false; }

  static constexpr float kStepUndo = 1;
  static TB_FN void unpack_step(uint4 codes, Scales scales, int step, u32 (&out)[4]) {
    spread_codes(codes, step, out);
    scale_step(out, byte_pair(step < 2 ? scales.x : scales.y, step % 2) * 16 + both(0x7000));
  }

  static TB_FN void unpack(uint4 codes, Scales scales, Operands& out) {
    TB_UNROLL
    for (int step = 0; step < 4; ++step) unpack_step(codes, scales, step, out[step]);
  }
};

// Where a lane's codes and scales are in a unit.
TB_FN int codes_offset(int lane) { return 16 * lane; }

template <class Weights>
TB_FN int scales_offset(int lane) {
  return fragments::kCodeBytes + static_cast<int>(sizeof(typename Weights::Scales)) * (lane / 4);
}

}  // namespace tilebook::cuda

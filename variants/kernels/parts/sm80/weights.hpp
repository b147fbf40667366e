// Turns a lane's share of a unit of the `fragments` layout into operands of the element type. Scaling before
// the matrix step is exact: a code times a scale has at most 6 significant bits, and bf16 holds 8. fp16 holds
// more, but lacks the range for some MXFP4 scales, and those are applied after the step.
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

// The same as elements. In fp16 each is 2^-14 times its value: times 9 puts a copy of the bits 3 places up.
TB_FN void spread_elements(uint4 codes, int step, u32 (&out)[4]) {
  if constexpr (kF16) {
    const u32 word = step == 0 ? codes.x : step == 1 ? codes.y : step == 2 ? codes.z : codes.w;
    spread_codes(codes, step, out);
    // For the first two pairs, the multiplication also does the shift.
    out[0] = (word & both(0x81C0 >> 2)) * (9 << 2);
    out[1] = (word & both(0x81C0 >> 6)) * (9 << 6);
    out[2] *= 9;
    out[3] *= 9;
    TB_UNROLL
    for (u32& pair : out) pair &= both(0x8E00);
  } else {
    spread_codes(codes, step, out);
  }
}

// `factors` has the even row's in its low half.
TB_FN void scale_step(u32 (&operand)[4], u32 factors) {
  TB_UNROLL
  for (int pair = 0; pair < 4; ++pair)
    operand[pair] = multiply_elements(operand[pair], pair % 2 == 0 ? both_low(factors) : both_high(factors));
}

// Bytes 2i and 2i + 1 of a word, one in each half.
TB_FN u32 byte_pair(u32 word, int i) { return ptx::prmt(word, 0, i == 0 ? 0x4140 : 0x4342); }

struct Mxfp4AsBf16 {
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

// It has no `unpack`: a matrix that may be wide is multiplied by `Block`s.
struct Mxfp4AsF16 {
  using Scales = u32;
  static constexpr int kUnitBytes = fragments::unit_bytes(32);
  static constexpr float kUndo = 1;

  static TB_FN Scales stream_scales(const u8* address, u64 policy) { return ptx::ld_stream(address, policy); }

  static TB_FN bool is_wide(const u8* end) { return reinterpret_cast<const u32*>(end)[1] != 1; }

  static constexpr float kStepUndo = 1 << fragments::kF16Headroom;
  static TB_FN void unpack_step(uint4 codes, Scales scales, int step, u32 (&out)[4]) {
    spread_elements(codes, step, out);
    scale_step(out,
               (byte_pair(scales, step / 2) * 1024 + both(fragments::f16_exponent(0) << 10)) & both(0x7C00));
  }

  // One of a unit's two blocks of 32 columns. Its scales are applied to its products, in fp32.
  class Block {
   public:
    TB_FN Block(uint4 codes, Scales scales, int block) {
      TB_UNROLL
      for (int i = 0; i < 2; ++i) {
        spread_elements(codes, 2 * block + i, steps_[i]);
        scale_step(steps_[i], both(0x7400));  // 2^14
        scales_[i] = bit_cast<float>(larger((scales >> 8 * (2 * block + i) & 0xFF) << 23, 1U << 22));
      }
    }

    // Adds its product with 8 tokens, as ldmatrix gives them, to a lane's four sums.
    TB_FN void multiply(const u32 (&tokens)[4], float* sums) const {
      float products[4] = {};
      mma_elements(products, steps_[0], tokens[0], tokens[1]);
      mma_elements(products, steps_[1], tokens[2], tokens[3]);
      TB_UNROLL
      for (int i = 0; i < 4; ++i) sums[i] += products[i] * scales_[i / 2];
    }

   private:
    u32 steps_[2][4];
    float scales_[2];
  };
};

template <bool kInF16>
struct Mxfp4As : Mxfp4AsBf16 {};
template <>
struct Mxfp4As<true> : Mxfp4AsF16 {};
using Mxfp4Weights = Mxfp4As<kF16>;

// Whether a wide matrix is multiplied by `Block`s, in place of `unpack`.
template <class Weights>
constexpr bool kByBlocks = false;
template <>
inline constexpr bool kByBlocks<Mxfp4As<true>> = true;

// In either type, an operand is 2^-8 times its weight.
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
    spread_elements(codes, step, out);
    const u32 bytes = byte_pair(step < 2 ? scales.x : scales.y, step % 2);
    scale_step(out, kF16 ? bytes * 128 : bytes * 16 + both(0x7000));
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

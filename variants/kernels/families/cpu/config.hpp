// What the CPU families make of the axis ISA: its instruction set, and the weight formats in its vectors.
#pragma once

#include "../../parts/cpu/tiles.hpp"
#include "../../parts/element.hpp"

#if defined(TB_ISA_portable)
#include "../../parts/cpu/portable.hpp"
#elif defined(TB_ISA_avx2)
#include "../../parts/cpu/avx2.hpp"
#else
#include "../../parts/cpu/avx512.hpp"
#endif

namespace tilebook::cpu {

#if defined(TB_ISA_vnni)
using namespace vnni;
#elif defined(TB_ISA_avx512)
using namespace bw;
#endif

using Sums = PanelSums<Floats>;
constexpr int kPanelVectors = Sums::kVectors;

// Subtracting zero, unlike adding it, changes no value and so costs nothing.
TB_FN Floats splat(float value) { return value - Floats{}; }

TB_FN Floats load_elements(const u16* elements) {
  const auto bits = load<Halves>(elements);
  return kF16 ? from_f16(bits) : bit_cast<Floats>(__builtin_convertvector(bits, Words) << 16);
}

TB_FN Halves to_elements(Floats values) { return kF16 ? to_f16(values) : to_bf16(values); }

// A format's `scales` are those of a vector of rows, divided by its kScaleDivisor.
struct Mxfp4 : PanelUnit<32> {
  static constexpr float kScaleDivisor = 1;

  static TB_FN Floats scales(const u8* bytes) {
    constexpr int kSmallest = 1 << 22;  // byte 0 means 2^-127, a subnormal
    const Ints bits = widen_bytes(bytes) << 23;
    return bit_cast<Floats>(bits < kSmallest ? kSmallest : bits);
  }
};

struct Nvfp4 : PanelUnit<16> {
  static constexpr float kScaleDivisor = kE4m3Divisor;

  static TB_FN Floats scales(const u8* bytes) { return load_e4m3(bytes); }
};

}  // namespace tilebook::cpu

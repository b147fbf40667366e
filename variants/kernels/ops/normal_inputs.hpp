// Standard normal activations, and standard normal weights quantized to MXFP4.
#pragma once

#include <tilebook/random.hpp>

#include "../parts/element.hpp"

using namespace tilebook;

// NOLINTBEGIN(misc-definitions-in-headers): a kernel source is a program of its own
TB_KERNEL(normal_activations, u16* a, int m, int k, int seed) {
  TB_FOR_EACH (group, i64{m} * k / 32) {
    Random random(seed, 1, group);
    for (int i = 0; i < 32; ++i) a[32 * group + i] = float_to_element(random.normal());
  }
}

TB_KERNEL(normal_weights, u8* b, u8* scales, int n, int k, int seed) {
  TB_FOR_EACH (group, i64{n} * k / 32) {
    Random random(seed, 2, group);
    u16 values[32];
    for (u16& value : values) value = float_to_bf16(random.normal());
    scales[group] = mxfp4_quantize(values, b + 16 * group);
  }
}
// NOLINTEND(misc-definitions-in-headers)

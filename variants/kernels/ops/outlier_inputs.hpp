// The `outliers` sets: data as a language model's layers see it. Activations have heavy tails, and a few
// channels, the same for every token, are 20 to 100 times the rest. Some blocks of the weights are zeros.
//
// The sizes keep a layer's results near 1, where every op's tolerance leaves room for sums in fp32.
#pragma once

#include <tilebook/random.hpp>

#include "../parts/element.hpp"

using namespace tilebook;

// One channel in every 512 is an outlier. The others have a root mean square of 0.15.
TB_FN float outlier_activation(int seed, int column, int k, Random& random) {
  const int first = column / 512 * 512;
  Random run(seed, 5, first);
  if (column != first + run.between(0, smaller(512, k - first) - 1)) {
    const float spread = random.normal();
    return random.normal() * (1 + spread * spread) / 16;
  }
  const float size = 0.15F * (25 + 65 * run.uniform());
  return (run.between(0, 1) == 0 ? size : -size) * (0.9F + 0.2F * random.uniform());
}

// Normal weights of this deviation, except that one block in 16 is zeros.
TB_FN float block_deviation(float deviation, Random& random) {
  return random.between(0, 15) == 0 ? 0 : deviation;
}

// Quantizes 16 values into 8 bytes of codes, and returns their scale.
TB_FN u8 nvfp4_quantize(const float* values, u8* packed) {
  float largest = 0;
  for (int i = 0; i < 16; ++i) largest = larger(largest, larger(values[i], -values[i]));
  const u8 scale = float_to_e4m3(largest / 6);
  const float inverse = scale == 0 ? 0 : 1 / e4m3_to_float(scale);
  for (i64 i = 0; i < 8; ++i)
    packed[i] = static_cast<u8>(float_to_e2m1(values[2 * i] * inverse) |
                                float_to_e2m1(values[2 * i + 1] * inverse) << 4);
  return scale;
}

// NOLINTBEGIN(misc-definitions-in-headers): a kernel source is a program of its own
TB_KERNEL(outlier_activations, u16* a, int m, int k, int seed) {
  TB_FOR_EACH (i, i64{m} * k) {
    Random random(seed, 1, i);
    a[i] = float_to_element(outlier_activation(seed, static_cast<int>(i % k), k, random));
  }
}

TB_KERNEL(outlier_mxfp4_weights, u8* b, u8* scales, int n, int k, int seed, float deviation) {
  TB_FOR_EACH (group, i64{n} * k / 32) {
    Random random(seed, 2, group);
    const float own = block_deviation(deviation, random);
    u16 values[32];
    for (u16& value : values) value = own == 0 ? 0 : float_to_bf16(random.normal() * own);
    scales[group] = mxfp4_quantize(values, b + 16 * group);
  }
}

// `stream` tells apart the matrices of one op.
TB_KERNEL(outlier_nvfp4_weights, u8* b, u8* scales, int n, int k, int seed, float deviation, int stream) {
  TB_FOR_EACH (group, i64{n} * k / 16) {
    Random random(seed, stream, group);
    const float own = block_deviation(deviation, random);
    float values[16];
    for (float& value : values) value = own == 0 ? 0 : random.normal() * own;
    scales[group] = nvfp4_quantize(values, b + 8 * group);
  }
}
// NOLINTEND(misc-definitions-in-headers)

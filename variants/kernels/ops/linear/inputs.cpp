// The input sets of the linear ops.
//
// `normal` is a layer as a quantizer would make it. `hard` has every code, scales over the format's range, a
// scale for each row, and outliers among the activations. A block of K is scaled up in A by as much as it is
// scaled down in the weights, so that every block shows in the result. fp16 has too little range for
// that in MXFP4, so there each row is scaled too, and its `row_scale` undoes it.
#include "../normal_inputs.hpp"
#include "../outlier_inputs.hpp"

namespace {

// The per-tensor scale that puts the largest normal value at 6 x 448.
constexpr float kTensorScale = 4.9F / (6 * 448);

// Near 1 / sqrt(K), which keeps the results near 1.
TB_FN float inverse_root(int k) {
  int exponent = 0;
  for (int rest = k; rest > 1; rest /= 4) --exponent;
  return power_of_two(exponent);
}

// The exponent of the weights' scales in a block of `size` columns.
TB_FN int shift_of(int seed, int column, int size) {
  Random random(seed, 0, column / size);
  return size == 32 && !kF16 ? random.between(-60, 60) : random.between(-9, 8);
}

// What a whole row adds to that exponent.
TB_FN int row_shift(int seed, i64 row, int size) {
  return size == 32 && kF16 ? Random(seed, 6, row).between(-60, 60) : 0;
}

// Activations there are a thousand times their neighbours, and meet zero weights.
TB_FN bool is_outlier(int seed, int column) { return Random(seed, 3, column).between(0, 99) == 0; }

}  // namespace

TB_KERNEL(normal_nvfp4_weights, u8* b, u8* scales, int n, int k, int seed) {
  TB_FOR_EACH (group, i64{n} * k / 16) {
    Random random(seed, 2, group);
    float values[16];
    float largest = 0;
    for (float& value : values) {
      value = random.normal() / kTensorScale;
      largest = larger(largest, larger(value, -value));
    }
    scales[group] = float_to_e4m3(largest / 6);
    const float scale = e4m3_to_float(scales[group]);
    for (i64 i = 0; i < 8; ++i) {
      b[8 * group + i] = static_cast<u8>(float_to_e2m1(values[2 * i] / scale) |
                                         float_to_e2m1(values[2 * i + 1] / scale) << 4);
    }
  }
}

// `size` is the number of columns for each scale: 32 in MXFP4 and 16 in NVFP4.
TB_KERNEL(normal_rows, float* row_scale, float* bias, int n, int k, int seed, int size) {
  TB_FOR_EACH (row, n) {
    row_scale[row] = inverse_root(k) * (size == 16 ? kTensorScale : 1);
    bias[row] = Random(seed, 4, row).normal();
  }
}

TB_KERNEL(hard_activations, u16* a, int m, int k, int seed, int size) {
  TB_FOR_EACH (i, i64{m} * k) {
    const int column = static_cast<int>(i % k);
    const int exponent = (is_outlier(seed, column) ? 10 : 0) - shift_of(seed, column, size);
    a[i] =
        float_to_element(Random(seed, 1, i).normal() * power_of_two(kF16 ? smaller(exponent, 13) : exponent));
  }
}

TB_KERNEL(hard_weights, u8* b, u8* scales, int n, int k, int seed, int size) {
  TB_FOR_EACH (group, i64{n} * k / size) {
    Random random(seed, 2, group);
    const int first = static_cast<int>(group * size % k);
    const int shift = shift_of(seed, first, size) + row_shift(seed, group * size / k, size);
    const u8 scale = size == 32 ? static_cast<u8>(127 + shift + random.between(-1, 1))
                                : float_to_e4m3((1 + random.uniform()) * power_of_two(shift));
    scales[group] = random.between(0, 15) == 0 ? 0 : scale;
    for (int i = 0; i < size; i += 2) {
      const int kept =
          (is_outlier(seed, first + i) ? 0 : 0x0F) | (is_outlier(seed, first + i + 1) ? 0 : 0xF0);
      b[(group * size + i) / 2] = static_cast<u8>(random.between(0, 255) & kept);
    }
  }
}

TB_KERNEL(hard_rows, float* row_scale, float* bias, int n, int k, int seed, int size) {
  TB_FOR_EACH (row, n) {
    Random random(seed, 4, row);
    row_scale[row] =
        inverse_root(k) * (0.25F + 0.75F * random.uniform()) * power_of_two(-row_shift(seed, row, size));
    bias[row] = random.normal();
  }
}

// The input sets of the experts' ops. In each kernel, `size` is the number of columns for each scale, and
// `down` is 1 for the second product.
//
// The second product's weights are small. A hidden value that is close to a tie may round to the other 16-bit
// number than the reference's, and that must stay well within the tolerance.
#include "../normal_inputs.hpp"

namespace {

// 0.75 / sqrt(K), but at most 1 / 64 in the second product.
TB_FN float row_size(int k, int down) {
  float root = 64;
  for (int step = 0; step < 12; ++step) root = (root + static_cast<float>(k) / root) / 2;
  return 0.75F / (down != 0 ? larger(root, 48.0F) : root);
}

// Gives each token different experts, as far as there are enough, and weights that add up to 1.
template <class Draw>
TB_FN void route(i64 token, i64* index, float* weights, int experts, int top_k, int seed, Draw draw) {
  Random random(seed, 6, token);
  index += token * top_k;
  weights += token * top_k;
  float total = 0;
  for (int i = 0; i < top_k; ++i) {
    index[i] = draw(random);
    for (int before = 0; before < i && i < experts;) {
      const bool taken = index[before] == index[i];
      if (taken) index[i] = draw(random);
      before = taken ? 0 : before + 1;
    }
    total += weights[i] = 0.25F + random.uniform();
  }
  for (int i = 0; i < top_k; ++i) weights[i] /= total;
}

// In the hard set, each block of the first product's columns and each row of the second has scales of its own
// size, which the tokens and the row's scale undo. In fp16 the tokens and the baseline's weights must hold
// them.
TB_FN int shift_of(int seed, int down, i64 place, int size) {
  Random random(seed, 7 + down, place);
  if (size == 32 && kF16) return random.between(down != 0 ? -22 : -12, 12);
  return size == 32 ? random.between(-60, 60) : random.between(-8, 6);
}

// A standard normal value as a code, for a block whose largest is near 6. Each four bits choose one.
TB_FN u32 normal_code(u32 bits) { return (0x7654433222111100ULL >> (bits & 15) * 4) & 7; }

}  // namespace

TB_KERNEL(route_evenly, i64* index, float* weights, int m, int experts, int top_k, int seed) {
  TB_FOR_EACH (token, m) {
    route(token, index, weights, experts, top_k, seed,
          [&](Random& random) { return random.between(0, experts - 1); });
  }
}

// An eighth of the experts are drawn half of the time.
TB_KERNEL(route_skewed, i64* index, float* weights, int m, int experts, int top_k, int seed) {
  TB_FOR_EACH (token, m) {
    route(token, index, weights, experts, top_k, seed, [&](Random& random) {
      const float u = random.uniform();
      return (static_cast<int>(u * u * u * static_cast<float>(experts)) + seed) % experts;
    });
  }
}

// Every slot of every token names the same expert.
TB_KERNEL(route_to_one, i64* index, float* weights, int m, int experts, int top_k, int seed) {
  TB_FOR_EACH (token, m)
    route(token, index, weights, 0, top_k, seed, [&](Random&) { return seed % experts; });
}

// Experts repeat, and weights have either sign. A quarter of the slots, and all of some tokens', name no
// expert, and their weights are NaN.
TB_KERNEL(route_anywhere, i64* index, float* weights, int m, int experts, int top_k, int seed) {
  TB_FOR_EACH (token, m) {
    Random random(seed, 6, token);
    const bool padding = token % 7 == 2;
    for (i64 slot = token * top_k; slot < (token + 1) * top_k; ++slot) {
      const i64 expert = random.between(0, experts - 1);
      const int kind = slot == 0 ? 4 : random.between(0, padding ? 3 : 15);
      const i64 outside[] = {-1, experts, expert + (i64{1} << 32), expert - (i64{1} << 32)};
      index[slot] = kind < 4 ? outside[kind] : expert;
      weights[slot] = kind < 4 ? bit_cast<float>(0x7FC00000U) : 2 * random.uniform() - 1;
    }
  }
}

// Normal weights as a quantizer would store them, drawn as codes, because there are so many. With their
// scales they have a deviation near 1 in MXFP4, and near 300 in NVFP4.
TB_KERNEL(normal_codes, u32* codes, u8* scales, int n, int k, int seed, int size, int down) {
  TB_FOR_EACH (group, i64{n} * k / 32) {
    Random random(seed, 2 + down, group);
    const u64 choices = random.bits();
    for (int word = 0; word < 4; ++word) {
      const u64 bits = random.bits();
      u32 packed = static_cast<u32>(bits >> 32) & 0x88888888;
      for (int i = 0; i < 32; i += 4) packed |= normal_code(static_cast<u32>(bits) >> i) << i;
      codes[4 * group + word] = packed;
    }
    if (size == 32) scales[group] = static_cast<u8>(125 + choices % 2);
    for (int half = 0; half < 2 && size == 16; ++half)
      scales[2 * group + half] = static_cast<u8>(0x68 + (choices >> 8 * half) % 16);
  }
}

TB_KERNEL(normal_factors, float* row_scale, float* bias, int n, int k, int seed, int size, int down) {
  TB_FOR_EACH (row, n) {
    row_scale[row] = row_size(k, down) / (size == 16 ? 300.0F : 1.0F);
    bias[row] = Random(seed, 4 + down, row).normal() / 4;
  }
}

TB_KERNEL(hard_tokens, u16* x, int m, int k, int seed, int size) {
  TB_FOR_EACH (i, i64{m} * k)
    x[i] =
        float_to_element(Random(seed, 1, i).normal() * power_of_two(-shift_of(seed, 0, i % k / size, size)));
}

// Every code, and one block in 16 with the scale byte 0.
TB_KERNEL(hard_codes, u64* codes, u8* scales, int n, int k, int seed, int size, int down) {
  TB_FOR_EACH (group, i64{n} * k / size) {
    Random random(seed, 2 + down, group);
    const int shift = shift_of(seed, down, down != 0 ? group / (k / size) : group % (k / size), size);
    const u8 scale = size == 32 ? static_cast<u8>(127 + shift + random.between(-1, 1))
                                : float_to_e4m3((1 + random.uniform()) * power_of_two(shift));
    scales[group] = random.between(0, 15) == 0 ? 0 : scale;
    for (int i = 0; i < size / 16; ++i) codes[group * (size / 16) + i] = random.bits();
  }
}

TB_KERNEL(hard_factors, float* row_scale, float* bias, int n, int k, int seed, int size, int down) {
  TB_FOR_EACH (row, n) {
    Random random(seed, 4 + down, row);
    const int exponent = down != 0 ? -3 - shift_of(seed, 1, row, size) : -1;
    row_scale[row] = row_size(k, down) * (0.25F + 0.75F * random.uniform()) * power_of_two(exponent);
    bias[row] = random.normal();
  }
}

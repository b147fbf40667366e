// The input sets of mxfp4_gemm.
//
// `normal` is the leaderboard's. `hard` has every code, the quantizer's ties and thresholds, blocks of zeros,
// and scales from 2^-60 to 2^60. A block of K is scaled up in A by as much as it is scaled down in B, so that
// every block shows in the result and fp32 sums are exact in any order.
#include "../normal_inputs.hpp"
#include "../outlier_inputs.hpp"

namespace {

TB_FN int shift_of(int seed, i64 group, int k) { return Random(seed, 0, group % (k / 32)).between(-60, 60); }

}  // namespace

TB_KERNEL(hard_activations, u16* a, int m, int k, int seed) {
  TB_FOR_EACH (group, i64{m} * k / 32) {
    Random random(seed, 1, group);
    // The scale doubles where the largest magnitude reaches 7, and bf16 has steps of 1/32 there.
    const float largests[] = {0, 4, 6, 7 - 0.03125F, 7, 7 + 0.03125F, 8 - 0.03125F};
    const float largest = largests[random.between(0, 6)];
    const float unit = power_of_two(shift_of(seed, group, k) + random.between(-2, 0));
    const int place = random.between(0, 31);
    for (int i = 0; i < 32; ++i) {
      // Halfway between two codes, or a bf16 step to either side of that, or anywhere.
      const u32 code = random.between(0, 6);
      const float tie = (e2m1_to_float(code) + e2m1_to_float(code + 1)) * (largest >= 7 ? 1.0F : 0.5F);
      const bool near_tie = i != place && tie < largest && random.between(0, 2) > 0;
      const float size = i == place ? largest : near_tie ? tie : random.uniform() * largest;
      const int step = near_tie ? random.between(-1, 1) : 0;
      a[32 * group + i] = static_cast<u16>((float_to_bf16(size * unit) + step) | random.between(0, 1) << 15);
    }
  }
}

TB_KERNEL(hard_weights, u8* b, u8* scales, int n, int k, int seed) {
  TB_FOR_EACH (group, i64{n} * k / 32) {
    Random random(seed, 2, group);
    const bool zero = random.between(0, 15) == 0;
    scales[group] = zero ? 0 : static_cast<u8>(127 - shift_of(seed, group, k) + random.between(-2, 0));
    for (int half = 0; half < 2; ++half)
      reinterpret_cast<u64*>(b)[2 * group + half] = zero ? 0 : random.bits();
  }
}

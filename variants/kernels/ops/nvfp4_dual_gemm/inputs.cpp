// The input sets of nvfp4_dual_gemm. `operand` is 0 for A, and 1 or 2 for the weights.
#include "../outlier_inputs.hpp"

TB_KERNEL(outlier_operand, u8* codes, u8* scales, int m, int k, int seed) {
  TB_FOR_EACH (group, i64{m} * k / 16) {
    Random random(seed, 1, group);
    float values[16];
    for (int i = 0; i < 16; ++i)
      values[i] = outlier_activation(seed, static_cast<int>(16 * group % k) + i, k, random);
    scales[group] = nvfp4_quantize(values, codes + 8 * group);
  }
}

// The leaderboard's: magnitudes up to 1.5, and scales even in [0, 1).
TB_KERNEL(mild_operand, u8* codes, u8* scales, int rows, int k, int seed, int operand) {
  TB_FOR_EACH (group, i64{rows} * k / 16) {
    Random random(seed, 1 + operand, group);
    reinterpret_cast<u64*>(codes)[group] = random.bits() & 0xBBBBBBBBBBBBBBBBULL;
    scales[group] = float_to_e4m3(random.uniform());
  }
}

// Every code, and scales over the whole of E4M3. A block of K is scaled up in A by as much as it is scaled
// down in the weights, so that every block shows in the result and the sums stay near the bend of the gate.
TB_KERNEL(hard_operand, u8* codes, u8* scales, int rows, int k, int seed, int operand) {
  int total = -2;  // the exponents of a pair of scales add up to this: about -2 - log2(K) / 2
  for (int rest = k; rest > 1; rest /= 4) --total;
  total = larger(total, -17);
  TB_FOR_EACH (group, i64{rows} * k / 16) {
    Random random(seed, 1 + operand, group);
    const i64 column = group % (k / 16);
    const int of_a = Random(seed, 0, column).between(-9, total + 9);
    u8 scale = float_to_e4m3((1 + random.uniform()) * power_of_two(operand == 0 ? of_a : total - of_a));
    if (random.between(0, 15) == 0) scale = 0;
    // The largest scales meet the smallest, each way round.
    if (column == 1 || column == 2)
      scale = (column == 1) == (operand == 0) ? static_cast<u8>(random.between(0x60, 0x7E)) : 1;
    scales[group] = scale;
    reinterpret_cast<u64*>(codes)[group] = random.between(0, 15) == 0 ? 0 : random.bits();
  }
}

// A cluster for each tile, whose blocks split K: more blocks for a small result, with no smaller tile.
#include "../../../parts/sm100/operand.hpp"
#include "../../../parts/sm100/split_k.hpp"

using namespace tilebook;
using namespace tilebook::sm100;

struct Config : Defaults, GatedOutput {
  static constexpr int kTileN = TILE_N, kTileK = kSlabK, kStages = STAGES, kColumns = TMEM_COLUMNS,
                       kCluster = SPLIT_K;
  static constexpr Name kMma = MMA;
};
using Gemm = Pipeline<Config>;

extern "C" __global__ void __launch_bounds__(Gemm::kThreads)
    dual_gemm_split_k(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap a_last_map,
                      const __grid_constant__ TensorMap b1_map, const __grid_constant__ TensorMap b2_map,
                      const u8* a_scales, const u8* b1_scales, const u8* b2_scales, u16* c, int M, int N,
                      u64 a_policy, u64 b_policy) {
  const int m = blockIdx.y * kTileM;
  const int n = blockIdx.x / SPLIT_K * TILE_N;
  const SplitK<Config> split(TB_K / kSlabK);

  // Prologue: set up the barriers and the tensor memory.
  __shared__ Gemm::Barriers barriers;
  const Gemm gemm(barriers);

  // Loading thread: fill the ring.
  if (gemm.is_loader()) {
    const RowsOfA rows(m, M);
    const Nvfp4Operand a(rows.map(a_map, a_last_map), a_scales, rows.first, TB_K, a_policy);
    const Nvfp4Operand b1(b1_map, b1_scales, n, TB_K, b_policy);
    const Nvfp4Operand b2(b2_map, b2_scales, n, TB_K, b_policy);
    gemm.load(split.steps(), rows.count, [&](Gemm::Slab& slab, int index, u32 barrier) {
      a.load(slab.a, slab.a_scales, split.first_slab() + index, barrier);
      b1.load(slab.b[0], slab.b_scales[0], split.first_slab() + index, barrier);
      b2.load(slab.b[1], slab.b_scales[1], split.first_slab() + index, barrier);
    });
  }

  // Multiplying thread: the main loop over K.
  if (gemm.is_multiplier()) gemm.multiply(split.steps(), n);

  // Epilogue: from tensor memory to the result.
  split.reduce(gemm, {c, M, N, m, n});
  gemm.finish();
}

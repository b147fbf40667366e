// One block for each tile, over all of K. The blocks of a cluster are neighbours along ORDER, so they need
// the same tile of the other operand, and the first of them multicasts it.
#include "../../../parts/sm100/epilogue.hpp"
#include "../../../parts/sm100/operand.hpp"

using namespace tilebook;
using namespace tilebook::sm100;

struct Config : Defaults, GatedOutput {
  static constexpr int kTileN = TILE_N, kTileK = TILE_K, kStages = STAGES, kColumns = TMEM_COLUMNS;
  static constexpr int kCluster = CLUSTER, kSharing = CLUSTER, kEpilogueWarps = EPILOGUE_WARPS;
  static constexpr Name kMma = MMA;
};
using Gemm = Pipeline<Config>;

extern "C" __global__ void __launch_bounds__(Gemm::kThreads)
    dual_gemm(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap a_last_map,
              const __grid_constant__ TensorMap b1_map, const __grid_constant__ TensorMap b2_map,
              const u8* a_scales, const u8* b1_scales, const u8* b2_scales, u16* c, int M, int N,
              u64 a_policy, u64 b_policy) {
  constexpr bool kRowsFirst = ORDER == "m";
  const int m = (kRowsFirst ? blockIdx.x : blockIdx.y) * kTileM;
  const int n = (kRowsFirst ? blockIdx.y : blockIdx.x) * TILE_N;

  // Prologue: set up the barriers and the tensor memory.
  __shared__ Gemm::Barriers barriers;
  const Gemm gemm(barriers);

  // Loading thread: fill the ring.
  if (gemm.is_loader()) {
    const RowsOfA rows(m, M);
    const Nvfp4Operand a(rows.map(a_map, a_last_map), a_scales, rows.first, TB_K, a_policy);
    const Nvfp4Operand b1(b1_map, b1_scales, n, TB_K, b_policy);
    const Nvfp4Operand b2(b2_map, b2_scales, n, TB_K, b_policy);
    gemm.load(TB_K / TILE_K, rows.count, [&](Gemm::Slab& slab, int index, u32 barrier) {
      a.load<(kRowsFirst ? 1 : CLUSTER)>(slab.a, slab.a_scales, index, barrier);
      b1.load<(kRowsFirst ? CLUSTER : 1)>(slab.b[0], slab.b_scales[0], index, barrier);
      b2.load<(kRowsFirst ? CLUSTER : 1)>(slab.b[1], slab.b_scales[1], index, barrier);
    });
  }

  // Multiplying thread: the main loop over K.
  if (gemm.is_multiplier()) gemm.multiply(TB_K / TILE_K, n);

  // Epilogue: from tensor memory to the result.
  if (gemm.is_epilogue()) store_tile<(EPILOGUE == "fragments")>(gemm, {c, M, N, m, n});
  gemm.finish();
}

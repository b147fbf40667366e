// Two blocks share MMAs of 256 rows (cta_group::2). Each loads its own 128 rows of A but only half of B: half
// of each matrix's rows, or if the MMA is merged, B1 in the even block and B2 in the odd one. Both need all
// of B's scales.
#include "../../../parts/sm100/epilogue.hpp"
#include "../../../parts/sm100/operand.hpp"

using namespace tilebook;
using namespace tilebook::sm100;

struct Config : Defaults, GatedOutput {
  static constexpr int kTileN = TILE_N, kTileK = TILE_K, kStages = STAGES, kColumns = TMEM_COLUMNS;
  static constexpr int kCtas = 2, kCluster = 2, kSharing = 2, kEpilogueWarps = EPILOGUE_WARPS;
  static constexpr Name kMma = MMA;
};
using Gemm = Pipeline<Config>;

// Only a tensor copy can count its bytes in the other block, so the scales have maps too: words by atoms by
// tiles.
extern "C" __global__ void __launch_bounds__(Gemm::kThreads)
    dual_gemm_pair(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap a_last_map,
                   const __grid_constant__ TensorMap b1_map, const __grid_constant__ TensorMap b2_map,
                   const __grid_constant__ TensorMap a_scales, const __grid_constant__ TensorMap b1_scales,
                   const __grid_constant__ TensorMap b2_scales, u16* c, int M, int N, u64 a_policy,
                   u64 b_policy) {
  const int m = blockIdx.x * kTileM;
  const int n = blockIdx.y * TILE_N;
  const int rank = ptx::cluster_rank();

  // Prologue: set up the barriers and the tensor memory.
  __shared__ Gemm::Barriers barriers;
  const Gemm gemm(barriers);

  // Loading thread: fill the ring.
  if (gemm.is_loader()) {
    const RowsOfA rows(m, M), odd_rows(m + kTileM, M);
    gemm.load(TB_K / TILE_K, rows.count + odd_rows.count, [&](Gemm::Slab& slab, int index, u32 own_barrier) {
      const u32 barrier = ptx::mapa(own_barrier, 0);
      const auto values = [&](u8* target, const TensorMap* map, int row, u64 policy) {
        ptx::tensor_load_3d_pair(shared_address(target), map, index * kSlabRow, row, 0, barrier, policy);
      };
      const auto scales = [&](u8* target, const TensorMap* map, int row, u64 policy) {
        ptx::tensor_load_3d_pair(shared_address(target), map, 0, index * Gemm::kAtoms, row / kAtomRows,
                                 barrier, policy);
      };
      values(slab.a, &rows.map(a_map, a_last_map), rows.first, a_policy);
      if constexpr (Gemm::kMerged) {
        values(slab.b[0], rank == 0 ? &b1_map : &b2_map, n, b_policy);
      } else {
        values(slab.b[0], &b1_map, n + rank * TILE_N / 2, b_policy);
        values(slab.b[1], &b2_map, n + rank * TILE_N / 2, b_policy);
      }
      scales(slab.a_scales, &a_scales, rows.first, a_policy);
      scales(slab.b_scales[0], &b1_scales, n, b_policy);
      scales(slab.b_scales[1], &b2_scales, n, b_policy);
    });
  }

  // Multiplying thread: the main loop over K.
  if (rank == 0 && gemm.is_multiplier()) gemm.multiply(TB_K / TILE_K, n);

  // Epilogue: from tensor memory to the result.
  if (gemm.is_epilogue()) store_tile<(EPILOGUE == "fragments")>(gemm, {c, M, N, m, n});
  gemm.finish();
}

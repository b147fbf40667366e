// mxfp4_gemm on mma.sync, sm_80 and later, for products so small that they are bound by latency. Each warp
// takes one unit of K for the whole tile, and both operands go from global memory straight into its
// registers.
//
// A product may take K in any order. Here lane 4g + t has the unit's columns 16t to 16t + 15: of token g, in
// two loads, and of weight rows 2g and 2g + 1, as word t of the lanes 4g to 4g + 3 of the layout. They lie in
// one block of 32, so a lane has one scale for each row, and shares a token's block with only one other lane.
#include <problem.hpp>

#include "../../../parts/sm80/sums.hpp"

using namespace tilebook;
using namespace tilebook::cuda;

namespace {

using Weights = OpProblem::Weights;

constexpr u32 kUnits = TB_K / 64, kThreads = 32 * kUnits;
constexpr int kTokenTiles = TILE_M / 8, kSlabs = TILE_N / 16;
constexpr u32 kUnitFragments = 32 * kTokenTiles * kSlabs;

// A lane's columns of one slab.
struct Columns {
  uint4 codes;
  u32 scales;  // a byte for each row
};

// Leaves the warp's sums in `parts`. Unless kWide, they want multiplying by kStepUndo.
template <bool kWide>
TB_FN void multiply_columns(const Columns (&slabs)[kSlabs], const u32 (&tokens)[kTokenTiles][8],
                            Fragment* parts) {
  TB_UNROLL
  for (int slab = 0; slab < kSlabs; ++slab) {
    Operands weights;
    const auto [codes, scales] = slabs[slab];
    const uint4 halves[2] = {codes, make_uint4(codes.z, codes.w, 0, 0)};  // both take the first two scales
    if constexpr (kWide) Weights::unpack(codes, both(scales), weights);
    float sums[kTokenTiles][4] = {};
    TB_UNROLL
    for (int step = 0; step < 4; ++step) {
      if constexpr (!kWide) Weights::unpack_step(halves[step / 2], scales, step % 2, weights[step]);
      TB_UNROLL
      for (int tile = 0; tile < kTokenTiles; ++tile)
        ptx::mma_m16n8k16_bf16(sums[tile], weights[step], tokens[tile][step], tokens[tile][step + 4]);
    }
    TB_UNROLL
    for (int tile = 0; tile < kTokenTiles; ++tile)
      parts[32 * (tile * kSlabs + slab)] = fragment_at(sums[tile]);
  }
}

}  // namespace

extern "C" __global__ __launch_bounds__(kThreads, 1) void direct(TB_OPERANDS, const u8* units) {
  const u32 lane = threadIdx.x % 32, g = lane / 4, t = lane % 4;
  const u32 unit = threadIdx.x / 32;

  // Ask for both operands. Past the last token or slab, a lane reads that one again.
  u32 tokens[kTokenTiles][8];
  TB_UNROLL
  for (int tile = 0; tile < kTokenTiles; ++tile) {
    const u32 token = smaller<u32>(blockIdx.y * TILE_M + 8 * tile + g, m - 1);
    const uint4* const chunks = reinterpret_cast<const uint4*>(a) + (token * (TB_K / 8) + 8 * unit + 2 * t);
    to_pairs(chunks[0], tokens[tile]);
    to_pairs(chunks[1], tokens[tile] + 4);
  }
  const u32 all_slabs = n >> 4;
  Columns slabs[kSlabs];
  TB_UNROLL
  for (int slab = 0; slab < kSlabs; ++slab) {
    const u32 at = (smaller(blockIdx.x * kSlabs + slab, all_slabs - 1) * kUnits + unit) * Weights::kUnitBytes;
    const u32* const words = reinterpret_cast<const u32*>(units + (at + 64 * g + 4 * t));
    slabs[slab] = {make_uint4(words[0], words[4], words[8], words[12]),
                   *reinterpret_cast<const u16*>(units + (at + fragments::kCodeBytes + 4 * g + (t & 2)))};
  }
  const bool wide = Weights::is_wide(units + all_slabs * kUnits * Weights::kUnitBytes);

  // Quantize and multiply.
  u32 largest[kTokenTiles];
  TB_UNROLL
  for (int tile = 0; tile < kTokenTiles; ++tile) {
    const u32 mine = largest_of(tokens[tile]);
    largest[tile] = larger_size(mine, __shfl_xor_sync(kAllLanes, mine, 1));
  }
  round_to_mxfp4(tokens, largest);
  Fragment* const parts = reinterpret_cast<Fragment*>(shared_memory());
  wide ? multiply_columns<true>(slabs, tokens, parts + unit * kUnitFragments + lane)
       : multiply_columns<false>(slabs, tokens, parts + unit * kUnitFragments + lane);
  const float undo = wide ? 1 : Weights::kStepUndo;

  // Epilogue: add the warps' sums, and store them.
  __syncthreads();
  const u32 pairs = n >> 1;
  TB_UNROLL
  for (u32 first = 0; first < kUnitFragments; first += kThreads) {
    const u32 index = first + threadIdx.x;
    if (index >= kUnitFragments) break;
    const u32 token = blockIdx.y * TILE_M + index / 32 / kSlabs * 8 + 2 * t;
    const u32 pair = blockIdx.x * (TILE_N / 2) + index / 32 % kSlabs * 8 + g;
    u32* const output = reinterpret_cast<u32*>(c) + (token * pairs + pair);
    const Fragment sum = sum_of(parts + index, kUnits, kUnitFragments);
    if (pair < pairs && token < m) output[0] = ptx::cvt_bf16x2(sum.x * undo, sum.z * undo);
    if (pair < pairs && token + 1 < m) output[pairs] = ptx::cvt_bf16x2(sum.y * undo, sum.w * undo);
  }
}

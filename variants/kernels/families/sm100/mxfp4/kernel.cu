// A first step quantizes A. The product overlaps it, and asks for its first stages of weights before it
// waits.
#include <tilebook/formats.hpp>
#include <tilebook/ptx/memory.hpp>

#include "../../../parts/sm100/operand.hpp"
#include "../../../parts/sm100/split_k.hpp"

using namespace tilebook;
using namespace tilebook::sm100;

struct Config : Defaults, Bf16Output {
  static constexpr int kTileN = TILE_N, kTileK = kSlabK, kStages = STAGES, kColumns = 256, kCluster = SPLIT_K;
};
using Gemm = Pipeline<Config>;

template <class T, int kCount>
struct Array {
  T each[kCount];
};

// A thread for each scale, those that pad the last atom included: one left as NaN would spoil the zeros
// beyond K.
extern "C" __global__ void quantize(const Array<uint4, 4>* a, uint4* codes, u8* scales, int M, int K) {
  ptx::launch_dependents();
  const int columns = K / 32;
  const int padded = ceil_div(columns, 4) * 4;
  const i64 item = i64{blockIdx.x} * blockDim.x + threadIdx.x;
  const i64 row = item / padded;
  const int column = static_cast<int>(item % padded);
  if (row >= M) return;
  u8 scale = 0;
  if (column < columns) {
    const auto values = bit_cast<Array<u16, 32>>(a[row * columns + column]);
    Array<u8, 16> packed;
    scale = mxfp4_quantize(values.each, packed.each);
    codes[row * columns + column] = bit_cast<uint4>(packed);
  }
  scales[blocked_offset(row, column, columns)] = scale;
}

// K need not be whole slabs, so the scales have maps too (words by atoms by tiles), which fill the rest with
// zeros.
extern "C" __global__ void __launch_bounds__(Gemm::kThreads)
    multiply(const __grid_constant__ TensorMap a_map, const __grid_constant__ TensorMap a_last_map,
             const __grid_constant__ TensorMap b_map, const __grid_constant__ TensorMap a_scales,
             const __grid_constant__ TensorMap b_scales, u16* c, int M, int N, int K, u64 b_policy) {
  const int m = blockIdx.y * kTileM;
  const int n = blockIdx.x / SPLIT_K * TILE_N;
#if TB_SPLIT_K > 1
  const SplitK<Config> split(ceil_div(K, kSlabK));
  const int steps = split.steps();
  const int first = split.first_slab();
#else
  const int steps = ceil_div(K, kSlabK);
  const int first = 0;
#endif

  // Prologue: set up the barriers and the tensor memory.
  __shared__ Gemm::Barriers barriers;
  const Gemm gemm(barriers);

  // Loading thread: fill the ring.
  if (gemm.is_loader()) {
    const auto load_b = [&](Gemm::Slab& slab, int index, u32 barrier) {
      ptx::tensor_load_3d(shared_address(slab.b[0]), &b_map, (first + index) * kSlabRow, n, 0, barrier,
                          b_policy);
      ptx::tensor_load_3d(shared_address(slab.b_scales[0]), &b_scales, 0, (first + index) * Gemm::kAtoms,
                          n / kAtomRows, barrier, b_policy);
    };
    for (int step = 0; step < smaller(steps, STAGES); ++step) gemm.fill(step, step, load_b);
    ptx::wait_for_previous_step();
    const RowsOfA rows(m, M);
    gemm.load(steps, rows.count, [&](Gemm::Slab& slab, int index, u32 barrier) {
      ptx::tensor_load_3d(shared_address(slab.a), &rows.map(a_map, a_last_map), (first + index) * kSlabRow, m,
                          0, barrier, ptx::kEvictNormal);
      ptx::tensor_load_3d(shared_address(slab.a_scales), &a_scales, 0, (first + index) * Gemm::kAtoms,
                          m / kAtomRows, barrier, ptx::kEvictNormal);
      if (index >= STAGES) load_b(slab, index, barrier);
    });
  }

  // Multiplying thread: the main loop over K.
  if (gemm.is_multiplier()) gemm.multiply(steps, n);

  // Epilogue: from tensor memory to the result.
#if TB_SPLIT_K > 1
  split.reduce(gemm, {c, M, N, m, n});
#else
  if (gemm.is_epilogue()) store_tile<false>(gemm, {c, M, N, m, n});
#endif
  gemm.finish();
}

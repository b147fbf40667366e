// What the tensor-core kernels share: the small kernels before and after them.
//
// An op's cuda.hpp supplies `Problem`, and the parameters TB_OPERANDS that make it:
//   Weights, Activations    types from weights.hpp and activations.hpp
//   activations, m, k       the left operand and its size
//   pairs()                 the number of pairs of weight rows
//   expect_output(pair)     prefetches what `output` will read for that pair and the three after it
//   output(token, pair)     an object whose store(i, x, y) takes the two sums of that pair at token + i
#pragma once

#include <cuda.hpp>
#include <tilebook/ptx/sync.hpp>

namespace tilebook::cuda {

// Without programmatic dependent launch, steps do not overlap anyway.
TB_FN void let_next_step_start() {
#if __CUDA_ARCH__ >= 900
  ptx::launch_dependents();
#endif
}

TB_FN void wait_for_step_before() {
#if __CUDA_ARCH__ >= 900
  ptx::wait_for_previous_step();
#endif
}

}  // namespace tilebook::cuda

// Converts all the activations once. A block takes 256 chunks for each of its TURNS.
template <int TURNS>
__global__ __launch_bounds__(256) void convert_activations(TB_OPERANDS, tilebook::u16* converted) {
  using namespace tilebook;
  cuda::let_next_step_start();
  const Problem problem = TB_PROBLEM;
  const i64 first = i64{blockIdx.x} * TURNS * 256 + threadIdx.x;
  const i64 count = i64{problem.m} * problem.k / 8;
  typename Problem::Activations::Chunk chunks[TURNS] = {};
  TB_UNROLL
  for (int turn = 0; turn < TURNS; ++turn) {
    if (first + 256 * turn < count) chunks[turn] = problem.activations.load(first + 256 * turn);
  }
  u32 pairs[TURNS][4];
  Problem::Activations::convert(chunks, pairs);
  TB_UNROLL
  for (int turn = 0; turn < TURNS; ++turn) {
    if (first + 256 * turn < count)
      reinterpret_cast<uint4*>(converted)[first + 256 * turn] = cuda::to_chunk(pairs[turn]);
  }
}

// Adds the parts of a split K. A thread takes one token and one pair of weight rows.
template <int SPLIT>
__global__ __launch_bounds__(256) void add_parts(TB_OPERANDS, const float* parts) {
  using namespace tilebook;
  const Problem problem = TB_PROBLEM;
  const int pair = static_cast<int>(blockIdx.y * 256 + threadIdx.x);
  cuda::wait_for_step_before();
  if (pair >= problem.pairs()) return;
  float2 sum = make_float2(0, 0);
  TB_UNROLL
  for (int part = 0; part < SPLIT; ++part) {
    const float2 next =
        reinterpret_cast<const float2*>(parts)[(i64{part} * problem.m + blockIdx.x) * problem.pairs() + pair];
    sum = make_float2(sum.x + next.x, sum.y + next.y);
  }
  problem.output(static_cast<int>(blockIdx.x), pair).store(0, sum.x, sum.y);
}

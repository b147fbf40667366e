// The small kernels before and after a GEMM. The op's problem.hpp gives `OpProblem`, the parameters
// TB_OPERANDS, and TB_PROBLEM, which makes the one from the others.
#pragma once

#include <problem.hpp>

#include "../../parts/sm80/overlap.hpp"

// Converts all the activations once. A block takes 256 chunks for each of its kTurns.
template <int kTurns>
TB_FN void convert_share(const OpProblem& problem, tilebook::u16* converted) {
  using namespace tilebook;
  const i64 first = i64{blockIdx.x} * kTurns * 256 + threadIdx.x;
  const i64 count = i64{problem.m} * problem.k / 8;
  typename OpProblem::Activations::Chunk chunks[kTurns] = {};
  TB_UNROLL
  for (int turn = 0; turn < kTurns; ++turn) {
    if (first + 256 * turn < count) chunks[turn] = problem.activations.load(first + 256 * turn);
  }
  u32 pairs[kTurns][4];
  OpProblem::Activations::convert(chunks, pairs);
  TB_UNROLL
  for (int turn = 0; turn < kTurns; ++turn) {
    if (first + 256 * turn < count)
      reinterpret_cast<uint4*>(converted)[first + 256 * turn] = cuda::to_chunk(pairs[turn]);
  }
}

template <int kTurns>
__global__ __launch_bounds__(256) void convert_activations(TB_OPERANDS, tilebook::u16* converted) {
  tilebook::cuda::let_next_step_start();
  convert_share<kTurns>(TB_PROBLEM, converted);
}

// Adds the parts of a split K. A thread takes one token and one pair of weight rows.
template <int kSplit>
__global__ __launch_bounds__(256) void add_parts(TB_OPERANDS, const float* parts) {
  using namespace tilebook;
  const OpProblem problem = TB_PROBLEM;
  const int pair = static_cast<int>(blockIdx.y * 256 + threadIdx.x);
  cuda::wait_for_step_before();
  if (pair >= problem.pairs()) return;
  float2 sum = make_float2(0, 0);
  TB_UNROLL
  for (int part = 0; part < kSplit; ++part) {
    const float2 next =
        reinterpret_cast<const float2*>(parts)[(i64{part} * problem.m + blockIdx.x) * problem.pairs() + pair];
    sum = make_float2(sum.x + next.x, sum.y + next.y);
  }
  problem.output(static_cast<int>(blockIdx.x), pair).store(0, sum.x, sum.y);
}

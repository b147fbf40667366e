// A product in fp32 with no matrix or cross-lane instructions, so it suits any wave size and any chip.
//
// A block unpacks a slab of A into shared memory. LANES_K neighbouring threads each take one group of that
// slab's K, for COLUMNS weight rows that they read straight from global memory. Their sums meet in shared
// memory at the end.
#pragma once

#include "rows.hpp"

namespace tilebook::portable {

constexpr int kThreads = 256;
constexpr int kTeams = kThreads / LANES_K;

template <class Rows, int kCount>
struct Matrices {
  Rows rows[kCount];
};

// Calls `finish(index in C, column, sums)` with an element's sum for each weight matrix.
template <class A, class B, int kMatrices, class Finish>
TB_FN void multiply(const A& a, const Matrices<B, kMatrices>& b, int m, int n, int k, const Finish& finish) {
  constexpr int kOwn = COLUMNS * kMatrices;  // weight rows of a thread
  __shared__ union {
    alignas(16) float slab[TILE_M][LANES_K][kGroup + 4];  // the padding spreads the lanes over the banks
    float parts[kTeams * COLUMNS][kMatrices][LANES_K + 1];
  } shared;
  const int lane = static_cast<int>(threadIdx.x) % LANES_K, team = static_cast<int>(threadIdx.x) / LANES_K;
  const int groups = k / kGroup, along_m = ceil_div(m, TILE_M);
  const i64 row0 = i64{blockIdx.x % along_m} * TILE_M, column0 = i64{blockIdx.x / along_m} * kTeams * COLUMNS;

  float sums[TILE_M][kOwn] = {};
  for (int first = 0; first < groups; first += LANES_K) {
    const bool inside = first + lane < groups;
    Group weights[kOwn] = {};
    TB_UNROLL
    for (int i = 0; i < kOwn; ++i) {
      const i64 column = column0 + team * COLUMNS + i / kMatrices;
      if (inside && column < n) weights[i] = b.rows[i % kMatrices].load(column * groups + first + lane);
    }
    if (team < TILE_M) {
      const Group group = inside && row0 + team < m ? a.load((row0 + team) * groups + first + lane) : Group{};
      TB_UNROLL
      for (int j = 0; j < kGroup; ++j) shared.slab[team][lane][j] = group.values[j];
    }
    __syncthreads();
    TB_UNROLL
    for (int row = 0; row < TILE_M; ++row) {
      TB_UNROLL
      for (int j = 0; j < kGroup; ++j) {
        const float value = shared.slab[row][lane][j];
        TB_UNROLL
        for (int i = 0; i < kOwn; ++i) sums[row][i] += value * weights[i].values[j];
      }
    }
    __syncthreads();
  }

  TB_UNROLL
  for (int row = 0; row < TILE_M; ++row) {
    TB_UNROLL
    for (int i = 0; i < kOwn; ++i)
      shared.parts[team * COLUMNS + i / kMatrices][i % kMatrices][lane] = sums[row][i];
    __syncthreads();
    const i64 column = column0 + threadIdx.x;
    if (threadIdx.x < kTeams * COLUMNS && column < n && row0 + row < m) {
      float totals[kMatrices] = {};
      for (int i = 0; i < kMatrices * LANES_K; ++i)
        totals[i / LANES_K] += shared.parts[threadIdx.x][i / LANES_K][i % LANES_K];
      finish((row0 + row) * n + column, column, totals);
    }
    __syncthreads();
  }
}

}  // namespace tilebook::portable

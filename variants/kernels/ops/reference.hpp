// The plain product that the references share: every term is exact in a double, and the sum is rounded to
// fp32 once.
#pragma once

#include "../layouts/plain.hpp"

#if TB_GPU
#include <tilebook/gpu.hpp>
#endif

namespace tilebook {

constexpr int kReferenceTile = 64;  // rows and columns of the result for one block or grid point

#if TB_GPU

// For a block of 16 x 16 threads and 33,280 bytes of shared memory. Writes A times B transposed, M x N.
template <class A, class B>
TB_FN void reference_product(const A& a, const B& b, float* out, int m, int n, int k) {
  constexpr int kDepth = 32;
  using Tile = double[kDepth][kReferenceTile + 1];
  Tile* const tiles = reinterpret_cast<Tile*>(shared_memory());
  const i64 row0 = i64{blockIdx.x} * kReferenceTile;
  const i64 column0 = i64{blockIdx.y} * kReferenceTile;
  double sums[4][4] = {};
  for (int k0 = 0; k0 < k; k0 += kDepth) {
    for (int i = threadIdx.y * 16 + threadIdx.x; i < kDepth * kReferenceTile; i += 256) {
      const int r = i / kDepth;
      const int d = i % kDepth;
      tiles[0][d][r] = row0 + r < m ? a[(row0 + r) * k + k0 + d] : 0;
      tiles[1][d][r] = column0 + r < n ? b[(column0 + r) * k + k0 + d] : 0;
    }
    __syncthreads();
    for (int d = 0; d < kDepth; ++d) {
      for (int i = 0; i < 4; ++i) {
        for (int j = 0; j < 4; ++j)
          sums[i][j] += tiles[0][d][16 * i + threadIdx.y] * tiles[1][d][16 * j + threadIdx.x];
      }
    }
    __syncthreads();
  }
  for (int i = 0; i < 4; ++i) {
    for (int j = 0; j < 4; ++j) {
      const i64 row = row0 + 16 * i + threadIdx.y;
      const i64 column = column0 + 16 * j + threadIdx.x;
      if (row < m && column < n) out[row * n + column] = static_cast<float>(sums[i][j]);
    }
  }
}

#define TB_REFERENCE_PRODUCT(...) ::tilebook::reference_product(__VA_ARGS__)

#else

template <class A, class B>
void reference_product(Block block, const A& a, const B& b, float* out, int m, int n, int k) {
  constexpr int kDepth = 32;
  const i64 row0 = i64{block.x} * kReferenceTile;
  const i64 column0 = i64{block.y} * kReferenceTile;
  const int rows = static_cast<int>(smaller<i64>(kReferenceTile, m - row0));
  const int columns = static_cast<int>(smaller<i64>(kReferenceTile, n - column0));
  double sums[kReferenceTile][kReferenceTile] = {};
  double weights[kDepth][kReferenceTile] = {};
  double activations[kDepth];
  for (int k0 = 0; k0 < k; k0 += kDepth) {
    for (int j = 0; j < columns; ++j) {
      for (int d = 0; d < kDepth; ++d) weights[d][j] = b[(column0 + j) * k + k0 + d];
    }
    for (int i = 0; i < rows; ++i) {
      for (int d = 0; d < kDepth; ++d) activations[d] = a[(row0 + i) * k + k0 + d];
      for (int d = 0; d < kDepth; ++d) {
        for (int j = 0; j < kReferenceTile; ++j) sums[i][j] += activations[d] * weights[d][j];
      }
    }
  }
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) out[(row0 + i) * n + column0 + j] = static_cast<float>(sums[i][j]);
  }
}

#define TB_REFERENCE_PRODUCT(...) ::tilebook::reference_product(tb_block, __VA_ARGS__)

#endif

}  // namespace tilebook

// An ordinary templated CUDA kernel. Nothing in it is specific to Tilebook.
#include <cuda_fp16.h>
#include <mma.h>

#include <cstdint>

namespace wmma = nvcuda::wmma;

// Copies a tile of a row-major matrix to shared memory, with zeros beyond its edges.
template <int Rows, int Columns, int Stride>
__device__ void load_tile(half* tile, const half* matrix, int row0, int rows, int column0, int columns) {
  for (int i = threadIdx.x * 8; i < Rows * Columns; i += blockDim.x * 8) {
    const int row = i / Columns, column = i % Columns;
    uint4 eight{};
    if (row0 + row < rows && column0 + column < columns) {
      eight = *reinterpret_cast<const uint4*>(matrix + std::int64_t{row0 + row} * columns + column0 + column);
    }
    *reinterpret_cast<uint4*>(tile + row * Stride + column) = eight;
  }
}

template <int BlockM, int BlockN, int BlockK, int WarpsM, int WarpsN, bool Pad>
__global__ void __launch_bounds__(32 * WarpsM * WarpsN)
    hgemm(const half* a, const half* b, half* c, int m, int n, int k) {
  constexpr int kStride = BlockK + (Pad ? 8 : 0);  // padding spreads the rows over the banks
  constexpr int kTilesM = BlockM / WarpsM / 16, kTilesN = BlockN / WarpsN / 16;
  extern __shared__ __align__(32) half shared[];
  half* tile_a = shared;
  half* tile_b = shared + BlockM * kStride;
  const int warp = threadIdx.x / 32;
  const int block_row = blockIdx.x * BlockM, block_column = blockIdx.y * BlockN;
  const int warp_row = warp / WarpsN * kTilesM * 16, warp_column = warp % WarpsN * kTilesN * 16;

  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums[kTilesM][kTilesN];
  for (auto& row : sums) {
    for (auto& sum : row) wmma::fill_fragment(sum, 0.0f);
  }
  for (int k0 = 0; k0 < k; k0 += BlockK) {
    load_tile<BlockM, BlockK, kStride>(tile_a, a, block_row, m, k0, k);
    load_tile<BlockN, BlockK, kStride>(tile_b, b, block_column, n, k0, k);
    __syncthreads();
    for (int step = 0; step < BlockK; step += 16) {
      wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
      wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> right;
#pragma unroll
      for (int i = 0; i < kTilesM; ++i) {
        wmma::load_matrix_sync(left, tile_a + (warp_row + 16 * i) * kStride + step, kStride);
#pragma unroll
        for (int j = 0; j < kTilesN; ++j) {
          wmma::load_matrix_sync(right, tile_b + (warp_column + 16 * j) * kStride + step, kStride);
          wmma::mma_sync(sums[i][j], left, right, sums[i][j]);
        }
      }
    }
    __syncthreads();
  }

  // A fragment's layout is opaque, so each goes through shared memory to be rounded and clipped.
  float* staged = reinterpret_cast<float*>(shared) + warp * 256;
#pragma unroll
  for (int tile = 0; tile < kTilesM * kTilesN; ++tile) {
    wmma::store_matrix_sync(staged, sums[tile / kTilesN][tile % kTilesN], 16, wmma::mem_row_major);
    __syncwarp();
    for (int i = threadIdx.x % 32; i < 256; i += 32) {
      const int row = block_row + warp_row + tile / kTilesN * 16 + i / 16;
      const int column = block_column + warp_column + tile % kTilesN * 16 + i % 16;
      if (row < m && column < n) c[std::int64_t{row} * n + column] = __float2half(staged[i]);
    }
    __syncwarp();
  }
}

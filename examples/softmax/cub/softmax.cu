#include <cstdint>
#include <cub/block/block_reduce.cuh>
#include <limits>

constexpr auto kAlgorithm =
    REDUCTION == "raking" ? cub::BLOCK_REDUCE_RAKING : cub::BLOCK_REDUCE_WARP_REDUCTIONS;
constexpr float kLowest = std::numeric_limits<float>::lowest();

template <int Threads>
__global__ void __launch_bounds__(Threads) softmax(float* x, int columns, float scale) {
  using Reduce = cub::BlockReduce<float, Threads, kAlgorithm>;
  __shared__ typename Reduce::TempStorage storage;
  __shared__ float top, total;
  float* row = x + std::int64_t{blockIdx.x} * columns;

  float own = kLowest;
  for (int i = threadIdx.x; i < columns; i += Threads) own = fmaxf(own, row[i]);
  own = Reduce(storage).Reduce(own, [](float a, float b) { return fmaxf(a, b); });
  if (threadIdx.x == 0) top = own;
  __syncthreads();

  own = 0;
  for (int i = threadIdx.x; i < columns; i += Threads) own += expf(scale * (row[i] - top));
  own = Reduce(storage).Sum(own);
  if (threadIdx.x == 0) total = own;
  __syncthreads();

  for (int i = threadIdx.x; i < columns; i += Threads) row[i] = expf(scale * (row[i] - top)) / total;
}

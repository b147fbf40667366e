// The gate over cuBLASLt's result, each row of which holds X and then Y. A thread takes 8 outputs.
#include <cuda_fp16.h>

#include "../../../ops/nvfp4_dual_gemm/problem.hpp"

using namespace tilebook;

struct alignas(16) Halves {
  __half values[8];
};

extern "C" __global__ void gate(const Halves* sums, Halves* c, int n) {
  const int column = blockIdx.y * blockDim.x + threadIdx.x;
  if (column >= n / 8) return;
  const Halves x = sums[i64{blockIdx.x} * (n / 4) + column];
  const Halves y = sums[i64{blockIdx.x} * (n / 4) + n / 8 + column];
  Halves out;
  TB_UNROLL
  for (int i = 0; i < 8; ++i)
    out.values[i] = __ushort_as_half(gated(__half2float(x.values[i]), __half2float(y.values[i]), 1));
  c[i64{blockIdx.x} * (n / 8) + column] = out;
}

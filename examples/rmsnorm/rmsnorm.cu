// A fused RMSNorm: residual += x, and then y = residual / rms(residual) * weight. Each block takes a row.
// T is a trait. THREADS, VECTOR and KEEP are axes: a thread holds its first KEEP vectors in registers.

struct alignas(sizeof(T) * VECTOR) Vector {
  T at[VECTOR];
};

__device__ float sum_over_block(float value) {
  __shared__ float of_warp[THREADS / 32];
  for (int flip = 16; flip > 0; flip /= 2) value += __shfl_xor_sync(~0U, value, flip);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = 0;
  for (const float each : of_warp) value += each;
  return value;
}

__global__ void __launch_bounds__(THREADS)
    rmsnorm(const T* x, int x_stride, T* residual, const T* weight, T* y, int columns, float eps) {
  const long long row = blockIdx.x;
  const auto* inputs = reinterpret_cast<const Vector*>(x + row * x_stride);
  auto* sums = reinterpret_cast<Vector*>(residual + row * columns);
  auto* results = reinterpret_cast<Vector*>(y + row * columns);
  const int vectors = columns / VECTOR;

  // Add the residual, and sum the squares.
  float squares = 0;
  const auto add = [&](int i) {
    const Vector input = inputs[i];
    Vector sum = sums[i];
    for (int j = 0; j < VECTOR; ++j) {
      sum.at[j] = T(float(sum.at[j]) + float(input.at[j]));
      squares += float(sum.at[j]) * float(sum.at[j]);
    }
    return sums[i] = sum;
  };
  Vector kept[KEEP];
#pragma unroll
  for (int k = 0; k < KEEP; ++k) {
    if (const int i = k * THREADS + threadIdx.x; i < vectors) kept[k] = add(i);
  }
  for (int i = KEEP * THREADS + threadIdx.x; i < vectors; i += THREADS) add(i);
  const float scale = rsqrtf(sum_over_block(squares) / columns + eps);

  // Normalize.
  const auto normalize = [&](int i, Vector sum) {
    const Vector weights = reinterpret_cast<const Vector*>(weight)[i];
    for (int j = 0; j < VECTOR; ++j) sum.at[j] = T(float(sum.at[j]) * scale * float(weights.at[j]));
    results[i] = sum;
  };
#pragma unroll
  for (int k = 0; k < KEEP; ++k) {
    if (const int i = k * THREADS + threadIdx.x; i < vectors) normalize(i, kept[k]);
  }
  for (int i = KEEP * THREADS + threadIdx.x; i < vectors; i += THREADS) normalize(i, sums[i]);
}

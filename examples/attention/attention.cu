// Attention with an online softmax, on ordinary cores. The tensors are [heads, length, HEAD_SIZE].
// T, HEAD_SIZE and CAUSAL are traits. The axes: a block takes QUERIES rows of one head, with LANES threads
// for each, and goes through the keys and values in tiles of KEYS rows.

constexpr int kThreads = QUERIES * LANES;
constexpr int kPart = HEAD_SIZE / LANES;  // the columns of one thread

// A thread has runs of four columns, so that a query's threads read neighbouring vectors of shared memory.
__device__ int column_of(int i) { return (i / 4 * LANES + threadIdx.x % LANES) * 4 + i % 4; }

__global__ void __launch_bounds__(kThreads)
    attention(const T* q, const T* k, const T* v, T* out, int length, float scale) {
  __shared__ __align__(16) float keys[KEYS][HEAD_SIZE];
  __shared__ __align__(16) float values[KEYS][HEAD_SIZE];
  const long long head = static_cast<long long>(blockIdx.y) * length * HEAD_SIZE;
  const int first_row = (gridDim.x - 1 - blockIdx.x) * QUERIES;  // under a mask the last rows take longest
  const int row = first_row + threadIdx.x / LANES;
  const long long place = head + static_cast<long long>(min(row, length - 1)) * HEAD_SIZE;

  float query[kPart];
  float sum[kPart] = {};
  float largest = -1e30F;
  float total = 0;
#pragma unroll
  for (int i = 0; i < kPart; ++i) query[i] = float(q[place + column_of(i)]) * scale;

  const int end = CAUSAL ? min(first_row + QUERIES, length) : length;
  for (int start = 0; start < end; start += KEYS) {
    // Load a tile.
    __syncthreads();
    for (int i = threadIdx.x; i < KEYS * HEAD_SIZE; i += kThreads) {
      const bool inside = start + i / HEAD_SIZE < length;
      const long long from = head + static_cast<long long>(start) * HEAD_SIZE + i;
      keys[i / HEAD_SIZE][i % HEAD_SIZE] = inside ? float(k[from]) : 0;
      values[i / HEAD_SIZE][i % HEAD_SIZE] = inside ? float(v[from]) : 0;
    }
    __syncthreads();

    // Score its keys.
    float scores[KEYS];
    const float before = largest;
#pragma unroll
    for (int j = 0; j < KEYS; ++j) {
      float score = 0;
#pragma unroll
      for (int i = 0; i < kPart; ++i) score += query[i] * keys[j][column_of(i)];
      for (int flip = LANES / 2; flip > 0; flip /= 2) score += __shfl_xor_sync(~0U, score, flip);
      const bool hidden = start + j >= length || (CAUSAL && start + j > row);
      scores[j] = hidden ? -1e30F : score;
      largest = fmaxf(largest, scores[j]);
    }

    // Bring the sums to the new largest score, and add the tile's values.
    const float shrink = __expf(before - largest);
    total *= shrink;
#pragma unroll
    for (int i = 0; i < kPart; ++i) sum[i] *= shrink;
#pragma unroll
    for (int j = 0; j < KEYS; ++j) {
      const float weight = __expf(scores[j] - largest);
      total += weight;
#pragma unroll
      for (int i = 0; i < kPart; ++i) sum[i] += weight * values[j][column_of(i)];
    }
  }

  if (row >= length) return;
#pragma unroll
  for (int i = 0; i < kPart; ++i) out[place + column_of(i)] = T(sum[i] / total);
}

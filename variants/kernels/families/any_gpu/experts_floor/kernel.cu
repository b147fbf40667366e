// The floor of a layer of experts: a kernel that only reads. A thread has LOADS reads of 16 bytes in flight.
//
// The packer has counted the experts that are hit. One token's experts are read without waiting for that
// count, so that the floor of a single token pays for no routing.
#include <tilebook/gpu.hpp>

using namespace tilebook;

// Sizes are in units of 16 bytes.
extern "C" __global__ void read_hits(const uint4* data, const int* hits, i64 token_size, i64 expert_size,
                                     int top_k, u32* sink) {
  const i64 first = i64{blockIdx.x} * blockDim.x * LOADS + threadIdx.x;
  i64 count = token_size + top_k * expert_size;
  if (first + (LOADS - 1) * blockDim.x >= count) count = token_size + larger(*hits, top_k) * expert_size;
  uint4 values[LOADS] = {};
  TB_UNROLL
  for (int i = 0; i < LOADS; ++i) {
    if (first + i * blockDim.x < count) values[i] = data[first + i * blockDim.x];
  }
  u32 seen = 0;
  TB_UNROLL
  for (const uint4& value : values) seen ^= value.x ^ value.y ^ value.z ^ value.w;
  if (seen == 0x7F4A7C15) *sink = seen;  // hardly ever, but the reads cannot be left out
}

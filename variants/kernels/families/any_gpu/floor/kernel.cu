// The floor: a kernel that only reads. A thread has LOADS reads of 16 bytes in flight.
#include <tilebook/gpu.hpp>

#ifdef __HIP__
TB_FN uint4 load(const uint4* address) { return *address; }
#else
#include <tilebook/ptx/memory.hpp>
TB_FN uint4 load(const uint4* address) {
  return tilebook::ptx::ld_stream_v4(address, tilebook::ptx::kEvictNormal);
}
#endif

using namespace tilebook;

extern "C" __global__ void read_only(const uint4* data, i64 count, u32* sink) {
  const i64 first = i64{blockIdx.x} * blockDim.x * LOADS + threadIdx.x;
  uint4 values[LOADS] = {};
  TB_UNROLL
  for (int i = 0; i < LOADS; ++i) {
    if (first + i * blockDim.x < count) values[i] = load(data + first + i * blockDim.x);
  }
  u32 seen = 0;
  TB_UNROLL
  for (const uint4& value : values) seen ^= value.x ^ value.y ^ value.z ^ value.w;
  if (seen == 0x7F4A7C15) *sink = seen;  // hardly ever, but the reads cannot be left out
}

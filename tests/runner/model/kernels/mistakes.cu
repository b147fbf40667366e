// Small kernels with one mistake each when `wrong` is 1. The test finds a mistake's line by the word in its
// comment.
#include <tilebook/ptx/memory.hpp>
#include <tilebook/ptx/mma.hpp>
#include <tilebook/ptx/sync.hpp>
#include <tilebook/ptx/tma.hpp>
#include <tilebook/ptx/wgmma.hpp>

using namespace tilebook;
using namespace tilebook::ptx;

// Each is launched with 128 threads a block, 4096 bytes of shared memory and 1024 words of `data`.
#define KERNEL(name) extern "C" __global__ void name(u32* data, int wrong)

TB_FN u32* words() { return reinterpret_cast<u32*>(shared_memory()); }
TB_FN u32 start() { return shared_address(shared_memory()); }
TB_FN u32 barrier() { return start() + 4088; }

TB_FN void make_barrier() {
  if (threadIdx.x == 0) mbarrier_init(barrier(), 1);
  cluster_arrive();
  cluster_wait();
}

KERNEL(global_read) {
  if (threadIdx.x == 70) words()[0] = data[1023 + wrong];  // global_read
}

KERNEL(global_struct_write) {
  uint4* const fours = reinterpret_cast<uint4*>(data);
  if (threadIdx.x == 0) fours[-wrong] = fours[7];  // global_struct_write
}

KERNEL(shared_write) {
  if (threadIdx.x == 0) words()[1023 + wrong] = data[0];  // shared_write
}

KERNEL(misaligned_vector) {
  if (threadIdx.x == 0)
    *reinterpret_cast<uint4*>(words()) = *reinterpret_cast<uint4*>(data + 2 * wrong);  // misaligned_vector
}

KERNEL(misaligned_copy) {
  const uint4 four = *reinterpret_cast<uint4*>(data + wrong);  // misaligned_copy
  words()[threadIdx.x] = four.x + four.w;
}

KERNEL(split_barrier) {
  if (threadIdx.x >= 64) return bar_sync(1 + wrong, 128);
  bar_sync(1, 128);  // split_barrier
  data[threadIdx.x] = 0;
}

KERNEL(partial_mma) {
  float sums[4] = {};
  if (wrong != 0 && threadIdx.x == 33) return;
  mma_m16n8k16_bf16(sums, {0, 0, 0, 0}, 0, 0);  // partial_mma
}

KERNEL(early_cp_async_read) {
  cp_async_16(start() + 16 * threadIdx.x, data, 16);
  cp_async_commit();
  cp_async_16(start() + 2048 + 16 * threadIdx.x, data, 16);
  cp_async_commit();
  cp_async_wait<1>();
  data[512 + threadIdx.x] = words()[512 * wrong + 4 * threadIdx.x];  // early_cp_async_read
}

TB_FN void start_wgmma(float (&sums)[4]) {
  wgmma_fence();
  wgmma_bf16(sums, {0, 0, 0, 0}, start() >> 4 | 8 << 16);  // no_proxy_fence
  wgmma_commit();
}

KERNEL(no_proxy_fence) {
  float sums[4] = {};
  words()[threadIdx.x] = 0;
  if (wrong == 0) fence_proxy_async();
  __syncthreads();
  start_wgmma(sums);
  wgmma_wait<0>();
}

KERNEL(early_stage_reuse) {
  float sums[4] = {};
  start_wgmma(sums);
  if (wrong == 0) wgmma_wait<0>();
  __syncthreads();
  words()[threadIdx.x] = 0;  // early_stage_reuse
  wgmma_wait<0>();
}

KERNEL(copy_outlives_block) {
  make_barrier();
  if (threadIdx.x != 0) return;
  mbarrier_arrive_expect_tx(barrier(), 64);
  bulk_load(start(), data, 64, barrier(), kEvictNormal);  // copy_outlives_block
  while (wrong == 0 && !mbarrier_try_wait(barrier(), 0)) {
  }
}

KERNEL(barrier_written_over) {
  make_barrier();
  if (threadIdx.x != 0) return;
  words()[1021 + wrong] = 0;
  mbarrier_arrive(barrier());  // barrier_written_over
}

KERNEL(unknown_policy) {
  words()[threadIdx.x] = ld_stream(data, wrong != 0 ? 0 : kEvictLast);  // unknown_policy
}

KERNEL(endless_poll) {
  volatile u32* const flag = data;
  if (threadIdx.x == 127 && wrong == 0) *flag = 1;
  while (threadIdx.x == 0 && *flag == 0) {  // endless_poll
  }
}

KERNEL(huge_local_array) {
  volatile u8* const bytes = static_cast<u8*>(__builtin_alloca(wrong != 0 ? 240 << 10 : 1024));
  bytes[0] = 1;
  data[threadIdx.x] = bytes[0];  // huge_local_array
}

// The kernels below have no line to report.

KERNEL(fill) {
  launch_dependents();
  data[threadIdx.x] = 5;
}

KERNEL(follow) {
  const u32 untouched = data[1000];
  if (wrong == 0) wait_for_previous_step();
  const u32 filled = data[threadIdx.x];
  data[512 + threadIdx.x] = filled + untouched;
}

// Reverses the block's values, through a static array and a dynamic one.
KERNEL(reverse) {
  __shared__ u32 first[128];
  extern __shared__ u32 second[];
  first[threadIdx.x] = blockIdx.x * 128 + threadIdx.x;
  if (wrong == 0) __syncthreads();
  second[threadIdx.x] = first[127 - threadIdx.x];
  data[blockIdx.x * 128 + threadIdx.x] = words()[threadIdx.x];
}

// Notes the order in which the warps come.
KERNEL(take_turns) {
  if (threadIdx.x % 32 == 0) data[1 + atomicAdd(data, 1)] = blockIdx.x * 4 + threadIdx.x / 32;
}

KERNEL(grid_barrier) {
  atomicAdd(data, 1);
  while (atomicAdd(data, 0) < gridDim.x) {
  }
}

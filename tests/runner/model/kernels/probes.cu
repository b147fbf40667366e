// Small kernels that show what single instructions do, for both the model and a real sm_90a GPU.
#include <tilebook/ptx/math.hpp>
#include <tilebook/ptx/memory.hpp>
#include <tilebook/ptx/mma.hpp>
#include <tilebook/ptx/sync.hpp>
#include <tilebook/ptx/tma.hpp>
#include <tilebook/ptx/wgmma.hpp>

using namespace tilebook;
using namespace tilebook::ptx;

// Every kernel has this much shared memory for data, and then its barrier.
constexpr int kData = 8192;

TB_FN u32 barrier() { return shared_address(shared_memory() + kData); }

// No probe may hang a GPU, so a wait gives up after some milliseconds.
TB_FN bool ends(u32 parity) {
#ifndef TILEBOOK_MODEL
  for (const long long start = clock64(); clock64() - start < 20000000;) {
    if (mbarrier_try_wait(barrier(), parity)) return true;
  }
#endif
  return mbarrier_try_wait(barrier(), parity);
}

TB_FN void cluster_sync() {
  cluster_arrive();
  cluster_wait();
}

// Fills shared memory from `image`, or else with 0xEE.
TB_FN void prepare(u32 arrivals, const u8* image = nullptr) {
  for (int i = threadIdx.x; i < kData; i += blockDim.x)
    shared_memory()[i] = image != nullptr ? image[i] : 0xEE;
  if (threadIdx.x == 0) mbarrier_init(barrier(), arrivals);
  fence_mbarrier_init();
  fence_proxy_async();
  cluster_sync();
}

// Writes shared memory out once the first phase has ended, and nothing if it does not.
TB_FN void dump(u8* out) {
  if (ends(0)) {
    for (int i = threadIdx.x; i < kData; i += blockDim.x) out[blockIdx.x * kData + i] = shared_memory()[i];
  }
  cluster_sync();
}

extern "C" __global__ void tensor_copy(const __grid_constant__ TensorMap map, int x, int y, int z, int offset,
                                       int bytes, u8* out) {
  prepare(1);
  if (threadIdx.x == 0) {
    prefetch_tensor_map(&map);
    mbarrier_arrive_expect_tx(barrier(), bytes);
    tensor_load_3d(shared_address(shared_memory() + offset), &map, x, y, z, barrier(), kEvictFirst);
  }
  dump(out);
}

// Block 1 sends a box of 1024 bytes to offset 0, and 256 plain bytes to offset 2048.
extern "C" __global__ void multicast(const __grid_constant__ TensorMap map, const u8* in, int mask, u8* out) {
  prepare(1);
  if (threadIdx.x == 0) {
    mbarrier_arrive_expect_tx(barrier(), (mask >> cluster_rank() & 1) * (1024 + 256));
    if (cluster_rank() == 1) {
      const u32 start = shared_address(shared_memory());
      tensor_load_3d_multicast(start, &map, 0, 0, 0, barrier(), mask, kEvictNormal);
      bulk_load_multicast(start + 2048, in, 256, barrier(), mask, kEvictLast);
    }
  }
  dump(out);
}

// One thread takes a barrier of two arrivals through three phases. Each answer is whether a phase has ended.
extern "C" __global__ void phases(const u8* in, u32* out) {
  prepare(2);
  const u32 start = shared_address(shared_memory());
  *out++ = ends(1);
  *out++ = ends(0);
  mbarrier_arrive(barrier());
  *out++ = ends(0);
  mbarrier_arrive(barrier());
  *out++ = ends(0);
  *out++ = ends(1);

  mbarrier_arrive_expect_tx(barrier(), 48);
  mbarrier_arrive_expect_tx(barrier(), 16);
  *out++ = ends(1);
  bulk_load(start, in, 32, barrier(), kEvictNormal);
  *out++ = ends(1);
  bulk_load(start + 32, in, 32, barrier(), kEvictNormal);
  *out++ = ends(1);

  bulk_load(start + 64, in, 48, barrier(), kEvictNormal);  // lands before it is expected
  mbarrier_arrive(barrier());
  *out++ = ends(0);
  mbarrier_arrive_expect_tx(barrier(), 48);
  *out++ = ends(0);
}

// Each block's threads store into the next block, and one of them arrives there too.
extern "C" __global__ void remote_stores(u8* out) {
  prepare(2);
  const u32 next = (cluster_rank() + 1) % gridDim.x;
  const float first = 1000 * cluster_rank() + 4 * threadIdx.x;
  st_async_v4(mapa(shared_address(shared_memory() + 16 * threadIdx.x), next),
              make_float4(first, first + 1, first + 2, first + 3), mapa(barrier(), next));
  if (threadIdx.x == 0) mbarrier_arrive_expect_tx(barrier(), 16 * blockDim.x);
  if (threadIdx.x == 1) mbarrier_arrive_cluster(mapa(barrier(), next));
  dump(out);
}

extern "C" __global__ void addresses(u32* out) {
  out += 3 * (blockIdx.y * gridDim.x + blockIdx.x);
  out[0] = cluster_rank();
  out[1] = shared_address(shared_memory());
  out[2] = mapa(shared_address(shared_memory() + 16), 3);
}

extern "C" __global__ void alignment_beside_statics(u32* out) {
  __shared__ volatile u32 small[3];
  small[threadIdx.x] = shared_address(shared_memory());
  out[0] = small[0] % 1024;
}

// d (64 x 16) = a (64 x 16) times the matrix that the descriptor picks from `image`.
extern "C" __global__ void warpgroup_product(const u32* a, const u8* image, u64 descriptor, float* d) {
  prepare(1, image);
  const int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  const int pair = threadIdx.x % 4;
  u32 fragment[4] = {a[row * 8 + pair], a[(row + 8) * 8 + pair], a[row * 8 + pair + 4],
                     a[(row + 8) * 8 + pair + 4]};
  float sums[8] = {};
  for (float& sum : sums) pin(sum);
  for (u32& word : fragment) pin(word);
  wgmma_fence();
  wgmma_bf16(sums, fragment, descriptor + ((shared_address(shared_memory()) & 0x3FFFF) >> 4));
  wgmma_commit();
  wgmma_wait<0>();
  for (float& sum : sums) pin(sum);
  for (int i = 0; i < 8; ++i) d[(row + i / 2 % 2 * 8) * 16 + i / 4 * 8 + 2 * pair + i % 2] = sums[i];
}

// d (64 x 16) = a (64 x 32, unsigned bytes) times signed ones in `image`: 16 rows, in unswizzled groups of 8.
extern "C" __global__ void warpgroup_bytes(const u32* a, const u8* image, int* d) {
  prepare(1, image);
  const int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  const int quad = threadIdx.x % 4;
  u32 fragment[4] = {a[row * 8 + quad], a[(row + 8) * 8 + quad], a[row * 8 + quad + 4],
                     a[(row + 8) * 8 + quad + 4]};
  int sums[8] = {};
  for (int& sum : sums) pin(sum);
  for (u32& word : fragment) pin(word);
  wgmma_fence();
  wgmma_u8_s8(sums, fragment,
              u64{256 / 16} << 32 | 128 / 16 << 16 | (shared_address(shared_memory()) & 0x3FFFF) >> 4);
  wgmma_commit();
  wgmma_wait<0>();
  for (int& sum : sums) pin(sum);
  for (int i = 0; i < 8; ++i) d[(row + i / 2 % 2 * 8) * 16 + i / 4 * 8 + 2 * quad + i % 2] = sums[i];
}

// d (16 x 8) = 1 + a (16 x 16) times b (8 x 16), where cp.async fills the last row of a with zeros.
extern "C" __global__ void warp_product(const u8* a, const u32* b, float* d) {
  const int lane = threadIdx.x;
  const u32 start = shared_address(shared_memory());
  cp_async_16(start + 16 * lane, a + 16 * lane, lane < 30 ? 16 : 0);
  cp_async_commit();
  cp_async_wait<0>();
  __syncwarp();
  u32 fragment[4];
  ldmatrix_x4(fragment, start + lane % 16 * 32 + lane / 16 * 16);
  float sums[4] = {1, 1, 1, 1};
  const u32* column = b + lane / 4 * 8 + lane % 4;
  mma_m16n8k16_bf16(sums, fragment, ld_stream(column, kEvictFirst), ld_stream(column + 4, kEvictFirst));
  for (int i = 0; i < 4; ++i) d[(lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] = sums[i];
}

// A thread for each case: an operation's number and three operands.
extern "C" __global__ void arithmetic(const uint4* cases, u32* out) {
  const uint4 in = ld_cg_v4(cases + threadIdx.x);
  const float x = bit_cast<float>(in.y);
  const float y = bit_cast<float>(in.z);
  const u32 results[] = {prmt(in.y, in.z, in.w),
                         lop3<0xCA>(in.y, in.z, in.w),
                         fma_bf16x2(in.y, in.z, in.w),
                         mul_bf16x2(in.y, in.z),
                         max_bf16x2(in.y, in.z),
                         min_bf16x2(in.y, in.z),
                         max_xorsign_abs_bf16x2(in.y, in.z),
                         min_xorsign_abs_bf16x2(in.y, in.z),
                         cvt_bf16x2(x, y),
                         cvt_f16x2(x, y),
                         bit_cast<u32>(ex2_approx(x)),
                         bit_cast<u32>(rcp_approx(x))};
  out[threadIdx.x] = results[in.x];
}

extern "C" __global__ void across_lanes(u32* out) {
  const u32 lane = threadIdx.x;
  out += 7 * lane;
  out[0] = __shfl_xor_sync(~0U, lane, 5);
  out[1] = __shfl_sync(~0U, lane, 3, 8);
  out[2] = __shfl_down_sync(~0U, lane, 3, 16);
  out[3] = __shfl_up_sync(~0U, lane, 3, 16);
  out[4] = __ballot_sync(lane < 8 ? 0xFFU : ~0xFFU, lane % 3 == 0);
  out[5] = __any_sync(~0U, lane == 31) + 2 * __all_sync(~0U, lane != 31);
  out[6] = elect_one();
}

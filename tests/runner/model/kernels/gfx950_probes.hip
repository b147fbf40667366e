// Small kernels that show what single instructions do, for both the model and a real gfx950 GPU.
#include <tilebook/gpu.hpp>

using namespace tilebook;

template <class T, int SIZE>
using Vector = T __attribute__((ext_vector_type(SIZE)));

constexpr int kRaw = 0x20000;
constexpr int kFp4 = 4;

// Each answer is a row of 64 words, one for each lane.
struct Answers {
  u32* row;

  TB_FN void operator<<(u32 value) {
    row[threadIdx.x] = value;
    row += 64;
  }
};

TB_KERNEL(places, u32* out) {
  const u32 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const u32 group = blockIdx.y * gridDim.x + blockIdx.x;
  out[group * blockDim.x * blockDim.y * blockDim.z + thread] =
      __builtin_amdgcn_readfirstlane(thread) << 8 | __lane_id();
}

TB_KERNEL(permutes, u32* out) {
  Answers answers{out};
  const int lane = threadIdx.x;
  const int value = 100 + lane;
  answers << __builtin_amdgcn_ds_bpermute(4 * (lane + 20) + 3, value);
  answers << __builtin_amdgcn_ds_permute(4 * (lane / 2), value);
  answers << __builtin_amdgcn_ds_swizzle(value, 0x1C1F);
  answers << __builtin_amdgcn_ds_swizzle(value, 0x801B);
  answers << __builtin_amdgcn_ds_swizzle(value, 0xC020);
  answers << __builtin_amdgcn_readlane(value, 41);
  answers << __shfl_xor(value, 32);
  const auto rows = __builtin_amdgcn_permlane16_swap(value, value + 100, false, false);
  const auto halves = __builtin_amdgcn_permlane32_swap(value, value + 100, false, false);
  answers << rows[0];
  answers << rows[1];
  answers << halves[0];
  answers << halves[1];
}

TB_KERNEL(dpp, u32* out) {
  Answers answers{out};
  const int value = 100 + threadIdx.x;
  answers << __builtin_amdgcn_update_dpp(7, value, 0xB1, 15, 15, false);
  answers << __builtin_amdgcn_update_dpp(7, value, 0x4E, 15, 15, false);
  answers << __builtin_amdgcn_update_dpp(7, value, 0x103, 15, 15, false);
  answers << __builtin_amdgcn_update_dpp(7, value, 0x113, 15, 15, true);
  answers << __builtin_amdgcn_update_dpp(7, value, 0x123, 15, 15, false);
  answers << __builtin_amdgcn_update_dpp(7, value, 0x130, 15, 15, false);
  answers << __builtin_amdgcn_update_dpp(7, value, 0x13C, 15, 15, false);
  answers << __builtin_amdgcn_update_dpp(7, value, 0x140, 15, 0b0001, true);
  answers << __builtin_amdgcn_update_dpp(7, value, 0x142, 0b1010, 15, false);
  answers << __builtin_amdgcn_update_dpp(7, value, 0x143, 0b1100, 15, false);
}

TB_KERNEL(branches, u32* out) {
  Answers answers{out};
  const int lane = threadIdx.x;
  u32 first = 0, neighbour = 0, company = 0;
  if (lane >= 40) {
    first = __builtin_amdgcn_readfirstlane(lane);
  } else {
    neighbour = __builtin_amdgcn_ds_bpermute(4 * (lane + 1), 100 + lane);
  }
  answers << first;
  answers << neighbour;
  answers << __popcll(__ballot(1));
  for (int turn = 0; turn < lane % 4; ++turn) company += __popcll(__ballot(1));
  answers << company;
  answers << __popcll(__ballot(lane % 2));
}

// The descriptor covers 40 bytes of `data`, and each lane is a word further on.
TB_KERNEL(buffers, u32* data, u32* out) {
  Answers answers{out};
  const auto buffer = __builtin_amdgcn_make_buffer_rsrc(data, 0, 40, kRaw);
  const int lane = threadIdx.x;
  const auto four = __builtin_amdgcn_raw_buffer_load_b128(buffer, 4 * lane, 0, 0);
  answers << four[0];
  answers << four[3];
  answers << __builtin_amdgcn_raw_buffer_load_b8(buffer, lane, 0, 2);
  answers << __builtin_amdgcn_raw_buffer_load_b32(buffer, lane < 4 ? 4 * lane : 1 << 30, 8, 0);
  __syncthreads();
  if (lane % 3 == 0) __builtin_amdgcn_raw_buffer_store_b64(Vector<u32, 2>{1, 2}, buffer, 4 * lane, 0, 0);
  __syncthreads();
  __builtin_amdgcn_raw_ptr_buffer_atomic_add_i32(10, buffer, 4 * lane, 0, 0);
}

// Lanes fetch their 16 bytes from the far end, and LDS takes them in the order of the lanes.
TB_KERNEL(load_to_lds, u32* in, u32* out) {
  __shared__ __attribute__((aligned(16))) u32 words[256];
  using Global = __attribute__((address_space(1))) void*;
  using Local = __attribute__((address_space(3))) void*;
  __builtin_amdgcn_global_load_lds((Global)(in + 4 * (63 - threadIdx.x)), (Local)words, 16, 0, 0);
  __builtin_amdgcn_s_waitcnt(0);
  __syncthreads();
  for (int i = threadIdx.x; i < 256; i += 64) out[i] = words[i];
}

// A thread for each case: two values and a scale, which bf16 holds exactly.
TB_KERNEL(fp4, const float* cases, u32* out) {
  const float* in = cases + 3 * threadIdx.x;
  out += 4 * threadIdx.x;
  const Vector<__bf16, 2> pair = {static_cast<__bf16>(in[0]), static_cast<__bf16>(in[1])};
  out[0] = __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(0xAAAAAAAA, in[0], in[1], in[2], 0);
  out[1] = __builtin_amdgcn_cvt_scalef32_pk_fp4_bf16(0xAAAAAAAA, pair, in[2], 2);
  const auto back = __builtin_amdgcn_cvt_scalef32_pk_f32_fp4(out[1], in[2], 2);
  out[2] = __float_as_uint(back[0]);
  out[3] = __float_as_uint(back[1]);
}

// A lane's values and its word of scales, of which A's is byte 1 and B's byte 2.
struct Operand {
  int words[4];
  int scales;

  TB_FN Vector<int, 8> values() const { return {words[0], words[1], words[2], words[3], -1, -1, -1, -1}; }
};

template <int SIDE>
__global__ void product(const Operand* left, const Operand* right, float* registers) {
  constexpr int kCount = SIDE * SIDE / 64;
  const Operand a = left[threadIdx.x], b = right[threadIdx.x];
  Vector<float, kCount> sums;
  for (int i = 0; i < kCount; ++i) sums[i] = registers[64 * i + threadIdx.x];
  if constexpr (SIDE == 16) {
    sums = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(a.values(), b.values(), sums, kFp4, kFp4, 1,
                                                            a.scales, 2, b.scales);
  } else {
    sums = __builtin_amdgcn_mfma_scale_f32_32x32x64_f8f6f4(a.values(), b.values(), sums, kFp4, kFp4, 1,
                                                           a.scales, 2, b.scales);
  }
  for (int i = 0; i < kCount; ++i) registers[64 * i + threadIdx.x] = sums[i];
}

TB_KERNEL(product_without_scales, float* out) {
  const Vector<int, 8> ones = 0x22222222;
  out[threadIdx.x] = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(ones, ones, Vector<float, 4>{}, kFp4,
                                                                      kFp4, 0, 0, 0, 0)[0];
}

TB_KERNEL(atomics, u32* out) {
  __shared__ u32 count;
  if (threadIdx.x == 0) count = 0;
  __syncthreads();
  atomicAdd(&count, 1);
  __syncthreads();
  if (threadIdx.x != 0) return;
  atomicAdd(out, count);
  atomicAdd(reinterpret_cast<float*>(out + 1), 0.5F);
  atomicMax(out + 2, blockIdx.x);
  atomicInc(out + 3, 6);
  if (atomicCAS(out + 4, 0, 9) == 0)
    __hip_atomic_fetch_add(out + 5, 1, __ATOMIC_ACQ_REL, __HIP_MEMORY_SCOPE_SYSTEM);
}

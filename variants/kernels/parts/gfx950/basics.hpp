// Vectors, compile-time loops, a thread's place, and loads that end at a buffer's edge.
//
// The gfx950 parts take one type, `Config`, which holds the shape and the kernel's choices as constants.
#pragma once

#include <tilebook/gpu.hpp>

namespace tilebook::gfx950 {

constexpr u32 kLanes = 64;

template <class T, int kSize>
using Vector = T __attribute__((ext_vector_type(kSize)));
using Words = Vector<u32, 4>;

#define TB_INLINED __attribute__((always_inline))

// Calls `body<0>()` to `body<kCount - 1>()`, for indices that an instruction needs as constants.
template <int kCount, class Body>
TB_FN void repeat(const Body& body) {
  if constexpr (kCount > 0) {
    repeat<kCount - 1>(body);
    body.template operator()<kCount - 1>();
  }
}

TB_FN u32 lane() { return threadIdx.x % kLanes; }

// In a scalar register, and so is all that is derived from it.
template <class Config>
TB_FN u32 wave() {
  const u32 index = __builtin_amdgcn_readfirstlane(threadIdx.x / kLanes);
  __builtin_assume(index < Config::kWaves);
  return index;
}

// The compiler moves no instruction across this, so loads stay ahead of the work that hides them.
TB_FN void keep_order() { __builtin_amdgcn_sched_barrier(0); }

// The cache bits of a buffer load: 1 is sc0 and 2 is nt.
TB_CONSTEXPR int cache_policy(Name name) { return name == "nt" ? 2 : name == "cg" ? 3 : 0; }

// Less than 2 GiB of global memory. What lies beyond it or is not wanted reads as zero, with no branch and no
// traffic. The scalar offset is unused, because chips differ in whether they check it.
class BufferResource {
 public:
  TB_FN BufferResource(const u8* start, u32 bytes)
      : descriptor_(__builtin_amdgcn_make_buffer_rsrc(const_cast<u8*>(start), 0, bytes, kRawBuffer)) {}

  template <int kBytes, int kPolicy = 0>
  TB_FN auto load(u32 offset, bool wanted) const {
    const int at = static_cast<int>(wanted ? offset : kOutside);
    if constexpr (kBytes == 16)
      return Words(__builtin_amdgcn_raw_buffer_load_b128(descriptor_, at, 0, kPolicy));
    if constexpr (kBytes == 4) return u32{__builtin_amdgcn_raw_buffer_load_b32(descriptor_, at, 0, kPolicy)};
    if constexpr (kBytes == 2) return u32{__builtin_amdgcn_raw_buffer_load_b16(descriptor_, at, 0, kPolicy)};
    if constexpr (kBytes == 1) return u32{__builtin_amdgcn_raw_buffer_load_b8(descriptor_, at, 0, kPolicy)};
  }

 private:
  static constexpr int kRawBuffer = 0x00020000;
  static constexpr u32 kOutside = 1U << 31;

  __amdgpu_buffer_rsrc_t descriptor_;
};

}  // namespace tilebook::gfx950

// What threads do together: barriers, fences, votes, shuffles and atomics.
#pragma once

#include <tilebook/hip/language.hpp>

TILEBOOK_BUILTIN void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

TILEBOOK_BUILTIN void __syncwarp(unsigned long long = ~0ULL) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

TILEBOOK_BUILTIN void __threadfence_block() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); }
TILEBOOK_BUILTIN void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
TILEBOOK_BUILTIN void __threadfence_system() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }

TILEBOOK_BUILTIN unsigned __lane_id() {
  const unsigned low = __builtin_amdgcn_mbcnt_lo(~0U, 0);
  return warpSize == 32 ? low : __builtin_amdgcn_mbcnt_hi(~0U, low);
}

TILEBOOK_BUILTIN unsigned long long __ballot(int vote) { return __builtin_amdgcn_ballot_w64(vote != 0); }
TILEBOOK_BUILTIN unsigned long long __activemask() { return __ballot(1); }
TILEBOOK_BUILTIN int __any(int vote) { return __ballot(vote) != 0; }
TILEBOOK_BUILTIN int __all(int vote) { return __ballot(vote == 0) == 0; }
TILEBOOK_BUILTIN unsigned long long __ballot_sync(unsigned long long lanes, int vote) {
  return __ballot(vote) & lanes;
}
TILEBOOK_BUILTIN int __any_sync(unsigned long long lanes, int vote) {
  return __ballot_sync(lanes, vote) != 0;
}
TILEBOOK_BUILTIN int __all_sync(unsigned long long lanes, int vote) {
  return __ballot_sync(lanes, vote == 0) == 0;
}

namespace tilebook::hip {

template <class T>
TILEBOOK_BUILTIN T from_lane(T value, unsigned lane) {
  int words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof value);
  for (int& word : words) word = __builtin_amdgcn_ds_bpermute(static_cast<int>(4 * lane), word);
  __builtin_memcpy(static_cast<void*>(&value), words, sizeof value);
  return value;
}

// An operand takes the type of the memory that it updates.
template <class T>
struct Operand {
  using Type = T;
};

}  // namespace tilebook::hip

// `at` is the lane's place among `width`. A wave runs in step, so the forms with a mask need not read it.
#define TILEBOOK_SHUFFLE(name, source)                                                                  \
  template <class T>                                                                                    \
  TILEBOOK_BUILTIN T name(T value, unsigned by, unsigned width = warpSize) {                            \
    const unsigned lane = __lane_id(), at = lane & (width - 1);                                         \
    return tilebook::hip::from_lane(value, source);                                                     \
  }                                                                                                     \
  template <class T>                                                                                    \
  TILEBOOK_BUILTIN T name##_sync(unsigned long long, T value, unsigned by, unsigned width = warpSize) { \
    return name(value, by, width);                                                                      \
  }
TILEBOOK_SHUFFLE(__shfl, lane - at + by % width)
TILEBOOK_SHUFFLE(__shfl_up, at >= by ? lane - by : lane)
TILEBOOK_SHUFFLE(__shfl_down, at + by < width ? lane + by : lane)
TILEBOOK_SHUFFLE(__shfl_xor, (lane ^ by) < lane - at + width ? lane ^ by : lane)

#define TILEBOOK_ATOMIC(name, builtin)                                                  \
  template <class T>                                                                    \
  TILEBOOK_BUILTIN T name(T* address, typename tilebook::hip::Operand<T>::Type value) { \
    return builtin(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);         \
  }
TILEBOOK_ATOMIC(atomicAdd, __hip_atomic_fetch_add)
TILEBOOK_ATOMIC(unsafeAtomicAdd, __hip_atomic_fetch_add)
TILEBOOK_ATOMIC(atomicExch, __hip_atomic_exchange)
TILEBOOK_ATOMIC(atomicMin, __hip_atomic_fetch_min)
TILEBOOK_ATOMIC(atomicMax, __hip_atomic_fetch_max)
TILEBOOK_ATOMIC(atomicAnd, __hip_atomic_fetch_and)
TILEBOOK_ATOMIC(atomicOr, __hip_atomic_fetch_or)
TILEBOOK_ATOMIC(atomicXor, __hip_atomic_fetch_xor)

template <class T>
TILEBOOK_BUILTIN T atomicSub(T* address, typename tilebook::hip::Operand<T>::Type value) {
  return atomicAdd(address, -value);
}

template <class T>
TILEBOOK_BUILTIN T atomicCAS(T* address, typename tilebook::hip::Operand<T>::Type expected,
                             typename tilebook::hip::Operand<T>::Type value) {
  __hip_atomic_compare_exchange_strong(address, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                       __HIP_MEMORY_SCOPE_AGENT);
  return expected;
}

TILEBOOK_BUILTIN unsigned atomicInc(unsigned* address, unsigned last) {
  return __builtin_amdgcn_atomic_inc32(address, last, __ATOMIC_RELAXED, "agent");
}

TILEBOOK_BUILTIN unsigned atomicDec(unsigned* address, unsigned last) {
  return __builtin_amdgcn_atomic_dec32(address, last, __ATOMIC_RELAXED, "agent");
}

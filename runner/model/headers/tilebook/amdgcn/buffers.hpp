// Loads and stores with a cache policy, and through a buffer descriptor.
#pragma once

#include <tilebook/amdgcn/arithmetic.hpp>
#include <tilebook/amdgcn/atomics.hpp>

// The host's own would need alignments that the chip does not.
#define __builtin_nontemporal_load(...) \
  (static_cast<TB_AMDGCN::Plain<__typeof__(*(__VA_ARGS__))>>(*(__VA_ARGS__)))
#define __builtin_nontemporal_store TB_AMDGCN::store

namespace tilebook::isa::amdgcn {

template <class T>
TB_FN void store(Plain<T> value, T* address) {
  *address = value;
}

TB_FN BufferPlace place_in(Buffer buffer, u32 offset, u32 scalar_offset, u32 policy) {
  return {buffer, offset, scalar_offset, policy};
}

using Words2 = Vector<u32, 2>;
using Words3 = Vector<u32, 3>;
using Words4 = Vector<u32, 4>;

}  // namespace tilebook::isa::amdgcn

using __amdgpu_buffer_rsrc_t = TB_AMDGCN::Buffer;

TB_FN __amdgpu_buffer_rsrc_t __builtin_amdgcn_make_buffer_rsrc(void* base, short stride, long bytes,
                                                               int flags) {
  return TB_AMDGCN::make_buffer(base, static_cast<unsigned short>(stride), bytes, flags);
}

#define TB_AMDGCN_BUFFER_ACCESS(bits, T)                                                                   \
  TB_FN T __builtin_amdgcn_raw_buffer_load_b##bits(__amdgpu_buffer_rsrc_t buffer, int offset,              \
                                                   int scalar_offset, int policy) {                        \
    T value{};                                                                                             \
    TB_AMDGCN::buffer_load(&value, bits / 8, TB_AMDGCN::place_in(buffer, offset, scalar_offset, policy));  \
    return value;                                                                                          \
  }                                                                                                        \
  TB_FN void __builtin_amdgcn_raw_buffer_store_b##bits(T value, __amdgpu_buffer_rsrc_t buffer, int offset, \
                                                       int scalar_offset, int policy) {                    \
    TB_AMDGCN::buffer_store(&value, bits / 8, TB_AMDGCN::place_in(buffer, offset, scalar_offset, policy)); \
  }
TB_AMDGCN_BUFFER_ACCESS(8, unsigned char)
TB_AMDGCN_BUFFER_ACCESS(16, unsigned short)
TB_AMDGCN_BUFFER_ACCESS(32, unsigned)
TB_AMDGCN_BUFFER_ACCESS(64, TB_AMDGCN::Words2)
TB_AMDGCN_BUFFER_ACCESS(96, TB_AMDGCN::Words3)
TB_AMDGCN_BUFFER_ACCESS(128, TB_AMDGCN::Words4)

#define TB_AMDGCN_BUFFER_ADD(name, T)                                                                        \
  TB_FN T __builtin_amdgcn_raw_ptr_buffer_atomic_##name(T value, __amdgpu_buffer_rsrc_t buffer, int offset,  \
                                                        int scalar_offset, int policy) {                     \
    auto* word =                                                                                             \
        static_cast<T*>(TB_AMDGCN::buffer_word(TB_AMDGCN::place_in(buffer, offset, scalar_offset, policy))); \
    return word == nullptr ? 0 : TB_AMDGCN::add(word, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);    \
  }
TB_AMDGCN_BUFFER_ADD(add_i32, int)
TB_AMDGCN_BUFFER_ADD(fadd_f32, float)

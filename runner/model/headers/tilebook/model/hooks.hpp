// Kernels are compiled with a sanitizer's instrumentation but without its run-time library. These functions
// take the library's place, and show every load and store to the engine.
#pragma once

#include <tilebook/model/engine.hpp>

#define TB_UNCHECKED \
  __attribute__((noinline, nomerge, disable_sanitizer_instrumentation, no_sanitize("alignment")))
#define TB_HOOK extern "C" __attribute__((used)) TB_UNCHECKED
#define TB_CHECK(address, bytes, kind) \
  tilebook::isa::access(address, bytes, tilebook::isa::Access::kind, __builtin_return_address(0))

// clang-format off
#define TB_ACCESS_HOOKS(prefix, bytes)                                                           \
  TB_HOOK void prefix##read##bytes(void* address) { TB_CHECK(address, bytes, read); }            \
  TB_HOOK void prefix##write##bytes(void* address) { TB_CHECK(address, bytes, write); }          \
  TB_HOOK void prefix##volatile_read##bytes(void* address) { TB_CHECK(address, bytes, poll); }   \
  TB_HOOK void prefix##volatile_write##bytes(void* address) { TB_CHECK(address, bytes, post); }
TB_ACCESS_HOOKS(__tsan_, 1)
TB_ACCESS_HOOKS(__tsan_, 2)
TB_ACCESS_HOOKS(__tsan_, 4)
TB_ACCESS_HOOKS(__tsan_, 8)
TB_ACCESS_HOOKS(__tsan_, 16)
TB_ACCESS_HOOKS(__tsan_unaligned_, 2)
TB_ACCESS_HOOKS(__tsan_unaligned_, 4)
TB_ACCESS_HOOKS(__tsan_unaligned_, 8)
TB_ACCESS_HOOKS(__tsan_unaligned_, 16)

#define TB_COPY_HOOK(name)                                                      \
  TB_HOOK void* name(void* target, const void* source, __SIZE_TYPE__ bytes) {   \
    TB_CHECK(source, bytes, read);                                              \
    TB_CHECK(target, bytes, write);                                             \
    return __builtin_memmove(target, source, bytes);                            \
  }
TB_COPY_HOOK(__tsan_memcpy)
TB_COPY_HOOK(__tsan_memmove)
// clang-format on

TB_HOOK void* __tsan_memset(void* target, int byte, __SIZE_TYPE__ bytes) {
  TB_CHECK(target, bytes, write);
  return __builtin_memset(target, byte, bytes);
}

TB_HOOK void __tsan_init() {}

TB_HOOK void __ubsan_handle_type_mismatch_v1(void* /*description*/, __UINTPTR_TYPE__ address) {
  tilebook::isa::misaligned(reinterpret_cast<void*>(address), __builtin_return_address(0));
}

TB_HOOK void __ubsan_handle_alignment_assumption(void* /*description*/, __UINTPTR_TYPE__ address,
                                                 __UINTPTR_TYPE__, __UINTPTR_TYPE__) {
  tilebook::isa::misaligned(reinterpret_cast<void*>(address), __builtin_return_address(0));
}

TB_HOOK void* __emutls_get_address(void* variable) {
  return tilebook::isa::static_shared(variable, __builtin_return_address(0));
}

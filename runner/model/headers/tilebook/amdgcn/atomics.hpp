// Fences, and the compiler's three sets of atomics, which its instrumentation does not show to the engine.
#pragma once

#include <tilebook/amdgcn/engine.hpp>
#include <tilebook/model/hooks.hpp>

#define __HIP_MEMORY_SCOPE_SINGLETHREAD 1
#define __HIP_MEMORY_SCOPE_WAVEFRONT 2
#define __HIP_MEMORY_SCOPE_WORKGROUP 3
#define __HIP_MEMORY_SCOPE_AGENT 4
#define __HIP_MEMORY_SCOPE_SYSTEM 5

namespace tilebook::isa::amdgcn {

// LLVM's names, each also with "-one-as": "" is the system.
constexpr Scope named_scope(const char* name) {
  if (name[0] == 'w') return name[1] == 'o' ? Scope::workgroup : Scope::wave;
  return name[0] == 'a' ? Scope::agent : name[0] == 's' ? Scope::thread : Scope::system;
}

// From clang's __MEMORY_SCOPE_SYSTEM, _DEVICE, _WRKGRP, _WVFRNT and _SINGLE, which count the other way.
constexpr int hip_scope(int scope) { return __HIP_MEMORY_SCOPE_SYSTEM - scope; }

template <class T>
using Plain = __remove_cv(T);

template <class T>
TB_UNCHECKED T read_unseen(const T* address) {
  return *address;
}

template <class T>
TB_UNCHECKED void write_unseen(T* address, T value) {
  *address = value;
}

template <class T>
TB_FN bool same_bits(T a, T b) {
  return __builtin_memcmp(&a, &b, sizeof a) == 0;
}

// An update that changes nothing writes nothing, or a loop that spins on it would seem to make progress.
template <class T, class Update>
TB_FN Plain<T> update_in(T* address, int order, int scope, Update update) {
  auto* plain = const_cast<Plain<T>*>(address);
  atomic_read(plain, sizeof(T), order, static_cast<Scope>(scope));
  const Plain<T> before = read_unseen(plain);
  if (const Plain<T> after = update(before); !same_bits(before, after)) {
    atomic_write(plain, sizeof(T), static_cast<Scope>(scope));
    write_unseen(plain, after);
  }
  return before;
}

template <class T>
TB_FN Plain<T> load(T* address, int order, int scope) {
  return update_in(address, order, scope, [](Plain<T> old) { return old; });
}

#define TB_AMDGCN_UPDATE(name, result)                                                             \
  template <class T>                                                                               \
  TB_FN Plain<T> name(T* address, Plain<T> value, int order, int scope) {                          \
    return update_in(address, order, scope, [value](Plain<T> old) -> Plain<T> { return result; }); \
  }
TB_AMDGCN_UPDATE(swap, value)
TB_AMDGCN_UPDATE(add, old + value)
TB_AMDGCN_UPDATE(subtract, old - value)
TB_AMDGCN_UPDATE(keep_bits, (old & value))
TB_AMDGCN_UPDATE(set_bits, old | value)
TB_AMDGCN_UPDATE(flip_bits, old ^ value)
TB_AMDGCN_UPDATE(minimum, smaller(old, value))
TB_AMDGCN_UPDATE(maximum, larger(old, value))
TB_AMDGCN_UPDATE(increment, old >= value ? 0 : old + 1)
TB_AMDGCN_UPDATE(decrement, old == 0 || old > value ? value : old - 1)

template <class T>
TB_FN Plain<T> add_first(T* address, Plain<T> value, int order, int scope) {
  return add(address, value, order, scope) + value;
}

template <class T>
TB_FN Plain<T> subtract_first(T* address, Plain<T> value, int order, int scope) {
  return subtract(address, value, order, scope) - value;
}

template <class T>
TB_FN bool compare_and_swap(T* address, Plain<T>* expected, Plain<T> value, int order, int scope) {
  const auto matches = [wanted = *expected](Plain<T> old) { return same_bits(old, wanted); };
  *expected = update_in(address, order, scope, [&](Plain<T> old) { return matches(old) ? value : old; });
  return matches(*expected);
}

}  // namespace tilebook::isa::amdgcn

// The address spaces that may follow the scope are ignored.
#define __builtin_amdgcn_fence(order, scope, ...) TB_AMDGCN::fence(order, TB_AMDGCN::named_scope(scope))
#define __scoped_atomic_thread_fence(order, scope) \
  TB_AMDGCN::fence(order, TB_AMDGCN::Scope(TB_AMDGCN::hip_scope(scope)))
#define __atomic_thread_fence(order) TB_AMDGCN::fence(order, TB_AMDGCN::Scope::system)

#define __hip_atomic_load TB_AMDGCN::load
#define __hip_atomic_store (void)TB_AMDGCN::swap
#define __hip_atomic_exchange TB_AMDGCN::swap
#define __hip_atomic_fetch_add TB_AMDGCN::add
#define __hip_atomic_fetch_sub TB_AMDGCN::subtract
#define __hip_atomic_fetch_and TB_AMDGCN::keep_bits
#define __hip_atomic_fetch_or TB_AMDGCN::set_bits
#define __hip_atomic_fetch_xor TB_AMDGCN::flip_bits
#define __hip_atomic_fetch_min TB_AMDGCN::minimum
#define __hip_atomic_fetch_max TB_AMDGCN::maximum
#define __hip_atomic_compare_exchange_strong(at, expected, value, order, on_failure, scope) \
  TB_AMDGCN::compare_and_swap(at, expected, value, order, scope)
#define __hip_atomic_compare_exchange_weak __hip_atomic_compare_exchange_strong

#define TB_AMDGCN_SCOPED(name, at, value, order, scope) \
  TB_AMDGCN::name(at, value, order, TB_AMDGCN::hip_scope(scope))
#define __scoped_atomic_load_n(at, order, scope) TB_AMDGCN::load(at, order, TB_AMDGCN::hip_scope(scope))
#define __scoped_atomic_store_n(...) (void)TB_AMDGCN_SCOPED(swap, __VA_ARGS__)
#define __scoped_atomic_exchange_n(...) TB_AMDGCN_SCOPED(swap, __VA_ARGS__)
#define __scoped_atomic_fetch_add(...) TB_AMDGCN_SCOPED(add, __VA_ARGS__)
#define __scoped_atomic_fetch_sub(...) TB_AMDGCN_SCOPED(subtract, __VA_ARGS__)
#define __scoped_atomic_add_fetch(...) TB_AMDGCN_SCOPED(add_first, __VA_ARGS__)
#define __scoped_atomic_sub_fetch(...) TB_AMDGCN_SCOPED(subtract_first, __VA_ARGS__)
#define __scoped_atomic_fetch_and(...) TB_AMDGCN_SCOPED(keep_bits, __VA_ARGS__)
#define __scoped_atomic_fetch_or(...) TB_AMDGCN_SCOPED(set_bits, __VA_ARGS__)
#define __scoped_atomic_fetch_xor(...) TB_AMDGCN_SCOPED(flip_bits, __VA_ARGS__)
#define __scoped_atomic_fetch_min(...) TB_AMDGCN_SCOPED(minimum, __VA_ARGS__)
#define __scoped_atomic_fetch_max(...) TB_AMDGCN_SCOPED(maximum, __VA_ARGS__)
#define __scoped_atomic_compare_exchange_n(at, expected, value, weak, order, on_failure, scope) \
  TB_AMDGCN::compare_and_swap(at, expected, value, order, TB_AMDGCN::hip_scope(scope))

#define __atomic_load_n(...) __scoped_atomic_load_n(__VA_ARGS__, 0)
#define __atomic_store_n(...) __scoped_atomic_store_n(__VA_ARGS__, 0)
#define __atomic_exchange_n(...) __scoped_atomic_exchange_n(__VA_ARGS__, 0)
#define __atomic_fetch_add(...) __scoped_atomic_fetch_add(__VA_ARGS__, 0)
#define __atomic_fetch_sub(...) __scoped_atomic_fetch_sub(__VA_ARGS__, 0)
#define __atomic_add_fetch(...) __scoped_atomic_add_fetch(__VA_ARGS__, 0)
#define __atomic_sub_fetch(...) __scoped_atomic_sub_fetch(__VA_ARGS__, 0)
#define __atomic_fetch_and(...) __scoped_atomic_fetch_and(__VA_ARGS__, 0)
#define __atomic_fetch_or(...) __scoped_atomic_fetch_or(__VA_ARGS__, 0)
#define __atomic_fetch_xor(...) __scoped_atomic_fetch_xor(__VA_ARGS__, 0)
#define __atomic_fetch_min(...) __scoped_atomic_fetch_min(__VA_ARGS__, 0)
#define __atomic_fetch_max(...) __scoped_atomic_fetch_max(__VA_ARGS__, 0)
#define __atomic_compare_exchange_n(...) __scoped_atomic_compare_exchange_n(__VA_ARGS__, 0)

TB_FN unsigned __builtin_amdgcn_atomic_inc32(volatile unsigned* address, unsigned last, unsigned order,
                                             const char* scope) {
  return TB_AMDGCN::increment(address, last, order, static_cast<int>(TB_AMDGCN::named_scope(scope)));
}

TB_FN unsigned __builtin_amdgcn_atomic_dec32(volatile unsigned* address, unsigned last, unsigned order,
                                             const char* scope) {
  return TB_AMDGCN::decrement(address, last, order, static_cast<int>(TB_AMDGCN::named_scope(scope)));
}

TB_FN float __builtin_amdgcn_global_atomic_fadd_f32(float* address, float value) {
  return TB_AMDGCN::add(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

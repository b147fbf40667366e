// Calls a kernel with the arguments of a launch. They are in no device memory, so this code is not
// instrumented.
#pragma once

#include <tilebook/model/hooks.hpp>

namespace tilebook::isa {

template <class T>
TB_UNCHECKED T argument(const void* address) {
  return *static_cast<const T*>(address);
}

template <class T, T... kIndices>
struct Indices {};

template <class... Parameters, int... kIndices>
TB_UNCHECKED void call_with(void (*kernel)(Parameters...), void** args, Indices<int, kIndices...> /*all*/) {
  kernel(argument<Parameters>(args[kIndices])...);
}

template <class... Parameters>
TB_UNCHECKED void call(void (*kernel)(Parameters...), void** args) {
  call_with(kernel, args, __make_integer_seq<Indices, int, sizeof...(Parameters)>());
}

}  // namespace tilebook::isa

#define TB_MODEL_ENTRY(symbol, ...)                                            \
  extern "C" __attribute__((visibility("default"))) void symbol(void** args) { \
    tilebook::isa::call(&__VA_ARGS__, args);                                   \
  }

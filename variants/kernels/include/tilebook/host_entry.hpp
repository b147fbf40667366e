// The functions through which the launch code calls CPU kernels and host steps. The tuner appends one for
// each step. Books hold binaries with these entry points, so their signatures never change.
#pragma once

#include <exception>
#include <tilebook/entry.hpp>

namespace tilebook::entry {

template <class T>
struct Stored {
  using Type = T;
};
template <class T>
struct Stored<const T&> {
  using Type = T;
};

template <class T>
typename Stored<T>::Type argument(const void* address) {
  typename Stored<T>::Type value;
  __builtin_memcpy(static_cast<void*>(&value), address, sizeof value);
  return value;
}

// Calls `function` with the values whose addresses are in `args`.
template <class Function, class... Taken>
void apply(Signature<> /*none left*/, const Function& function, void* const* /*args*/,
           const Taken&... taken) {
  function(taken...);
}

template <class Next, class... Rest, class Function, class... Taken>
void apply(Signature<Next, Rest...> /*left*/, const Function& function, void* const* args,
           const Taken&... taken) {
  entry::apply(Signature<Rest...>{}, function, args + 1, taken..., argument<Next>(*args));
}

// The same, with the first value apart from the others.
template <class First, class... Rest, class Function>
void apply_after(Signature<First, Rest...> /*all*/, const Function& function, const void* first,
                 void* const* args) {
  entry::apply(Signature<Rest...>{}, function, args, argument<First>(first));
}

// Gives false, with a message of under 512 bytes in `error`, if `action` throws.
template <class Action>
bool attempt(const Action& action, char* error) {
  try {
    action();
    return true;
  } catch (const std::exception& failure) {
    __builtin_strncpy(error, failure.what(), 511);
    return false;
  }
}

// The vector extensions that the compiler may have used, which the tuner reads from the binary.
// clang-format off
__attribute__((used)) static const char kNeeds[] = "tilebook needs:"
#ifdef __SSE4_2__
    " sse4.2"
#endif
#ifdef __AVX__
    " avx"
#endif
#ifdef __AVX2__
    " avx2"
#endif
#ifdef __FMA__
    " fma"
#endif
#ifdef __F16C__
    " f16c"
#endif
#ifdef __BMI2__
    " bmi2"
#endif
#ifdef __GFNI__
    " gfni"
#endif
#ifdef __AVXVNNI__
    " avxvnni"
#endif
#ifdef __AVX512F__
    " avx512f"
#endif
#ifdef __AVX512BW__
    " avx512bw"
#endif
#ifdef __AVX512DQ__
    " avx512dq"
#endif
#ifdef __AVX512VL__
    " avx512vl"
#endif
#ifdef __AVX512VNNI__
    " avx512vnni"
#endif
#ifdef __AVX512VBMI__
    " avx512vbmi"
#endif
#ifdef __AVX512VBMI2__
    " avx512vbmi2"
#endif
#ifdef __AVX512BF16__
    " avx512bf16"
#endif
#ifdef __AVX512FP16__
    " avx512fp16"
#endif
    "";
// clang-format on

}  // namespace tilebook::entry

#define TB_EXPORT extern "C" __attribute__((visibility("default")))

#define TB_CPU_ENTRY(symbol, ...)                                                                   \
  TB_EXPORT void symbol(const tilebook::Block* tb_point, void** tb_args) {                          \
    const auto tb_kernel = [](const auto&... tb_values) { __VA_ARGS__(tb_values...); };             \
    tilebook::entry::apply_after(tilebook::entry::parameters_of(&__VA_ARGS__), tb_kernel, tb_point, \
                                 tb_args);                                                          \
  }

// `values` is the constructor's argument list, in parentheses, over `args`.
#define TB_HOST_ENTRIES(symbol, values, ...)                                                            \
  TB_EXPORT void* symbol##_create([[maybe_unused]] void** args, char* error) {                          \
    void* object = nullptr;                                                                             \
    tilebook::entry::attempt([&] { object = new __VA_ARGS__ values; }, error);                          \
    return object;                                                                                      \
  }                                                                                                     \
  TB_EXPORT bool symbol##_run(void* object, void* stream, void** args, char* error) {                   \
    const auto run = [&](const auto&... all) { static_cast<__VA_ARGS__*>(object)->run(all...); };       \
    return tilebook::entry::attempt(                                                                    \
        [&] {                                                                                           \
          tilebook::entry::apply_after(tilebook::entry::parameters_of(&__VA_ARGS__::run), run, &stream, \
                                       args);                                                           \
        },                                                                                              \
        error);                                                                                         \
  }                                                                                                     \
  TB_EXPORT void symbol##_destroy(void* object) { delete static_cast<__VA_ARGS__*>(object); }

// CUDA's vectors, which the engine's PTX instructions take too.
#pragma once

struct dim3 {
  unsigned x = 1, y = 1, z = 1;
};

// clang checks the alignment of a copy only if that is a call, so for kernels the vectors have members that
// copy. They are still passed in registers, as the engine's plain ones are.
// clang-format off
#if defined(TILEBOOK_MODEL)
#define TB_VECTOR(Vector, bytes, members, parameters, ...)                                 \
  struct [[clang::trivial_abi]] alignas(bytes) Vector {                                    \
    members;                                                                               \
    Vector() = default;                                                                    \
    constexpr Vector parameters : __VA_ARGS__ {}                                           \
    Vector(const Vector& other) { __builtin_memcpy(static_cast<void*>(this), &other, bytes); } \
    Vector& operator=(const Vector& other) { return *static_cast<Vector*>(__builtin_memmove(static_cast<void*>(this), &other, bytes)); } \
  }
#else
#define TB_VECTOR(Vector, bytes, members, parameters, ...) struct alignas(bytes) Vector { members; }
#endif
#define TB_VECTORS(two, four, T)                                        \
  TB_VECTOR(two, 8, T x; T y, (T a, T b = 0), x(a), y(b));              \
  TB_VECTOR(four, 16, T x; T y; T z; T w, (T a, T b = 0, T c = 0, T d = 0), x(a), y(b), z(c), w(d))
TB_VECTORS(int2, int4, int);
TB_VECTORS(uint2, uint4, unsigned);
TB_VECTORS(float2, float4, float);
// clang-format on

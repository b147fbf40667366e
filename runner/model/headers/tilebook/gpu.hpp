// The instruction model's <tilebook/gpu.hpp>. The headers in this folder declare what their namesakes under
// include/ define, and are described there.
#pragma once

#include <tilebook/model/engine.hpp>
#if !defined(__HIP__)
#include <tilebook/model/vectors.hpp>
#endif

// Unrolling changes no result, and slows the compiler.
#undef TB_UNROLL
#define TB_UNROLL
#define TB_NO_UNROLL

namespace tilebook {

struct alignas(64) TensorMap {
  u64 opaque[16];
};

TB_FN u8* shared_memory() { return isa::dynamic_shared(); }
using isa::shared_address;

}  // namespace tilebook

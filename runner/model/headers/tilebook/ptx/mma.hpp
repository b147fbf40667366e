#pragma once

#include <tilebook/gpu.hpp>

namespace tilebook::ptx {

TB_ENGINE void ldmatrix_x4(u32 (&r)[4], u32 row);
TB_ENGINE void mma_m16n8k16_bf16(float* d, const u32 (&a)[4], u32 b0, u32 b1);
TB_ENGINE void mma_m16n8k16_f16(float* d, const u32 (&a)[4], u32 b0, u32 b1);

}  // namespace tilebook::ptx

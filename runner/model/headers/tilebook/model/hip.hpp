// HIP on the instruction model. It comes before every HIP source. The model supplies clang's builtins, and on
// them stands the same device language that a build for the GPU has.
#pragma once

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))

// Hints to the register allocator, and address spaces, of which the host has one.
#define amdgpu_flat_work_group_size(...) annotate("hint")
#define amdgpu_waves_per_eu(...) annotate("hint")
#define amdgpu_num_vgpr(...) annotate("hint")
#define amdgpu_num_sgpr(...) annotate("hint")
#define amdgpu_max_num_work_groups(...) annotate("hint")
#define address_space(number) annotate_type("hint")

#include <tilebook/amdgcn/arithmetic.hpp>
#include <tilebook/amdgcn/atomics.hpp>
#include <tilebook/amdgcn/buffers.hpp>
#include <tilebook/amdgcn/wave.hpp>
#if defined(__gfx950__)
#include <tilebook/amdgcn/gfx950.hpp>
#endif

// clang-format off
#include <hip/hip_runtime.h>
#include <tilebook/model/language.hpp>
// clang-format on

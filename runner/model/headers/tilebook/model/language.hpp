// The keywords of CUDA and HIP that mean something to the model, for a host compiler.
#pragma once

#undef __global__
#define __global__ __attribute__((noinline))

// With -femulated-tls each use of the variable asks __emutls_get_address for it, which answers for the block.
#undef __shared__
#define __shared__ thread_local

#define TB_NO_ASSEMBLY _Pragma("GCC error \"the instruction model cannot run raw assembly; use a wrapper\"")
#define asm TB_NO_ASSEMBLY asm
#define __asm TB_NO_ASSEMBLY __asm
#define __asm__ TB_NO_ASSEMBLY __asm__

#include <tilebook/model/entry.hpp>

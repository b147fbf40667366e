// CUDA's half and half2 on the instruction model. HIP gives them the same names.
#pragma once

#include <hip/hip_fp16.h>

// HIP's device language for a clang that has no ROCm beside it. It comes before every source on that path,
// and takes the place of the header of this name.
#pragma once

#include <tilebook/hip/language.hpp>
#include <tilebook/hip/math.hpp>
#include <tilebook/hip/threads.hpp>
#include <tilebook/hip/vectors.hpp>

// All that differs between instruction sets. Each of the headers below defines:
//
//   Weights, Activations   four 8-bit values in every lane
//   Dot                    a running sum for every lane; `Dot{}` is zero, and it holds 32 products
//   unpack(codes, w)       4 bytes a lane to w[0] (the low nibbles) and w[1], as 2 * value + kWeightOffset
//   broadcast(values)      the same four activations in every lane
//   add_products(dot, w, a), total(dot), multiply_add(a, b, c)
//   widen_bytes(bytes)     a byte for every lane
//   load_e4m3(bytes)       a scale for every lane, divided by kE4m3Divisor
//   to_f16(values)
//   read_quad(codes, half) the low (0) or high (1) nibbles of 4 bytes a lane, in any form that suits the next
//   quad_column(quad, j)   the value of the jth of them in every lane, times kColumnFactor
#pragma once

// Shared headers come before the branches that need them, because a book stores each once, where it first
// appears.
#include <tilebook/formats.hpp>

#include "vectors.hpp"

#ifdef TB_ISA_portable
#include "isa_portable.hpp"
#else
#include "isa_x86.hpp"
#ifdef TB_ISA_avx2
#include "isa_avx2.hpp"
#else
#include "isa_avx512.hpp"
#endif
#endif

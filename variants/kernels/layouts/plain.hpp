// The ops' operands in the plain layout, element by element, as docs/ops.md defines them.
#pragma once

#include <tilebook/formats.hpp>

namespace tilebook {

// Element `index` of the whole matrix. The results are exact.
struct Mxfp4Operand {
  const u8* codes;
  const u8* scales;

  TB_FN double operator[](i64 index) const {
    return double{e2m1_to_float(e2m1_at(codes, index))} * e8m0_to_float(scales[index / 32]);
  }
};

struct Nvfp4Operand {
  const u8* codes;
  const u8* scales;

  TB_FN double operator[](i64 index) const {
    return double{e2m1_to_float(e2m1_at(codes, index))} * e4m3_to_float(scales[index / 16]);
  }
};

}  // namespace tilebook

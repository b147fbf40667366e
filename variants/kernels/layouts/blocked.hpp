// The layout `blocked`: scales in atoms of 128 rows by 4 columns, which one tcgen05.cp puts in tensor memory.
#pragma once

#include <tilebook/kernel.hpp>

namespace tilebook::sm100 {

constexpr int kAtomRows = 128;
constexpr int kAtomBytes = 512;

// Where the scale in this row and column is, in a matrix of `columns` scales a row.
TB_FN i64 blocked_offset(i64 row, int column, int columns) {
  const i64 atom = row / kAtomRows * ceil_div(columns, 4) + column / 4;
  return atom * kAtomBytes + row % 32 * 16 + row / 32 % 4 * 4 + column % 4;
}

}  // namespace tilebook::sm100

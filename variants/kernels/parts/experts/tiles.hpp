// How the slots of a layer of experts are cut into tiles. A slot is one token's choice of one expert, and
// slots are numbered as `top_k_index` holds them. Sorted by expert, each slot has a row.
#pragma once

#include <tilebook/kernel.hpp>

namespace tilebook::experts {

TB_FN bool is_expert(i64 index, int experts) { return static_cast<u64>(index) < static_cast<u64>(experts); }

// Neighbouring rows that have one expert. A table of tiles ends in tiles of no rows.
struct alignas(16) Tile {
  int expert, first_row, rows;
};

// Tile `index` of an expert that has `count` rows from `first_row` on. It has as few tiles of at most `most`
// rows as can be, which are about equally high and start a multiple of kStep apart.
template <u32 kStep>
TB_FN Tile tile_of(int expert, int first_row, u32 count, u32 most, u32 index) {
  const u32 height = ceil_div(ceil_div(count, ceil_div(count, most)), kStep) * kStep;
  return {expert, first_row + static_cast<int>(index * height),
          static_cast<int>(smaller(height, count - index * height))};
}

}  // namespace tilebook::experts

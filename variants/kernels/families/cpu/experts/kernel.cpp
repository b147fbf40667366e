// A layer of experts in fp32: sort the slots, widen their tokens, multiply twice, and add each token's parts.
//
// A tile's activations lie as the dense families' do: [block][row of the tile].
#include "../../../ops/experts/activation.hpp"
#include "../../../parts/experts/tiles.hpp"
#include "../float_rows.hpp"

using namespace tilebook;
using namespace tilebook::cpu;
using namespace tilebook::experts;

namespace {

using Row = FloatRow<BlockFormat>;

constexpr int kMostExperts = 1024;  // as the op requires

// The values of one block of one of a tile's rows, where a row has k values.
TB_FN float* block_of(float* values, const Tile& tile, int k, int row, int block) {
  return values + i64{tile.first_row} * k + (i64{block} * tile.rows + row) * BLOCK;
}

// Grid: (groups of panels, tiles). Calls finish(row of the tile, first weight row, 32 results).
template <class Finish>
TB_FN void multiply_tile(Block at, const Tile& tile, const float* values, const u8* panels,
                         const float* row_scale, const float* bias, int n, int k, Finish finish) {
  if (tile.rows == 0) return;
  const i64 first = i64{tile.expert} * n;
  const Block alone{
      .x = at.x, .y = 0, .z = 0, .grid_x = at.grid_x, .grid_y = 1, .grid_z = 1, .thread = at.thread};
  multiply<BlockFormat, Row, Sums>(
      alone, reinterpret_cast<const Row*>(values + i64{tile.first_row} * k),
      panels + first / kPanelRows * (k / kUnitColumns) * BlockFormat::kBytes, nullptr, tile.rows,
      n / kPanelRows, k, [&](i64 row, int panel, const Sums& sums) {
        float results[kPanelRows];
        for (int i = 0; i < kPanelRows; i += kLanes) {
          const i64 j = first + i64{panel} * kPanelRows + i;
          store(results + i,
                multiply_add(sums.vectors[i / kLanes], load<Floats>(row_scale + j), load<Floats>(bias + j)));
        }
        finish(static_cast<int>(row), panel * kPanelRows, results);
      });
}

}  // namespace

extern "C" void sort(Block /*at*/, const i64* index, Tile* tiles, int* slot_at, int slots, int experts,
                     int tile_m, int most_tiles) {
  int counts[kMostExperts] = {};
  for (int slot = 0; slot < slots; ++slot) {
    if (is_expert(index[slot], experts)) ++counts[index[slot]];
  }
  int next_rows[kMostExperts];
  int made = 0;
  for (int expert = 0, row = 0; expert < experts; row += counts[expert++]) {
    next_rows[expert] = row;
    for (int i = 0; i < ceil_div(counts[expert], tile_m); ++i)
      tiles[made++] = tile_of<1>(expert, row, counts[expert], tile_m, i);
  }
  while (made < most_tiles) tiles[made++] = {};
  for (int slot = 0; slot < slots; ++slot) {
    if (is_expert(index[slot], experts)) slot_at[next_rows[index[slot]]++] = slot;
  }
}

extern "C" void gather(Block at, const u16* x, const Tile* tiles, const int* slot_at, float* tokens,
                       int top_k, int h) {
  const Tile& tile = tiles[at.x];
  for (int row = 0; row < tile.rows; ++row) {
    const u16* const token = x + i64{slot_at[tile.first_row + row] / top_k} * h;
    for (int i = 0; i < h; i += kLanes) {
      store(block_of(tokens, tile, h, row, i / BLOCK) + i % BLOCK, load_elements(token + i));
    }
  }
}

extern "C" void multiply_up(Block at, const float* tokens, const u8* panels, const float* row_scale,
                            const float* bias, const Tile* tiles, float* hidden, float limit, int h,
                            int width) {
  constexpr int kRowsForEach = kGated ? 2 : 1;
  const Tile& tile = tiles[at.y];
  multiply_tile(at, tile, tokens, panels, row_scale, bias, kRowsForEach * width, h,
                [&](int row, int first, const float* sums) {
                  for (int i = 0; i < kPanelRows; i += kRowsForEach) {
                    const int column = (first + i) / kRowsForEach;
                    const float value = kGated ? gated(sums[i], sums[i + 1], limit) : ungated(sums[i]);
                    block_of(hidden, tile, width, row, column / BLOCK)[column % BLOCK] =
                        element_to_float(float_to_element(value));
                  }
                });
}

extern "C" void multiply_down(Block at, const float* hidden, const u8* panels, const float* row_scale,
                              const float* bias, const Tile* tiles, const int* slot_at, float* parts, int h,
                              int width) {
  const Tile& tile = tiles[at.y];
  multiply_tile(at, tile, hidden, panels, row_scale, bias, h, width,
                [&](int row, int first, const float* sums) {
                  __builtin_memcpy(parts + i64{slot_at[tile.first_row + row]} * h + first, sums,
                                   kPanelRows * sizeof(float));
                });
}

TB_KERNEL(combine, const float* parts, const i64* index, const float* weights, u16* y, int m, int experts,
          int top_k, int h) {
  TB_FOR_EACH (token, m) {
    for (int i = 0; i < h; i += kLanes) {
      Floats total = {};
      for (i64 slot = token * top_k; slot < (token + 1) * top_k; ++slot) {
        if (is_expert(index[slot], experts))
          total = multiply_add(load<Floats>(parts + slot * h + i), splat(weights[slot]), total);
      }
      store(y + token * h + i, to_elements(total));
    }
  }
}

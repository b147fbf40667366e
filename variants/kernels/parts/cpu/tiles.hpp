// The loops of a CPU GEMM on `panels`: preparing activations, multiplying tiles, and adding up a split K.
//
// The sums of a tile stay in the first-level cache. So the number of rows is a plain loop bound, and one
// binary serves every M and every tiling.
//
// An op supplies
//   Row      one scale block of one row of activations, with its `multiply_panel` and `kSumFactor`
//   finish   (row, panel, PanelSums): writes the results of one row of activations and one panel
#pragma once

#include "../../layouts/panels.hpp"
#include "vectors.hpp"

namespace tilebook::cpu {

constexpr int kMaxTileRows = 64;  // no family may have a higher tile

// One row of activations times one panel.
template <class Floats>
struct PanelSums {
  static constexpr int kLanes = sizeof(Floats) / 4, kVectors = kPanelRows / kLanes;

  Floats vectors[kVectors];
};

struct Range {
  int begin, end;

  // Part `index` of `count` things in nearly equal `parts`.
  static TB_FN Range part(int count, int index, int parts) {
    return {static_cast<int>(i64{count} * index / parts), static_cast<int>(i64{count} * (index + 1) / parts)};
  }

  TB_FN int size() const { return end - begin; }
};

// Grid: (parts of K, tiles of M). Calls fill(Row&, index of the block in the plain matrix), and leaves the
// rows in the order in which `multiply` reads them: [tile][block][row of the tile].
template <class Format, class Row, class Fill>
TB_FN void prepare(Block at, Row* prepared, int m, int k, Fill fill) {
  const int blocks = k / Format::kBlock;
  const Range rows = Range::part(m, at.y, at.grid_y);
  const Range part = Range::part(blocks, at.x, at.grid_x);
  Row* tile = prepared + i64{rows.begin} * blocks;
  for (int row = rows.begin; row < rows.end; ++row) {
    for (int block = part.begin; block < part.end; ++block) {
      fill(tile[i64{block} * rows.size() + (row - rows.begin)], i64{row} * blocks + block);
    }
  }
}

// The hardware's own prefetch stops at every page. An address past the end of the weights is harmless.
// Each block of a unit asks for its share.
template <class Format>
TB_FN void prefetch_ahead(const u8* unit, int block) {
  constexpr int kDistance = 4096;
  constexpr int kShare = Format::kBytes / Format::kBlocks;
  const u64 ahead = reinterpret_cast<u64>(unit + block * kShare) + kDistance;
#pragma GCC unroll 16
  for (int offset = 0; offset < kShare; offset += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + offset));
  }
}

// Grid: (groups of panels, tiles of M, parts of K). With several parts the sums go to `partial`, which is
// [row][panel][part], for `reduce`.
template <class Format, class Row, class Sums, class Finish>
TB_FN void multiply(Block at, const Row* prepared, const u8* weights, Sums* partial, int m, int panels, int k,
                    Finish finish) {
  const int units = k / kUnitColumns;
  const Range group = Range::part(panels, at.x, at.grid_x);
  const Range rows = Range::part(m, at.y, at.grid_y);
  const Range part = Range::part(units, at.z, at.grid_z);
  const Row* tile = prepared + (i64{rows.begin} * units + i64{part.begin} * rows.size()) * Format::kBlocks;
  Sums sums[kMaxTileRows];
  for (int panel = group.begin; panel < group.end; ++panel) {
    for (int i = 0; i < rows.size(); ++i) sums[i] = {};
    Row::multiply_panel(weights + (i64{panel} * units + part.begin) * Format::kBytes, part.size(), tile,
                        rows.size(), sums);
    for (int i = 0; i < rows.size(); ++i) {
      const i64 row = rows.begin + i;
      for (auto& vector : sums[i].vectors) vector *= Row::kSumFactor;
      if (at.grid_z == 1) {
        finish(row, panel, sums[i]);
      } else {
        partial[(row * panels + panel) * at.grid_z + at.z] = sums[i];
      }
    }
  }
}

// Grid: (groups of panels, tiles of M). The parts are added in order, so the result does not depend on the
// threads.
template <class Sums, class Finish>
TB_FN void reduce(Block at, const Sums* partial, int m, int panels, int parts, Finish finish) {
  const Range group = Range::part(panels, at.x, at.grid_x);
  const Range rows = Range::part(m, at.y, at.grid_y);
  for (i64 row = rows.begin; row < rows.end; ++row) {
    for (int panel = group.begin; panel < group.end; ++panel) {
      const Sums* first = partial + (row * panels + panel) * parts;
      Sums sums = *first;
      for (int part = 1; part < parts; ++part) {
        for (int v = 0; v < Sums::kVectors; ++v) sums.vectors[v] += first[part].vectors[v];
      }
      finish(row, panel, sums);
    }
  }
}

// A `finish` that rounds the sums to bf16.
struct StoreBf16 {
  u16* c;
  int n;

  template <class Sums>
  TB_FN void operator()(i64 row, int panel, const Sums& sums) const {
    for (int v = 0; v < Sums::kVectors; ++v) {
      const int column = panel * kPanelRows + v * Sums::kLanes;
      if (column < n) store(c + row * n + column, to_bf16(sums.vectors[v]));
    }
  }
};

}  // namespace tilebook::cpu

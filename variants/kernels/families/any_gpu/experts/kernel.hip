// A layer of experts on the portable product. A block takes one tile of slots, and a thread pairs of weight
// rows.
#include "../../../ops/experts/outputs.hpp"
#include "../expert_steps.hpp"
#include "../portable/gemm.hpp"

using namespace tilebook;
using namespace tilebook::experts;
using namespace tilebook::portable;

namespace {

// The activations of a tile's slots, where each row of the source serves `sharers` slots.
struct GatheredRows {
  ElementRows source;
  const int* slots;
  int sharers, groups;

  TB_FN Group load(i64 index) const {
    const int own = static_cast<int>(index);
    return source.load(i64{slots[own / groups] / sharers} * groups + own % groups);
  }
};

// Every other row of weights, from the one whose first group is `first`.
struct AlternateRows {
  Fp4Rows<BLOCK> source;
  i64 first;
  u32 groups;

  TB_FN Group load(i64 index) const {
    return source.load(first + index + static_cast<u32>(index) / groups * groups);
  }
};

template <class Output>
TB_FN void multiply_tile(const Elements* values, int sharers, Fp4Rows<BLOCK> weights, const float* row_scale,
                         const float* bias, const Tile* tiles, const int* slot_at, int n, int k,
                         const Output& output) {
  const Tile tile = tiles[blockIdx.y];
  if (tile.rows == 0) return;
  const int* const slots = slot_at + tile.first_row;
  const u32 groups = k / kGroup;
  const i64 first = i64{tile.expert} * n;
  const Matrices<AlternateRows, 2> pairs{
      {{weights, first * groups, groups}, {weights, (first + 1) * groups, groups}}};
  multiply(GatheredRows{{values}, slots, sharers, k / kGroup}, pairs, tile.rows, n / 2, k,
           [&](i64 index, i64 pair, const float* sums) {
             const i64 row = first + 2 * pair;
             output.store(slots[static_cast<int>(index) / (n / 2)], static_cast<int>(pair),
                          sums[0] * row_scale[row] + bias[row], sums[1] * row_scale[row + 1] + bias[row + 1]);
           });
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads)
    multiply_up(const Elements* x, const Codes* codes, const u8* scales, const float* row_scale,
                const float* bias, const Tile* tiles, const int* slot_at, u16* hidden, float limit, int top_k,
                int h, int width) {
  multiply_tile(x, top_k, {codes, scales}, row_scale, bias, tiles, slot_at, kGated ? 2 * width : width, h,
                HiddenOutput{hidden, width, limit});
}

extern "C" __global__ void __launch_bounds__(kThreads)
    multiply_down(const Elements* hidden, const Codes* codes, const u8* scales, const float* row_scale,
                  const float* bias, const Tile* tiles, const int* slot_at, float* parts, int h, int width) {
  multiply_tile(hidden, 1, {codes, scales}, row_scale, bias, tiles, slot_at, h, width, PartsOutput{parts, h});
}

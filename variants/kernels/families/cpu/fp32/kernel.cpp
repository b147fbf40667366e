// mxfp4_linear and nvfp4_linear in fp32: widen A, multiply, and add up the parts of a split K.
#include "../float_rows.hpp"

using namespace tilebook;
using namespace tilebook::cpu;

namespace {

using Row = FloatRow<BlockFormat>;
static_assert(sizeof(Row) == 4 * BLOCK, "family.toml sizes the workspace");

struct StoreScaled {
  const float* row_scale;
  const float* bias;
  u16* c;
  int n;

  TB_FN void operator()(i64 row, int panel, const Sums& sums) const {
    for (int v = 0; v < kPanelVectors; ++v) {
      const int column = panel * kPanelRows + v * kLanes;
      if (column >= n) break;
      const Floats results =
          multiply_add(sums.vectors[v], load<Floats>(row_scale + column), load<Floats>(bias + column));
      store(c + row * n + column, to_elements(results));
    }
  }
};

}  // namespace

extern "C" void prepare_rows(Block at, const u16* a, u8* rows, int m, int k) {
  prepare<BlockFormat>(at, reinterpret_cast<Row*>(rows), m, k, [a](Row& row, i64 block) {
    for (int i = 0; i < BLOCK; i += kLanes) store(row.values + i, load_elements(a + block * BLOCK + i));
  });
}

extern "C" void gemm(Block at, const u8* rows, const u8* panels, float* partial, const float* row_scale,
                     const float* bias, u16* c, int m, int n, int k) {
  multiply<BlockFormat>(at, reinterpret_cast<const Row*>(rows), panels, reinterpret_cast<Sums*>(partial), m,
                        ceil_div(n, kPanelRows), k, StoreScaled{row_scale, bias, c, n});
}

extern "C" void add_parts(Block at, const float* partial, const float* row_scale, const float* bias, u16* c,
                          int m, int n, int parts) {
  reduce(at, reinterpret_cast<const Sums*>(partial), m, ceil_div(n, kPanelRows), parts,
         StoreScaled{row_scale, bias, c, n});
}

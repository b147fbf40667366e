// mxfp4_gemm in 8-bit integer dot products: quantize A, multiply, and add up the parts of a split K.
#include <tilebook/formats.hpp>

#include "rows.hpp"

using namespace tilebook;
using namespace tilebook::cpu;

namespace {

using Row = Int8Row<Mxfp4>;
static_assert(sizeof(Row) == 40, "family.toml sizes the workspace");

// Positive bf16 values order as their bits do, and a scale only shifts those, so rounding is seven 16-bit
// comparisons. `scale` must keep the ties normal: 3 or more.
TB_FN void round_by_bits(const u16* values, int scale, i8* doubled) {
  using Narrow = i8 __attribute__((vector_size(2 * kLanes)));
  for (int i = 0; i < 32; i += 2 * kLanes) {
    const auto bits = load<Shorts>(values + i);
    // The ties as bf16 bits less those of 1: 0.25 is -256, 0.75 is -64, 1.25 is 32 ... 5 is 288.
    const Shorts size = (bits & 0x7FFF) - static_cast<i16>(scale << 7);
    Shorts steps = size > 288 ? Shorts{} + 12 : Shorts{} + 8;
    steps = size < 224 ? 6 : steps;
    steps = size <= 160 ? 4 : steps;
    steps = size < 96 ? 3 : steps;
    steps = size <= 32 ? 2 : steps;
    steps = size < -64 ? 1 : steps;
    steps = size <= -256 ? 0 : steps;
    store(doubled + i, __builtin_convertvector(bits < 0 ? -steps : steps, Narrow));
  }
}

[[gnu::cold, gnu::noinline]] void round_tiny(const u16* values, i8* doubled) {
  u8 codes[16];
  mxfp4_quantize(values, codes);
  for (int i = 0; i < 32; ++i) doubled[i] = static_cast<i8>(e2m1_doubled(e2m1_at(codes, i)));
}

TB_FN void quantize_block(const u16* values, Row& row) {
  i16 largest = 0;
#pragma GCC unroll 1  // unrolled first, it would not be vectorized
  for (int i = 0; i < 32; ++i) largest = larger(largest, static_cast<i16>(values[i] & 0x7FFF));
  if (largest == 0) {
    row = {};  // its true scale is subnormal, which would slow every product down
    return;
  }
  const u8 scale = mxfp4_scale(largest);
  if (scale >= 3) {
    round_by_bits(values, scale, row.doubled);
  } else {
    round_tiny(values, row.doubled);
  }
  row.set_scale(e8m0_to_float(scale));
}

}  // namespace

extern "C" void prepare_rows(Block at, const u16* a, u8* rows, int m, int k) {
  prepare<Mxfp4>(at, reinterpret_cast<Row*>(rows), m, k,
                 [a](Row& row, i64 block) { quantize_block(a + block * 32, row); });
}

extern "C" void gemm(Block at, const u8* rows, const u8* panels, float* partial, u16* c, int m, int n,
                     int k) {
  multiply<Mxfp4>(at, reinterpret_cast<const Row*>(rows), panels, reinterpret_cast<Sums*>(partial), m,
                  ceil_div(n, kPanelRows), k, StoreBf16{c, n});
}

extern "C" void add_parts(Block at, const float* partial, u16* c, int m, int n, int parts) {
  reduce(at, reinterpret_cast<const Sums*>(partial), m, ceil_div(n, kPanelRows), parts, StoreBf16{c, n});
}

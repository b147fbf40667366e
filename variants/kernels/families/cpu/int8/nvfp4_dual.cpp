// nvfp4_dual_gemm in 8-bit integer dot products: widen A, multiply and gate, and add up the parts of a split
// K.
#include <tilebook/formats.hpp>

#include "rows.hpp"

using namespace tilebook;
using namespace tilebook::cpu;

namespace {

using Row = Int8Row<Nvfp4>;
static_assert(sizeof(Row) == 24, "family.toml sizes the workspace");

constexpr int kPanelOutputs = kPanelRows / 2;

// What each byte of codes and of scales stands for.
struct Tables {
  i8 doubled[256][2];
  float scales[256];

  Tables() {
#pragma GCC unroll 1
    for (u32 byte = 0; byte < 256; ++byte) {
      doubled[byte][0] = static_cast<i8>(e2m1_doubled(byte & 15));
      doubled[byte][1] = static_cast<i8>(e2m1_doubled(byte >> 4));
      scales[byte] = e4m3_to_float(static_cast<u8>(byte));
    }
  }
};

const Tables kTables;

// e^x to about 2e-7 of its value, as 2^n e^r with |r| <= ln(2) / 2. Past 80 either way no gate could tell the
// difference, and stopping there keeps slow subnormals out.
TB_FN Floats exponential(Floats x) {
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  x = x > 80 ? splat(80) : x;
  x = x < -80 ? splat(-80) : x;
  const Floats rounded = multiply_add(x, splat(1.44269504F), splat(kRounder));
  const Floats n = rounded - kRounder;
  const Floats r = multiply_add(n, splat(2.12194440e-4F), multiply_add(n, splat(-0.693359375F), x));
  constexpr float kTaylor[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1, 1};
  Floats series = splat(1.0F / 720);
  for (const float term : kTaylor) series = multiply_add(series, r, splat(term));
  return bit_cast<Floats>(bit_cast<Words>(series) + (bit_cast<Words>(rounded) << 23));
}

struct StoreGated {
  u16* c;
  int n;

  TB_FN void operator()(i64 row, int panel, const Sums& sums) const {
    for (int v = 0; v < kPanelVectors / 2; ++v) {
      const Floats x = sums.vectors[v];
      const Floats y = sums.vectors[v + kPanelVectors / 2];
      store(c + row * n + panel * kPanelOutputs + v * kLanes, to_f16(x / (1 + exponential(-x)) * y));
    }
  }
};

}  // namespace

extern "C" void prepare_rows(Block at, const u8* a, const u8* a_scale, u8* rows, int m, int k) {
  prepare<Nvfp4>(at, reinterpret_cast<Row*>(rows), m, k, [a, a_scale](Row& row, i64 block) {
    using Pairs = u16 __attribute__((vector_size(16)));
    Pairs pairs;
    for (int i = 0; i < 8; ++i) pairs[i] = load<u16>(kTables.doubled[a[block * 8 + i]]);
    store(row.doubled, pairs);
    row.set_scale(kTables.scales[a_scale[block]]);
  });
}

extern "C" void gemm(Block at, const u8* rows, const u8* panels, float* partial, u16* c, int m, int n,
                     int k) {
  multiply<Nvfp4>(at, reinterpret_cast<const Row*>(rows), panels, reinterpret_cast<Sums*>(partial), m,
                  n / kPanelOutputs, k, StoreGated{c, n});
}

extern "C" void add_parts(Block at, const float* partial, u16* c, int m, int n, int parts) {
  reduce(at, reinterpret_cast<const Sums*>(partial), m, n / kPanelOutputs, parts, StoreGated{c, n});
}

// ldmatrix and mma.sync.
#include <cstring>
#include <tilebook/ptx/mma.hpp>

#include "runner/model/matrix.hpp"
#include "runner/model/ptx/context.hpp"
#include "runner/model/ptx/fragments.hpp"

namespace tilebook {

void model::accumulate_fragments(const double* a, const double* b, float* const* sums, unsigned n) {
  static thread_local float d[16 * 256];
  for (unsigned lane = 0; lane < kWarpLanes; ++lane) {
    for (unsigned i = 0; i < n / 2; ++i) d[accumulator_index(lane, i, n)] = sums[lane][i];
  }
  multiply_add(a, b, d, n, 16, n, 16);
  for (unsigned lane = 0; lane < kWarpLanes; ++lane) {
    for (unsigned i = 0; i < n / 2; ++i) sums[lane][i] = d[accumulator_index(lane, i, n)];
  }
}

namespace ptx {

using namespace model;

void ldmatrix_x4(u32 (&r)[4], u32 row) {
  Thread& thread = TB_CALLER();
  struct Operands {
    u32* registers;
    Range row;
  } mine{r, own_place(thread, row, 16, "the row of ldmatrix").range(16)};
  thread.block.shared.check_bounds(mine.row);
  whole_warp(thread, "ldmatrix", mine, [&](Lanes<Operands> lanes) {
    for (unsigned giver = 0; giver < kWarpLanes; ++giver) {
      const u8* bytes = thread.block.shared.read(lanes[giver].row);
      for (unsigned word = 0; word < 4; ++word) {
        std::memcpy(&lanes[giver % 8 * 4 + word].registers[giver / 8], bytes + 4 * word, 4);
      }
    }
  });
}

namespace {

void mma_m16n8k16(Thread& thread, Widen widen, float* d, const u32 (&a)[4], u32 b0, u32 b1) {
  struct Operands {
    float* d;
    const u32* a;
    u32 b[2];
  } mine{d, a, {b0, b1}};
  whole_warp(thread, "mma.sync", mine, [&](Lanes<Operands> lanes) {
    double left[16 * 16];
    double right[16 * 8];
    float* sums[kWarpLanes];
    for (unsigned lane = 0; lane < kWarpLanes; ++lane) {
      unpack_a_fragment(lane, lanes[lane].a, widen, left);
      for (unsigned i = 0; i < 4; ++i) {
        const unsigned k = lane % 4 * 2 + i % 2 + i / 2 * 8;
        right[k * 8 + lane / 4] = widen(static_cast<u16>(lanes[lane].b[i / 2] >> i % 2 * 16));
      }
      sums[lane] = lanes[lane].d;
    }
    accumulate_fragments(left, right, sums, 8);
  });
}

}  // namespace

void mma_m16n8k16_bf16(float* d, const u32 (&a)[4], u32 b0, u32 b1) {
  mma_m16n8k16(TB_CALLER(), bf16_to_float, d, a, b0, b1);
}

void mma_m16n8k16_f16(float* d, const u32 (&a)[4], u32 b0, u32 b1) {
  mma_m16n8k16(TB_CALLER(), f16_to_float, d, a, b0, b1);
}

}  // namespace ptx
}  // namespace tilebook

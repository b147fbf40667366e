// Operands and sums of the scaled MFMA instructions.
//
// One instruction makes kSide by kSide of C. In each operand, lane l has row l % kSide and group l / kSide.
//   32  32x32x64
//   16  16x16x128
//    4  16x16x128 again, whose 16 rows are 4 rows in each of 4 parts of K: a step of 512 with no idle row at
//       M = 4. The parts' products are the blocks on the result's diagonal.
#pragma once

#include "basics.hpp"

namespace tilebook::gfx950 {

template <class Config>
TB_FN u32 lane_row() {
  return lane() % Config::kSide;
}

template <class Config>
TB_FN u32 lane_group() {
  return lane() / Config::kSide;
}

// A lane's operands for some tiles of kSide rows and some steps along K. `kTilesInWord` tiles and
// `kStepsInWord` steps share a register of scales, from which the instruction picks a byte.
template <int kTileCount, int kStepCount, int kTilesInWord = 1, int kStepsInWord = 1>
struct Fragments {
  static constexpr int kTiles = kTileCount, kSteps = kStepCount;

  Words codes[kTiles][kSteps];
  u32 scales[kTiles / kTilesInWord][kSteps / kStepsInWord];

  TB_FN u32 scale_word(int tile, int step) const { return scales[tile / kTilesInWord][step / kStepsInWord]; }
  static TB_CONSTEXPR int scale_byte(int tile, int step) {
    return tile % kTilesInWord + 2 * (step % kStepsInWord);
  }
  TB_FN const Fragments& ready() const { return *this; }
};

using Quad = Vector<float, 4>;

// A place in a wave's tile of C.
struct Coord {
  u32 row, column;
};

// A wave's sums. B is the instruction's first operand, so a lane holds quads of adjacent columns of C, which
// it stores whole.
template <class Config, int kRowTiles, int kColumnTiles>
class Sums {
  static constexpr int kTileQuads = Config::kSide == 32 ? 4 : 1;

 public:
  static constexpr u32 kColumns = kColumnTiles * Config::kSide;
  static constexpr u32 kQuads = kRowTiles * kColumnTiles * kTileQuads;
  static constexpr u32 kHolders = Config::kSide == 4 ? 4 : kLanes;  // the first lanes, which hold the quads

  // Adds a times b, and calls `after<TILE>()` as soon as each of b's tiles is used up.
  template <class A, class B, class After>
  TB_FN void add(const A& a, const B& b, const After& after) {
    if constexpr (Config::kPriority) __builtin_amdgcn_s_setprio(3);
    repeat<kColumnTiles>([&]<int kColumn>() TB_INLINED {
      repeat<B::kSteps * kRowTiles>([&]<int kTurn>() TB_INLINED {
        constexpr int kRow = kTurn % kRowTiles, kStep = kTurn / kRowTiles;
        mfma<B::scale_byte(kColumn, kStep), A::scale_byte(kRow, kStep)>(
            tiles_[kColumn * kRowTiles + kRow], b.codes[kColumn][kStep], b.scale_word(kColumn, kStep),
            a.codes[kRow][kStep], a.scale_word(kRow, kStep));
      });
      after.template operator()<kColumn>();
    });
    if constexpr (Config::kPriority) __builtin_amdgcn_s_setprio(0);
  }

  // The whole wave calls this after the last `add`, and before any branch on a lane. An MFMA reads all 64
  // lanes, yet clang 20 and 22 move a scaled one, and what prepares its operands, into the branch that uses
  // its result. A use here prevents that, whatever options the source is compiled with.
  TB_FN void pin() const {
#if !defined(TILEBOOK_MODEL)
    TB_UNROLL
    for (const Tile& tile : tiles_) asm volatile("" ::"v"(tile));
#endif
  }

  // The whole wave calls this, after `pin`.
  TB_FN Quad quad(u32 index) const {
    Quad sums;
    TB_UNROLL
    for (int i = 0; i < 4; ++i) {
      float sum = tiles_[index / kTileQuads][index % kTileQuads * 4 + i];
      if constexpr (Config::kSide == 4) {  // part p of row r is in lane 20 * p + r
        sum += from_lane(lane() + 20, sum);
        sum += from_lane(lane() + 40, sum);
      }
      sums[i] = sum;
    }
    return sums;
  }

  // Where a holder's quad starts.
  static TB_FN Coord coord(u32 index, u32 holder) {
    const u32 tile = index / kTileQuads;
    return {tile % kRowTiles * Config::kSide + holder % Config::kSide,
            tile / kRowTiles * Config::kSide + index % kTileQuads * 8 + holder / Config::kSide * 4};
  }

 private:
  using Tile = Vector<float, 4 * kTileQuads>;

  // The builtins take eight words, and read four of them for FP4.
  static TB_FN Vector<int, 8> widen(Words codes) {
    return __builtin_shufflevector(Vector<int, 4>(codes), Vector<int, 4>{}, 0, 1, 2, 3, 4, 5, 6, 7);
  }

  template <int kByteX, int kByteY>
  static TB_FN void mfma(Tile& sums, Words x, u32 x_scales, Words y, u32 y_scales) {
    constexpr int kE2m1 = 4;
    if constexpr (Config::kSide == 32) {
      sums = __builtin_amdgcn_mfma_scale_f32_32x32x64_f8f6f4(widen(x), widen(y), sums, kE2m1, kE2m1, kByteX,
                                                             x_scales, kByteY, y_scales);
    } else {
      sums = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(widen(x), widen(y), sums, kE2m1, kE2m1, kByteX,
                                                              x_scales, kByteY, y_scales);
    }
  }

  static TB_FN float from_lane(u32 source, float value) {
    return bit_cast<float>(__builtin_amdgcn_ds_bpermute(static_cast<int>(4 * source), bit_cast<int>(value)));
  }

  Tile tiles_[kRowTiles * kColumnTiles] = {};
};

}  // namespace tilebook::gfx950

// Reads A and B from global memory. Axes: TILE_M, TILE_K, LOAD_B, LOAD_SCALES; the constant SHUFFLED_B.
#pragma once

#include "aiter.hpp"
#include "mfma.hpp"
#include "quantize.hpp"

namespace tilebook::gfx950 {

constexpr u32 kChunkGroups = TILE_K / 32;
constexpr u32 kChunks = ceil_div(kGroups, kChunkGroups);

// One of `kParts` nearly equal shares of `kTotal` chunks of K. All take the same number of turns. Beyond its
// end a share reads zeros for codes and scales alike, so padding that holds NaN is never multiplied.
template <u32 kTotal, u32 kParts>
class Share {
 public:
  static constexpr u32 kTurns = ceil_div(kTotal, kParts);

  TB_FN explicit Share(u32 part, u32 first_chunk = 0)
      : first_(first_chunk + part * kTotal / kParts),
        end_(smaller((first_chunk + (part + 1) * kTotal / kParts) * kChunkGroups, kGroups)) {}

  TB_FN u32 group(u32 turn) const { return (first_ + turn) * kChunkGroups; }
  TB_FN bool has(u32 group) const { return (kTotal % kParts == 0 && kK % TILE_K == 0) || group < end_; }

 private:
  u32 first_, end_;
};

// Quantized rows with shuffled scales, from row `first` on, of a matrix of `rows`. Both are multiples of 16
// or SIDE.
template <bool kShuffled, int kCodePolicy = 0, int kScalePolicy = 0>
class Packed {
 public:
  TB_FN Packed(const u8* codes, const u8* scales, u32 first, u32 rows)
      : first_(first % 32),
        codes_(codes + u64{first - first_} * (kK / 2), reach(first, rows) * (kK / 2)),
        scales_(scales + u64{first - first_} * kScaleRow,
                ceil_div(reach(first, rows), 32U) * 32 * kScaleRow) {}

  // Both shuffles are a sum of a part that a wave shares and a lane's own part, which is worked out once.
  TB_FN Words codes(u32 row, u32 group, u32 own_row, u32 own_group, bool wanted) const {
    return codes_.load<16, kCodePolicy>(codes_offset(first_ + row, group) + codes_offset(own_row, own_group),
                                        wanted);
  }

  template <int kBytes>
  TB_FN u32 scales(u32 row, u32 group, u32 own_row, u32 own_group, bool wanted) const {
    const u32 offset = shuffled_scale_offset(first_ + row, group, kGroups) +
                       shuffled_scale_offset(own_row, own_group, kGroups);
    return scales_.load<kBytes, kScalePolicy>(offset, wanted);
  }

 private:
  static constexpr u32 kScaleRow = padded_groups(kGroups);
  static constexpr u32 kReach = 288;  // rows: no workgroup reads further from the start of its block of 32

  static TB_FN u32 reach(u32 first, u32 rows) { return smaller(rows - first / 32 * 32, kReach); }

  static TB_FN u32 codes_offset(u32 row, u32 group) {
    return kShuffled ? shuffled_codes_offset(row, group, kGroups) : 16 * (row * kGroups + group);
  }

  u32 first_;
  Window codes_, scales_;
};

// A wave's `kTiles` tiles of such rows, from `row` on, `kSteps` steps at a time.
template <class Source, int kTiles, int kSteps>
struct PackedTiles {
  // One load brings the scales of two tiles, and of two steps too unless the second could be padding.
  static constexpr int kTilesInWord = SIDE == 16 && kTiles % 2 == 0 ? 2 : 1;
  static constexpr int kStepsInWord = kTilesInWord == 2 && kSteps % 2 == 0 && kGroups % 8 == 0 ? 2 : 1;
  using Loaded = Fragments<kTiles, kSteps, kTilesInWord, kStepsInWord>;

  Source source;
  u32 row = 0;

  // Scales come with the last tile that shares them, when the ones that they replace are used up.
  template <class Share>
  TB_FN void load_tile(Loaded& into, int tile, const Share& share, u32 first_group) const {
    TB_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      const u32 group = first_group + step * kStepGroups;
      const bool wanted = share.has(group + lane_group());
      into.codes[tile][step] = source.codes(row + tile * SIDE, group, lane_row(), lane_group(), wanted);
      if ((tile + 1) % kTilesInWord != 0 || step % kStepsInWord != 0) continue;
      into.scales[tile / kTilesInWord][step / kStepsInWord] =
          source.template scales<kTilesInWord * kStepsInWord>(row + (tile + 1 - kTilesInWord) * SIDE, group,
                                                              lane_row(), lane_group(), wanted);
    }
  }

  template <class Share>
  TB_FN void load(Loaded& into, const Share& share, u32 first_group) const {
    TB_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) load_tile(into, tile, share, first_group);
  }
};

using Weights = Packed<SHUFFLED_B != 0, cache_policy(LOAD_B), cache_policy(LOAD_SCALES)>;

// The workspace that a first step fills: A's codes and then its scales, both shuffled as B's are.
TB_FN u64 quantized_scales_start(u32 M) { return u64{ceil_div(M, 32U)} * 32 * (kK / 2); }

TB_FN Packed<true> quantized_rows(const u8* workspace, u32 first, u32 M) {
  return {workspace, workspace + quantized_scales_start(M), first, ceil_div(M, 16U) * 16};
}

// A tile's rows of bf16 A. Those beyond M read as zeros.
class RawRows {
 public:
  TB_FN RawRows(const u8* a, u32 first, u32 M)
      : window_(a + u64{first} * (2 * kK), smaller<u32>(M - first, TILE_M) * (2 * kK)) {}

  // The `index`th eight values from the start of a group.
  TB_FN Words load(u32 row, u32 group, u32 index, bool wanted) const {
    return window_.load<16>(row * (2 * kK) + 64 * group + 16 * index, wanted);
  }

 private:
  Window window_;
};

// The groups that a lane gives to the MFMA, before it has quantized them.
template <int kTiles, int kSteps>
struct RawFragments {
  GroupPart<1> groups[kTiles][kSteps];

  TB_FN Fragments<kTiles, kSteps> ready() const {
    Fragments<kTiles, kSteps> quantized;
    TB_UNROLL
    for (int i = 0; i < kTiles * kSteps; ++i) {
      const int tile = i / kSteps, step = i % kSteps;
      quantized.scales[tile][step] = groups[tile][step].scale();
      quantized.codes[tile][step] = groups[tile][step].codes(quantized.scales[tile][step]);
    }
    return quantized;
  }
};

// As PackedTiles, for bf16 rows.
template <int kTiles, int kSteps>
struct RawTiles {
  using Loaded = RawFragments<kTiles, kSteps>;

  RawRows rows;

  template <class Share>
  TB_FN void load(Loaded& into, const Share& share, u32 first_group) const {
    TB_UNROLL
    for (int i = 0; i < kTiles * kSteps * 4; ++i) {
      const int tile = i / 4 / kSteps, step = i / 4 % kSteps;
      const u32 group = first_group + step * kStepGroups + lane_group();
      into.groups[tile][step].values[i % 4] =
          rows.load(tile * SIDE + lane_row(), group, i % 4, share.has(group));
    }
  }
};

}  // namespace tilebook::gfx950

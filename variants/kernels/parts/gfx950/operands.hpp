// Reads A and B from global memory.
#pragma once

#include "../../layouts/aiter.hpp"
#include "mfma.hpp"
#include "quantize.hpp"

namespace tilebook::gfx950 {

// One of `kParts` nearly equal shares of `kTotal` chunks of K. All take the same number of turns. Beyond its
// end a share reads zeros for codes and scales alike, so padding that holds NaN is never multiplied.
template <class Config, u32 kTotal, u32 kParts>
class KRange {
 public:
  static constexpr u32 kTurns = ceil_div(kTotal, kParts);

  TB_FN explicit KRange(u32 part, u32 first_chunk = 0)
      : first_(first_chunk + part * kTotal / kParts),
        end_(smaller((first_chunk + (part + 1) * kTotal / kParts) * Config::kChunkGroups, Config::kGroups)) {}

  TB_FN u32 group(u32 turn) const { return (first_ + turn) * Config::kChunkGroups; }
  TB_FN bool has(u32 group) const {
    return (kTotal % kParts == 0 && Config::kK % Config::kTileK == 0) || group < end_;
  }

 private:
  u32 first_, end_;
};

// Quantized rows with shuffled scales, from row `first` on, of a matrix of `rows`. Both are multiples of 16
// or kSide.
template <class Config, bool kShuffled, int kCodePolicy = 0, int kScalePolicy = 0>
class Packed {
 public:
  TB_FN Packed(const u8* codes, const u8* scales, u32 first, u32 rows)
      : first_(first % 32),
        codes_(codes + u64{first - first_} * (Config::kK / 2), reach(first, rows) * (Config::kK / 2)),
        scales_(scales + u64{first - first_} * kScaleRow,
                ceil_div(reach(first, rows), 32U) * 32 * kScaleRow) {}

  // Both shuffles are a sum of a part that a wave shares and a lane's own part, which is worked out once.
  TB_FN Words codes(u32 row, u32 group, u32 own_row, u32 own_group, bool wanted) const {
    return codes_.load<16, kCodePolicy>(codes_offset(first_ + row, group) + codes_offset(own_row, own_group),
                                        wanted);
  }

  template <int kBytes>
  TB_FN u32 scales(u32 row, u32 group, u32 own_row, u32 own_group, bool wanted) const {
    const u32 offset = shuffled_scale_offset(first_ + row, group, Config::kGroups) +
                       shuffled_scale_offset(own_row, own_group, Config::kGroups);
    return scales_.load<kBytes, kScalePolicy>(offset, wanted);
  }

 private:
  static constexpr u32 kScaleRow = padded_groups(Config::kGroups);
  static constexpr u32 kReach = 288;  // rows: no workgroup reads further from the start of its block of 32

  static TB_FN u32 reach(u32 first, u32 rows) { return smaller(rows - first / 32 * 32, kReach); }

  static TB_FN u32 codes_offset(u32 row, u32 group) {
    return kShuffled ? shuffled_codes_offset(row, group, Config::kGroups)
                     : 16 * (row * Config::kGroups + group);
  }

  u32 first_;
  BufferResource codes_, scales_;
};

// A wave's `kTiles` tiles of such rows, from `row` on, `kSteps` steps at a time.
template <class Config, class Source, int kTiles, int kSteps>
struct PackedTiles {
  // One load brings the scales of two tiles, and of two steps too unless the second could be padding.
  static constexpr int kTilesInWord = Config::kSide == 16 && kTiles % 2 == 0 ? 2 : 1;
  static constexpr int kStepsInWord =
      kTilesInWord == 2 && kSteps % 2 == 0 && Config::kGroups % 8 == 0 ? 2 : 1;
  using Loaded = Fragments<kTiles, kSteps, kTilesInWord, kStepsInWord>;

  Source source;
  u32 row = 0;

  // Scales come with the last tile that shares them, when the ones that they replace are used up.
  template <class KRange>
  TB_FN void load_tile(Loaded& into, int tile, const KRange& range, u32 first_group) const {
    TB_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      const u32 group = first_group + step * Config::kStepGroups;
      const bool wanted = range.has(group + lane_group<Config>());
      into.codes[tile][step] =
          source.codes(row + tile * Config::kSide, group, lane_row<Config>(), lane_group<Config>(), wanted);
      if ((tile + 1) % kTilesInWord != 0 || step % kStepsInWord != 0) continue;
      into.scales[tile / kTilesInWord][step / kStepsInWord] =
          source.template scales<kTilesInWord * kStepsInWord>(row + (tile + 1 - kTilesInWord) * Config::kSide,
                                                              group, lane_row<Config>(), lane_group<Config>(),
                                                              wanted);
    }
  }

  template <class KRange>
  TB_FN void load(Loaded& into, const KRange& range, u32 first_group) const {
    TB_UNROLL
    for (int tile = 0; tile < kTiles; ++tile) load_tile(into, tile, range, first_group);
  }
};

// The workspace that a first step fills: A's codes and then its scales, both shuffled as B's are.
template <class Config>
TB_FN u64 quantized_scales_start(u32 M) {
  return u64{ceil_div(M, 32U)} * 32 * (Config::kK / 2);
}

template <class Config>
TB_FN Packed<Config, true> quantized_rows(const u8* workspace, u32 first, u32 M) {
  return {workspace, workspace + quantized_scales_start<Config>(M), first, ceil_div(M, 16U) * 16};
}

// A tile's rows of bf16 A. Those beyond M read as zeros.
template <class Config>
class RawRows {
 public:
  TB_FN RawRows(const u8* a, u32 first, u32 M)
      : buffer_(a + u64{first} * (2 * Config::kK),
                smaller<u32>(M - first, Config::kTileM) * (2 * Config::kK)) {}

  // The `index`th eight values from the start of a group.
  TB_FN Words load(u32 row, u32 group, u32 index, bool wanted) const {
    return buffer_.load<16>(row * (2 * Config::kK) + 64 * group + 16 * index, wanted);
  }

 private:
  BufferResource buffer_;
};

// The groups that a lane gives to the MFMA, before it has quantized them.
template <class Config, int kTiles, int kSteps>
struct RawFragments {
  GroupPart<Config, 1> groups[kTiles][kSteps];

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

}  // namespace tilebook::gfx950

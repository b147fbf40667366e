// TILE_M by TILE_K of A in LDS, and the three ways to fill it. A loader first fetches into registers and
// later stores, so that other work can hide the loads.
#pragma once

#include "../tiled.hpp"

using Config = TiledConfig;

constexpr u32 kThreads = WAVES * kLanes;

// A tile may be lower than the instruction. The lanes left over repeat its rows, and their sums are dropped.
TB_FN u32 slab_row(int tile) { return (tile * SIDE + lane_row<Config>()) % TILE_M; }

// The scales after each row's codes also shift the next row to other banks.
struct QuantizedSlab {
  struct Row {
    Words codes[Config::kChunkGroups];
    u8 scales[Config::kChunkGroups];
  } rows[TILE_M];

  template <int kTiles, int kSteps>
  TB_FN Fragments<kTiles, kSteps> read(u32 first_group) const {
    Fragments<kTiles, kSteps> fragments;
    TB_UNROLL
    for (int i = 0; i < kTiles * kSteps; ++i) {
      const int tile = i % kTiles, step = i / kTiles;
      const u32 group = first_group + step * Config::kStepGroups + lane_group<Config>();
      fragments.codes[tile][step] = rows[slab_row(tile)].codes[group];
      fragments.scales[tile][step] = rows[slab_row(tile)].scales[group];
    }
    return fragments;
  }
};

// bf16, which each wave quantizes after reading it.
struct RawSlab {
  Words rows[TILE_M][4 * Config::kChunkGroups + (PAD ? 1 : 0)];

  template <int kTiles, int kSteps>
  TB_FN Fragments<kTiles, kSteps> read(u32 first_group) const {
    RawFragments<Config, kTiles, kSteps> raw;
    TB_UNROLL
    for (int i = 0; i < kTiles * kSteps * 4; ++i) {
      const int tile = i / 4 / kSteps, step = i / 4 % kSteps;
      const u32 group = first_group + step * Config::kStepGroups + lane_group<Config>();
      raw.groups[tile][step].values[i % 4] = rows[slab_row(tile)][4 * group + i % 4];
    }
    return raw.ready();
  }
};

// Deals a slab's groups to the threads, `kSharers` threads for each, in as many rounds as that takes.
// Neighbours go along K, or down 16 rows, whichever is adjacent in memory.
template <u32 kSharers, bool kDown = false>
struct ThreadMap {
  static constexpr u32 kItems = TILE_M * Config::kChunkGroups * kSharers;
  static constexpr u32 kRounds = ceil_div(kItems, kThreads);

  u32 row, group, sharer;
  bool real;

  TB_FN explicit ThreadMap(u32 round) {
    const u32 item = round * kThreads + threadIdx.x, index = item / kSharers;
    real = kItems % kThreads == 0 || item < kItems;
    sharer = item % kSharers;
    group = (kDown ? index / 16 : index) % Config::kChunkGroups;
    row = kDown ? index / (16 * Config::kChunkGroups) * 16 + index % 16 : index / Config::kChunkGroups;
    // Workgroups that read the same rows start at different ones.
    row = (ROTATE ? row + blockIdx.x : row) % TILE_M;
  }
};

// Fetches bf16 rows.
template <u32 kSharers>
class RawFetcher {
 public:
  TB_FN RawFetcher(const u8* a, u32 first, u32 M) : rows_(a, first, M) {}

  template <class KRange>
  TB_FN void fetch(const KRange& range, u32 first_group) {
    constexpr u32 kWords = GroupPart<Config, kSharers>::kWords;
    TB_UNROLL
    for (u32 i = 0; i < kRounds * kWords; ++i) {
      const ThreadMap<kSharers> mine(i / kWords);
      const u32 group = first_group + mine.group;
      held_[i / kWords].values[i % kWords] =
          rows_.load(mine.row, group, mine.sharer * kWords + i % kWords, mine.real && range.has(group));
    }
  }

 protected:
  static constexpr u32 kRounds = ThreadMap<kSharers>::kRounds;

  GroupPart<Config, kSharers> held_[kRounds];

 private:
  RawRows<Config> rows_;
};

struct QuantizingLoader : RawFetcher<SHARERS> {
  using RawFetcher::RawFetcher;
  using Slab = QuantizedSlab;

  TB_FN void store(Slab& slab) const {
    TB_UNROLL
    for (u32 round = 0; round < kRounds; ++round) {
      const ThreadMap<SHARERS> mine(round);
      const u32 scale = held_[round].scale();
      if (!mine.real) continue;
      Slab::Row& row = slab.rows[mine.row];
      reinterpret_cast<GroupPart<Config, SHARERS>::Codes*>(&row.codes[mine.group])[mine.sharer] =
          held_[round].codes(scale);
      if (mine.sharer == 0) row.scales[mine.group] = scale;
    }
  }
};

struct RawLoader : RawFetcher<4> {
  using RawFetcher::RawFetcher;
  using Slab = RawSlab;

  TB_FN void store(Slab& slab) const {
    TB_UNROLL
    for (u32 round = 0; round < kRounds; ++round) {
      const ThreadMap<4> mine(round);
      if (mine.real) slab.rows[mine.row][4 * mine.group + mine.sharer] = held_[round].values[0];
    }
  }
};

// Copies what a first step has quantized.
class CopyingLoader {
 public:
  using Slab = QuantizedSlab;

  TB_FN CopyingLoader(const u8* workspace, u32 first, u32 M)
      : rows_(quantized_rows<Config>(workspace, first, M)) {}

  template <class KRange>
  TB_FN void fetch(const KRange& range, u32 first_group) {
    TB_UNROLL
    for (u32 round = 0; round < Mine::kRounds; ++round) {
      const Mine mine(round);
      const bool wanted = mine.real && range.has(first_group + mine.group);
      codes_[round] = rows_.codes(0, first_group, mine.row, mine.group, wanted);
      scales_[round] = rows_.scales<1>(0, first_group, mine.row, mine.group, wanted);
    }
  }

  TB_FN void store(Slab& slab) const {
    TB_UNROLL
    for (u32 round = 0; round < Mine::kRounds; ++round) {
      const Mine mine(round);
      if (!mine.real) continue;
      slab.rows[mine.row].codes[mine.group] = codes_[round];
      slab.rows[mine.row].scales[mine.group] = scales_[round];
    }
  }

 private:
  using Mine = ThreadMap<1, true>;

  Packed<Config, true> rows_;
  Words codes_[Mine::kRounds];
  u32 scales_[Mine::kRounds];
};

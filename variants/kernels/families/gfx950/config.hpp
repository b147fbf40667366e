// The axes of base.toml, as the gfx950 parts take them. Each family derives its `Config` from this.
#pragma once

#include "../../parts/gfx950/first_step.hpp"

using namespace tilebook;
using namespace tilebook::gfx950;

struct BaseConfig {
  // Every family compiles N and K in, so that loops have fixed counts and most guards fold away.
  static constexpr u32 kN = TB_N, kK = TB_K;
  static constexpr int kSide = SIDE, kTileM = TILE_M, kTileN = TILE_N, kTileK = TILE_K, kWaves = WAVES;
  static constexpr Name kStoreC = STORE_C, kConvert = CONVERT;
  static constexpr bool kPriority = PRIORITY;

  // A group is 32 values that share a scale. A step is one instruction's K, and a chunk is a tile's.
  static constexpr u32 kGroups = kK / 32, kStepGroups = kLanes / kSide, kChunkGroups = kTileK / 32;
  static constexpr u32 kChunks = ceil_div(kGroups, kChunkGroups);
  static constexpr int kChunkSteps = kChunkGroups / kStepGroups;
};

using Weights = Packed<BaseConfig, SHUFFLED_B != 0, cache_policy(LOAD_B), cache_policy(LOAD_SCALES)>;

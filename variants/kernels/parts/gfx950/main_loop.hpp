// A wave's loop over its share of K, with both operands going straight from global memory to registers.
#pragma once

#include "operands.hpp"

namespace tilebook::gfx950 {

// Loads return in order, so what a turn needs is asked for before what the next one does. The last turn is
// apart, and asks for nothing.
template <class Config, class Sums, class TilesOfA, class TilesOfB, class KRange>
TB_FN void main_loop(Sums& sums, const TilesOfA& a_tiles, const TilesOfB& b_tiles, const KRange& range) {
  typename TilesOfA::Loaded a;
  typename TilesOfB::Loaded b;
  if constexpr (Config::kPrefetchA) a_tiles.load(a, range, range.group(0));
  if constexpr (Config::kPrefetchB != "none") b_tiles.load(b, range, range.group(0));

  const auto take_turn = [&]<bool kMore>(u32 turn) TB_INLINED {
    if constexpr (!Config::kPrefetchA) a_tiles.load(a, range, range.group(turn));
    if constexpr (Config::kPrefetchB == "none") b_tiles.load(b, range, range.group(turn));
    keep_order();
    const auto a_now = a;
    const auto b_now = b;
    const u32 next = range.group(turn + 1);
    if constexpr (kMore && Config::kPrefetchA) a_tiles.load(a, range, next);
    if constexpr (kMore && Config::kPrefetchB == "ahead") b_tiles.load(b, range, next);
    keep_order();
    sums.add(a_now.ready(), b_now, [&]<int kTile>() TB_INLINED {
      if constexpr (kMore && Config::kPrefetchB == "interleaved") {
        b_tiles.load_tile(b, kTile, range, next);
        keep_order();
      }
    });
  };
#pragma unroll Config::kUnroll
  for (u32 turn = 0; turn + 1 < KRange::kTurns; ++turn) take_turn.template operator()<true>(turn);
  take_turn.template operator()<false>(KRange::kTurns - 1);
}

}  // namespace tilebook::gfx950

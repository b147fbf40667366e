// A wave's loop over its share of K, with both operands going straight from global memory to registers.
// Axes: PREFETCH_A, PREFETCH_B, UNROLL.
#pragma once

#include "operands.hpp"

namespace tilebook::gfx950 {

constexpr int kChunkSteps = kChunkGroups / kStepGroups;

// Loads return in order, so what a turn needs is asked for before what the next one does. The last turn is
// apart, and asks for nothing.
template <class Sums, class TilesOfA, class TilesOfB, class Share>
TB_FN void stream(Sums& sums, const TilesOfA& a_tiles, const TilesOfB& b_tiles, const Share& share) {
  typename TilesOfA::Loaded a;
  typename TilesOfB::Loaded b;
  if constexpr (PREFETCH_A) a_tiles.load(a, share, share.group(0));
  if constexpr (PREFETCH_B != "none") b_tiles.load(b, share, share.group(0));

  const auto take_turn = [&]<bool kMore>(u32 turn) TB_INLINED {
    if constexpr (!PREFETCH_A) a_tiles.load(a, share, share.group(turn));
    if constexpr (PREFETCH_B == "none") b_tiles.load(b, share, share.group(turn));
    keep_order();
    const auto a_now = a;
    const auto b_now = b;
    const u32 next = share.group(turn + 1);
    if constexpr (kMore && PREFETCH_A) a_tiles.load(a, share, next);
    if constexpr (kMore && PREFETCH_B == "ahead") b_tiles.load(b, share, next);
    keep_order();
    sums.add(a_now.ready(), b_now, [&]<int kTile>() TB_INLINED {
      if constexpr (kMore && PREFETCH_B == "interleaved") {
        b_tiles.load_tile(b, kTile, share, next);
        keep_order();
      }
    });
  };
#pragma unroll UNROLL
  for (u32 turn = 0; turn + 1 < Share::kTurns; ++turn) take_turn.template operator()<true>(turn);
  take_turn.template operator()<false>(Share::kTurns - 1);
}

}  // namespace tilebook::gfx950

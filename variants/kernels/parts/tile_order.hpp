// Which tile of the result a block takes. The order decides what blocks that run together share in L2.
#pragma once

#include <tilebook/kernel.hpp>

namespace tilebook {

// A tile's place along the tokens and along the weights.
struct TileIndex {
  u32 m, n;
};

// Tiles go along the weights first, in bands of kBand tiles of tokens, so that blocks which run together
// share both operands. Each kCluster consecutive tiles have the same tokens, and `tiles_n` is a multiple of
// that.
template <u32 kBand, int kCluster>
TB_FN TileIndex banded_order(u32 tile, u32 tiles_m, u32 tiles_n) {
  u32 m = tile / (kBand * tiles_n) * kBand;
  u32 n = tile % (kBand * tiles_n);
  if constexpr (kBand > 1) {
    const u32 height = smaller(kBand, tiles_m - m);
    m += n / kCluster % height;
    n = n / kCluster / height * kCluster + n % kCluster;
  }
  return {m, n};
}

// AMD's chips deal workgroups to their eight XCDs in turn. Each XCD gets a run of tiles of weights, for all
// tokens, so no two L2 caches fetch the same weights.
TB_FN TileIndex xcd_order(u32 tile, u32 tiles_m, u32 tiles_n) {
  const u32 count = tiles_m * tiles_n, xcd = tile % 8;
  const u32 place = xcd * (count / 8) + smaller(xcd, count % 8) + tile / 8;
  const u32 n = place / tiles_m;
  return {place % tiles_m, n};
}

}  // namespace tilebook

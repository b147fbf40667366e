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

// Some of one tile's steps along K.
struct TileSteps {
  u32 tile, first, end;
};

// Stream-K. Workers take the first tiles whole and in turn. The steps of the last `streamed` tiles are dealt
// out evenly, in runs, to the first `sharers` workers, each of which must get at least one.
//
// A worker goes through its run from the last tile to the first. So the one part of a tile that it does not
// finish comes first, and the parts that it needs are those of lower workers, which wait for nobody before
// they hand them over. Blocks start in the order of their numbers, so they need not all be resident.
class StreamedOrder {
 public:
  TB_FN StreamedOrder(u32 worker, u32 workers, u32 tiles, u32 steps, u32 streamed, u32 sharers)
      : workers_(workers),
        steps_(steps),
        whole_(tiles - streamed),
        total_(streamed * steps),
        sharers_(sharers),
        tile_(worker),
        start_(start_of(worker)),
        end_(start_of(worker + 1)) {}

  // False once the worker has no more.
  TB_FN bool next(TileSteps& out) {
    if (tile_ < whole_) {
      out = {tile_, 0, steps_};
      tile_ += workers_;
      return true;
    }
    if (end_ == start_) return false;
    const u32 index = (end_ - 1) / steps_;
    const u32 first = larger(start_, index * steps_);
    out = {whole_ + index, first - index * steps_, end_ - index * steps_};
    end_ = first;
    return true;
  }

  // Whether steps of this streamed tile come before the worker's run.
  TB_FN bool starts_inside(u32 worker, u32 tile) const { return start_of(worker) > (tile - whole_) * steps_; }

 private:
  TB_FN u32 start_of(u32 worker) const { return total_ * smaller(worker, sharers_) / sharers_; }

  u32 workers_, steps_, whole_, total_, sharers_;
  u32 tile_, start_, end_;
};

}  // namespace tilebook

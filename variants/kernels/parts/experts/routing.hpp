// What a block learns from the slots' indices: where each expert's rows and tiles lie. It uses no cross-lane
// instruction, so it suits any GPU.
#pragma once

#include <tilebook/gpu.hpp>

#include "tiles.hpp"

namespace tilebook::experts {

// It lives in 12 bytes of shared memory for each expert, and 256 more. Each expert's rows start at a multiple
// of kStep. A block first calls `count` or `read_counts`, and then `place`, with all its threads.
template <u32 kStep>
class Routing {
 public:
  TB_FN Routing(u8* shared, int experts, u32 tile_m)
      : run_sums_(reinterpret_cast<u32*>(shared)), experts_(experts), tile_m_(tile_m) {}

  // Calls visit(slot, expert) for each slot that names an expert, after a barrier.
  template <class Visit>
  TB_FN void count(const i64* index, u32 slots, const Visit& visit) const {
    constexpr u32 kLoads = 4;
    for (u32 first = 0; first < slots; first += kLoads * blockDim.x) {
      i64 chosen[kLoads];
      TB_UNROLL
      for (u32 i = 0; i < kLoads; ++i) {
        const u32 slot = first + i * blockDim.x + threadIdx.x;
        chosen[i] = slot < slots ? index[slot] : -1;
      }
      if (first == 0) {  // while the first loads are in flight
        for (u32 expert = threadIdx.x; expert < experts_; expert += blockDim.x) counts()[expert] = 0;
        __syncthreads();
      }
      TB_UNROLL
      for (u32 i = 0; i < kLoads; ++i) {
        if (!is_expert(chosen[i], experts_)) continue;
        atomicAdd(counts() + chosen[i], 1U);
        visit(first + i * blockDim.x + threadIdx.x, static_cast<u32>(chosen[i]));
      }
    }
  }

  // Takes the counts that another block has made.
  TB_FN void read_counts(const u32* given) const {
    for (u32 expert = threadIdx.x; expert < experts_; expert += blockDim.x) counts()[expert] = given[expert];
  }

  // Each of kRuns threads adds up a run of experts, and then goes over it again from the earlier runs' sums.
  TB_FN void place() const {
    const u32 run = threadIdx.x;
    const u32 length = ceil_div(experts_, kRuns);
    const auto add_run = [&](u32 rows, u32 tiles) {
      for (u32 expert = run * length; expert < smaller((run + 1) * length, experts_); ++expert) {
        first_rows()[expert] = rows;
        rows += ceil_div(counts()[expert], kStep) * kStep;
        tile_ends()[expert] = tiles += ceil_div(counts()[expert], tile_m_);
      }
      return make_uint2(rows, tiles);
    };
    uint2* const sums = reinterpret_cast<uint2*>(run_sums_);
    __syncthreads();
    if (run < kRuns) sums[run] = add_run(0, 0);
    __syncthreads();
    if (run < kRuns) {
      u32 rows = 0, tiles = 0;
      TB_UNROLL
      for (u32 before = 0; before < kRuns - 1; ++before) {
        const uint2 sum = sums[before];
        rows += before < run ? sum.x : 0;
        tiles += before < run ? sum.y : 0;
      }
      add_run(rows, tiles);
    }
    __syncthreads();
  }

  TB_FN u32* counts() const { return run_sums_ + 2 * kRuns; }
  TB_FN u32* first_rows() const { return counts() + experts_; }
  TB_FN u32* after() const { return tile_ends() + experts_; }  // the shared memory that follows

  TB_FN u32 tiles() const { return tile_ends()[experts_ - 1]; }
  TB_FN u32 first_tile_of(u32 expert) const { return expert == 0 ? 0 : tile_ends()[expert - 1]; }
  TB_FN u32 tiles_of(u32 expert) const { return tile_ends()[expert] - first_tile_of(expert); }

  TB_FN u32 expert_of(u32 tile) const {
    u32 low = 0;
    for (u32 high = experts_ - 1; low < high;) {
      const u32 middle = (low + high) / 2;
      tile_ends()[middle] > tile ? high = middle : low = middle + 1;
    }
    return low;
  }

  // `index` counts among the expert's own tiles.
  TB_FN Tile tile(u32 expert, u32 index) const {
    return tile_of<kStep>(expert, first_rows()[expert], counts()[expert], tile_m_, index);
  }

 private:
  static constexpr u32 kRuns = 32;

  TB_FN u32* tile_ends() const { return first_rows() + experts_; }

  u32* run_sums_;
  u32 experts_, tile_m_;
};

// The blocks of a sort share the tokens out in order.
TB_FN u32 first_token_of(u32 block, int m) { return static_cast<u32>(u64{block} * m / gridDim.x); }

// Calls put(slot, row) for each slot of this block's tokens, with -1 for one that names no expert. It needs 4
// more bytes of shared memory for each expert.
//
// Every block counts all the slots, so none waits for another. The order of an expert's rows may differ from
// call to call, which changes no result, because each row is multiplied by itself.
template <u32 kStep, class Put>
TB_FN void sort_slots(const Routing<kStep>& routing, const i64* index, int m, int experts, int top_k,
                      const Put& put) {
  const u32 first = first_token_of(blockIdx.x, m) * top_k, end = first_token_of(blockIdx.x + 1, m) * top_k;
  u32* const taken = routing.after();  // of each expert's rows
  for (int expert = threadIdx.x; expert < experts; expert += blockDim.x) taken[expert] = 0;
  routing.count(index, m * top_k, [&](u32 slot, u32 expert) {
    if (slot < first) atomicAdd(taken + expert, 1U);
  });
  routing.place();
  for (u32 slot = first + threadIdx.x; slot < end; slot += blockDim.x) {
    const i64 expert = index[slot];
    put(slot, is_expert(expert, experts)
                  ? static_cast<int>(routing.first_rows()[expert] + atomicAdd(taken + expert, 1U))
                  : -1);
  }
}

}  // namespace tilebook::experts

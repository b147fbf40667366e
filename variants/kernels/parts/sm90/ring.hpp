// The ring of stages in shared memory that a kernel on wgmma multiplies from.
#pragma once

#include <tilebook/ptx/tma.hpp>

#include "../sm80/weights.hpp"

namespace tilebook::cuda {

// What follows from a configuration, which gives Problem, kTileM, kTileN, kTileK, kOperandBytes (of a token's
// value), kWarpgroups, kTeams, kQuantizers, kMulticast and kThreads.
template <class Config>
struct WarpgroupPlan : Config {
  using Weights = typename Config::Problem::Weights;

  static constexpr int kSlabs = Config::kTileN / 64 / Config::kWarpgroups;  // for each warp
  static constexpr int kUnits = Config::kTileK / 64;                        // in a stage
  static constexpr int kTeamUnits = kUnits / Config::kTeams;
  static constexpr int kTeamWarps = 4 * Config::kWarpgroups;
  static constexpr int kMathWarps = Config::kTeams * kTeamWarps;
  static constexpr int kWeightWarp = kMathWarps + 4 * Config::kQuantizers;
  static constexpr int kTokenBytes = Config::kTileK * Config::kTileM * Config::kOperandBytes;
  static constexpr int kSlabBytes = kUnits * Weights::kUnitBytes;
  static constexpr int kWeightBytes = Config::kTileN / 16 * kSlabBytes;
  static constexpr int kStageBytes = kTokenBytes + kWeightBytes + 32;

  static_assert(kUnits % Config::kTeams == 0, "the teams share a stage's units equally");
  static_assert(Config::kTeams == 1 || kSlabs == 1, "in a team, a warp has one slab");
};

// Shared memory holds every stage's tokens, their weights, their barriers, and then the sums' inbox.
template <class Plan>
class Ring {
 public:
  TB_FN explicit Ring(int stages) : stages_(stages), base_(shared_address(shared_memory())) {}

  TB_FN u8* tokens() const { return shared_memory() + stage_ * Plan::kTokenBytes; }
  TB_FN u8* weights() const {
    return shared_memory() + stages_ * Plan::kTokenBytes + stage_ * Plan::kWeightBytes;
  }
  TB_FN u8* inbox() const { return shared_memory() + stages_ * Plan::kStageBytes; }

  TB_FN u32 full() const { return base_ + stages_ * (Plan::kTokenBytes + Plan::kWeightBytes) + 32 * stage_; }
  TB_FN u32 empty() const { return full() + 8; }
  TB_FN u32 landed() const { return full() + 16; }  // the tokens are there, but not yet rounded

  TB_FN void wait_until(u32 barrier) const { wait(barrier, parity_); }
  TB_FN void wait_until_empty() const { wait(empty(), parity_ ^ 1); }  // passes at once the first time round

  TB_FN void advance() {
    if (++stage_ == stages_) {
      stage_ = 0;
      parity_ ^= 1;
    }
  }

  // By one thread of each warp: a warp sets up its barriers one after another.
  TB_FN void init_barriers(int warp) {
    TB_NO_UNROLL
    for (stage_ = warp; stage_ < stages_; stage_ += Plan::kThreads / 32) {
      ptx::mbarrier_init(full(), 1 + (Plan::kQuantizers > 0 ? 4 * Plan::kQuantizers : 1));
      ptx::mbarrier_init(empty(), Plan::kMathWarps * Plan::kMulticast);
      if constexpr (Plan::kQuantizers > 0) ptx::mbarrier_init(landed(), 1);
    }
    stage_ = 0;
  }

 private:
  static TB_FN void wait(u32 barrier, u32 parity) {
    while (!ptx::mbarrier_try_wait(barrier, parity)) {
    }
  }

  int stages_;
  u32 base_;
  int stage_ = 0;
  u32 parity_ = 0;
};

}  // namespace tilebook::cuda

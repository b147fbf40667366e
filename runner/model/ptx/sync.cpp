// Barriers, fences and clusters.
#include <bit>
#include <tilebook/ptx/sync.hpp>

#include "runner/model/ptx/context.hpp"

namespace tilebook::ptx {

using namespace model;

namespace {

struct PreviousStep : State {
  WaitList waiters;
};

}  // namespace

void bar_sync(u32 id, u32 threads) {
  Thread& thread = TB_CALLER();
  if (threads == 0 || threads % kWarpLanes != 0)
    fault("reserved value: bar.sync counts whole warps, not {} threads", threads);
  thread.block.sync(thread, id, threads, "bar.sync");
}

// PTX promises only that the same lane wins each time; the chips take the lowest.
bool elect_one() {
  bool elected = false;
  require_cc(TB_CALLER(), "elect.sync", 90)
      .together(kWholeWarp, "elect.sync", elected,
                [](Lanes<bool> lanes) { lanes[std::countr_zero(lanes.mask)] = true; });
  return elected;
}

void fence_mbarrier_init() { require_cc(TB_CALLER(), "fence.mbarrier_init", 90); }

void fence_proxy_async() { require_cc(TB_CALLER(), "fence.proxy.async", 90).block.shared.fence(); }

u32 cluster_rank() { return require_cc(TB_CALLER(), "clusters", 90).block.rank; }

void cluster_arrive() {
  Thread& thread = require_cc(TB_CALLER(), "clusters", 90);
  thread.block.cluster.arrive(thread);
}

void cluster_wait() {
  Thread& thread = require_cc(TB_CALLER(), "clusters", 90);
  thread.block.cluster.wait(thread);
}

u32 mapa(u32 address, u32 rank) {
  const std::size_t blocks = require_cc(TB_CALLER(), "clusters", 90).block.cluster.blocks.size();
  if (rank >= blocks) fault("out of bounds: mapa names block {} of a cluster of {}", rank, blocks);
  return rank << kRankShift | (address & ((1U << kRankShift) - 1));
}

// The step before has really ended already; `check_global` reports what would have raced with it.
void launch_dependents() { require_cc(TB_CALLER(), "griddepcontrol", 90); }

// It ends as late as it can, so that threads which should have waited go first.
void wait_for_previous_step() {
  Thread& thread = require_cc(TB_CALLER(), "griddepcontrol", 90);
  Cluster& cluster = thread.block.cluster;
  if (cluster.follows_previous_step || !cluster.grid.call().overlap) return;
  WaitList& waiters = cluster.state<PreviousStep>().waiters;
  if (waiters.empty()) {
    cluster.defer(thread, waiters, [&] {
      cluster.follows_previous_step = true;
      waiters.wake_all();
    });
  }
  thread.wait(waiters, "griddepcontrol.wait");
}

void setmaxnreg(int registers) {
  Thread& thread = require_cc(TB_CALLER(), "setmaxnreg", 90);
  if (registers < 24 || registers > 256 || registers % 8 != 0) {
    fault("reserved value: setmaxnreg takes a multiple of 8 from 24 to 256, not {}", registers);
  }
  whole_warp_alike(thread, "setmaxnreg", registers, [] {});
}

}  // namespace tilebook::ptx

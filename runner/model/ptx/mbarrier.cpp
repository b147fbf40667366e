#include "runner/model/ptx/mbarrier.hpp"

#include <cstring>
#include <map>
#include <tilebook/ptx/sync.hpp>

namespace tilebook::model {
namespace {

constexpr i64 kMostCount = (1 << 20) - 1;

// The object's own 8 bytes hold this, so that whatever writes over them is found out.
constexpr u64 kMark = 0x7265697272614D54;

struct Mbarriers : State {
  std::map<u32, Mbarrier> by_offset;
};

}  // namespace

void Mbarrier::initialize(SharedPlace place, u32 arrivals, Site site) {
  if (arrivals < 1 || arrivals > kMostCount)
    fault("reserved value: an mbarrier cannot count {} arrivals", arrivals);
  std::memcpy(place.block->shared.write(place.range(8), site), &kMark, 8);
  Mbarrier& barrier = place.block->state<Mbarriers>().by_offset[place.offset];
  if (!barrier.waiters.empty()) fault("race: this initializes an mbarrier that a thread waits on");
  barrier = {};
  barrier.place_ = place;
  barrier.arrivals_ = barrier.pending_ = arrivals;
  barrier.waiters.describe = [&barrier] {
    return fmt::format("offset {}, in phase {}, lacks {} of {} arrivals and {} bytes", barrier.place_.offset,
                       barrier.phase_, barrier.pending_, barrier.arrivals_, barrier.bytes_);
  };
}

Mbarrier& Mbarrier::at(SharedPlace place) {
  const u8* bytes = place.block->shared.read(place.range(8));
  auto& barriers = place.block->state<Mbarriers>().by_offset;
  const auto found = barriers.find(place.offset);
  if (found == barriers.end() || std::memcmp(bytes, &kMark, 8) != 0) {
    fault("the mbarrier at offset {} in block {} of the cluster {}", place.offset, place.block->rank,
          found == barriers.end() ? "is not initialized" : "has been written over");
  }
  return found->second;
}

void Mbarrier::arrive() {
  if (pending_ == 0) fault("one arrival too many at an mbarrier ({})", waiters.describe());
  --pending_;
  end_phase_if_complete();
}

void Mbarrier::count_bytes(i64 bytes) {
  bytes_ += bytes;
  if (std::abs(bytes_) > kMostCount) fault("reserved value: an mbarrier cannot count {} bytes", bytes_);
  end_phase_if_complete();
}

void Mbarrier::end_phase_if_complete() {
  place_.block->grid.note_progress();
  if (pending_ != 0 || bytes_ != 0) return;
  ++phase_;
  pending_ = arrivals_;
  waiters.wake_all();
}

void start_counted_copy(Thread& thread, SharedPlace target, u32 bytes, SharedPlace barrier,
                        std::function<void(u8*)> write) {
  const WaitList& waiters = Mbarrier::at(barrier).waiters;
  target.block->shared.begin_load(target.range(bytes), thread.site);
  thread.block.cluster.defer(thread, waiters, [=, write = std::move(write)] {
    write(target.block->shared.end_load(target.range(bytes)));
    Mbarrier::at(barrier).count_bytes(-i64{bytes});
  });
}

}  // namespace tilebook::model

namespace tilebook::ptx {

using namespace model;

namespace {

SharedPlace own_barrier(Thread& thread, u32 barrier) {
  return own_place(require_cc(thread, "mbarrier", 90), barrier, 8, "the mbarrier's address");
}

}  // namespace

void mbarrier_init(u32 barrier, u32 arrivals) {
  Thread& thread = TB_CALLER();
  Mbarrier::initialize(own_barrier(thread, barrier), arrivals, thread.site);
}

// After each arrival another warp may go first, and take what this one has released too early.
void mbarrier_arrive(u32 barrier) {
  Thread& thread = TB_CALLER();
  Mbarrier::at(own_barrier(thread, barrier)).arrive();
  thread.yield();
}

void mbarrier_arrive_cluster(u32 barrier) {
  Thread& thread = require_cc(TB_CALLER(), "mbarrier", 90);
  Mbarrier::at(cluster_place(thread, barrier, 8, "the mbarrier's address")).arrive();
  thread.yield();
}

void mbarrier_arrive_expect_tx(u32 barrier, u32 bytes) {
  Thread& thread = TB_CALLER();
  Mbarrier& object = Mbarrier::at(own_barrier(thread, barrier));
  object.count_bytes(bytes);
  object.arrive();
  thread.yield();
}

bool mbarrier_try_wait(u32 barrier, u32 parity) {
  Thread& thread = TB_CALLER();
  if (parity > 1) fault("reserved value: a phase's parity is 0 or 1, not {}", parity);
  Mbarrier& object = Mbarrier::at(own_barrier(thread, barrier));
  if (!object.has_ended(parity)) thread.wait(object.waiters, "mbarrier.try_wait", true);
  return object.has_ended(parity);
}

void st_async_v4(u32 target, float4 v, u32 barrier) {
  Thread& thread = require_cc(TB_CALLER(), "st.async", 90);
  const SharedPlace place = cluster_place(thread, target, 16, "the target of st.async");
  const SharedPlace counter = cluster_place(thread, barrier, 8, "the mbarrier's address");
  if (counter.block != place.block) fault("st.async has its target and its mbarrier in different blocks");
  start_counted_copy(thread, place, sizeof v, counter, [v](u8* bytes) { std::memcpy(bytes, &v, sizeof v); });
}

}  // namespace tilebook::ptx

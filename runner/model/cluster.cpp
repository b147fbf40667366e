#include "runner/model/cluster.hpp"

#include <algorithm>
#include <bit>

#include "runner/model/grid.hpp"

namespace tilebook::model {
namespace {

constexpr unsigned kChoicesPerDraw = 16;
constexpr std::size_t kMostPlacesReported = 6;

}  // namespace

void Barrier::open_if_complete(unsigned live) {
  if (arrived == 0 || arrived < (expected != 0 ? expected : live)) return;
  arrived = 0;
  ++round;
  waiters.wake_all();
}

ThreadBlock::ThreadBlock(Cluster& owner, unsigned place, std::array<unsigned, 3> position)
    : cluster(owner),
      grid(owner.grid),
      rank(place),
      index(position),
      shared(grid),
      live_(grid.block_threads()) {
  for (unsigned number = 0; number < live_; ++number) {
    if (number % grid.lanes() == 0)
      warps.emplace_back(*this, number / grid.lanes(), std::min(grid.lanes(), live_ - number));
    threads.emplace_back(warps.back(), number);
  }
}

std::string ThreadBlock::name() const {
  return fmt::format("{} ({}, {}, {})", grid.is_amd() ? "workgroup" : "block", index[0], index[1], index[2]);
}

void ThreadBlock::sync(Thread& thread, unsigned id, unsigned count, const char* instruction) {
  if (id >= kBarriers) fault("{} names barrier {}, but a block has {}", instruction, id, kBarriers);
  Barrier& barrier = barriers_[id];
  if (barrier.arrived != 0 && barrier.expected != count) {
    fault("{} expects {} threads at barrier {}, where others expect {}", instruction,
          count != 0 ? count : live_, id, barrier.expected != 0 ? barrier.expected : live_);
  }
  const std::uint64_t round = barrier.round;
  barrier.expected = count;
  ++barrier.arrived;
  barrier.open_if_complete(live_);
  if (barrier.round == round) {
    thread.wait(barrier.waiters, instruction);
  } else {
    thread.yield();
  }
}

void ThreadBlock::leave() {
  --live_;
  barriers_[0].open_if_complete(live_);
  if (live_ != 0) return;
  end_states();
  shared.close();
}

// Clusters are numbered as blocks are, x first, and so are the blocks of one.
Cluster::Cluster(Grid& owner, std::uint64_t number) : grid(owner) {
  const KernelCall& call = grid.call();
  for (unsigned rank = 0; rank < grid.cluster_blocks(); ++rank) {
    std::array<unsigned, 3> position{};
    std::uint64_t outer = number;
    unsigned inner = rank;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const unsigned size = call.cluster[axis];
      position[axis] = static_cast<unsigned>(outer % (call.grid[axis] / size)) * size + inner % size;
      outer /= call.grid[axis] / size;
      inner /= size;
    }
    blocks.emplace_back(*this, rank, position);
    live_ += grid.block_threads();
  }
  draw_priorities();
}

void Cluster::defer(const Thread& issuer, const WaitList& waiters, std::function<void()> land) {
  deferred_.push_back({&issuer, issuer.site, &waiters, std::move(land)});
}

void Cluster::arrive(Thread& thread) {
  if (thread.cluster_arrival) fault("the thread arrives at the cluster's barrier twice without waiting");
  thread.cluster_arrival = barrier_.round;
  ++barrier_.arrived;
  barrier_.open_if_complete(live_);
}

void Cluster::wait(Thread& thread) {
  if (!thread.cluster_arrival) fault("the thread waits at the cluster's barrier without having arrived");
  if (thread.cluster_arrival == barrier_.round) {
    thread.wait(barrier_.waiters, "the cluster's barrier");
  } else {
    thread.yield();
  }
  thread.cluster_arrival.reset();
}

void Cluster::leave(const Thread& thread) {
  --live_;
  if (thread.cluster_arrival == barrier_.round) --barrier_.arrived;
  barrier_.open_if_complete(live_);
}

// Fixed priorities let one warp, or one whole block, get as far ahead as the kernel allows, which a fresh
// choice at every turn almost never does.
void Cluster::draw_priorities() {
  const bool by_block = grid.random(2) == 0;
  for (ThreadBlock& block : blocks) {
    const std::uint64_t lead = by_block ? grid.random(1 << 16) << 16 : 0;
    for (Warp& warp : block.warps) warp.priority = lead + grid.random(1 << 16);
  }
  lanes_descend_ = grid.random(2) == 0;
}

Warp* Cluster::choose_warp() {
  if (grid.random(kChoicesPerDraw) == 0) draw_priorities();
  Warp* best = nullptr;
  for (ThreadBlock& block : blocks) {
    for (Warp& warp : block.warps) {
      if (warp.ready != 0 && (best == nullptr || warp.priority > best->priority)) best = &warp;
    }
  }
  return best;
}

void Cluster::run_ready_warps() {
  while (Warp* warp = choose_warp()) {
    for (keep_warp_ = true; keep_warp_ && warp->ready != 0;) {
      const unsigned lane = lanes_descend_ ? std::bit_width(warp->ready) - 1 : std::countr_zero(warp->ready);
      Thread& thread = warp->block.threads[warp->index * grid.lanes() + lane];
      warp->ready &= ~thread.bit();
      thread.resume();
    }
  }
}

// Work that nobody waits for lands only when there is no other.
bool Cluster::land_one() {
  if (deferred_.empty()) return false;
  const auto awaited = [](const Deferred& work) { return !work.waiters->empty(); };
  const auto wanted = std::partition(deferred_.begin(), deferred_.end(), awaited) - deferred_.begin();
  std::swap(deferred_[grid.random(wanted != 0 ? wanted : deferred_.size())], deferred_.back());
  const Deferred work = std::move(deferred_.back());
  deferred_.pop_back();
  try {
    work.land();
  } catch (const Fault& broken) {
    grid.report(broken.what(), *work.issuer, work.site);
  }
  grid.note_progress();
  return true;
}

bool Cluster::time_out_waits() {
  bool any = false;
  for (ThreadBlock& block : blocks) {
    for (Thread& thread : block.threads) any |= thread.time_out();
  }
  return any;
}

bool Cluster::run() {
  for (IdleWatch watch(grid);;) {
    do {
      run_ready_warps();
    } while (land_one());
    if (live_ == 0) return true;
    const bool polling = !pollers.empty();
    pollers.wake_all();
    const bool timed = time_out_waits();
    if (polling) return false;
    if (!timed || watch.is_stuck()) report_deadlock();
  }
}

void Cluster::report_deadlock() const {
  std::vector<Site> sites;
  std::string places;
  for (const ThreadBlock& block : blocks) {
    for (const Thread& thread : block.threads) {
      if (!thread.is_live() || sites.size() == kMostPlacesReported ||
          std::ranges::count(sites, thread.site) != 0)
        continue;
      places += fmt::format("{}{} waits in {} at {}", sites.empty() ? "" : "; ", thread.place(),
                            thread.what_it_awaits(), grid.source_line(thread.site));
      sites.push_back(thread.site);
    }
  }
  throw Error("deadlock: " + places);
}

}  // namespace tilebook::model

#include "runner/model/thread.hpp"

#include <bit>

#include "runner/model/grid.hpp"

namespace tilebook::model {
namespace {

constexpr std::size_t kEngineStackBytes = 32 << 10;
constexpr unsigned kPollsPerTurn = 64;

}  // namespace

void WaitList::wake_all() {
  for (Thread* thread : threads_) thread->warp.ready |= thread->bit();
  threads_.clear();
}

Warp::Warp(ThreadBlock& owner, unsigned number, unsigned lanes)
    : block(owner), index(number), live(~LaneMask{0} >> (kMaxLanes - lanes)), ready(live) {}

LaneMask Warp::join(Thread& thread, LaneMask lanes, const char* instruction, void* operands) {
  if ((lanes & thread.bit()) == 0)
    fault("{} has the mask {:#x}, which leaves out its own lane", instruction, lanes);
  masks_[thread.lane] = lanes;
  instructions_[thread.lane] = instruction;
  operands_[thread.lane] = operands;
  arrived_ |= thread.bit();
  held_ |= thread.bit();
  while ((held_ & thread.bit()) != 0) {
    const LaneMask group = lanes & live;
    if ((arrived_ & group) == group && agrees(group, thread.lane)) {
      arrived_ &= ~group;
      return group;
    }
    thread.suspend(instruction);
  }
  return 0;
}

// A lane that waits with another mask is in an earlier collective call, and may yet come to this one.
bool Warp::agrees(LaneMask group, unsigned lane) const {
  for (LaneMask rest = group; rest != 0; rest &= rest - 1) {
    const int other = std::countr_zero(rest);
    if ((masks_[other] & live) != group) return false;
    if (instructions_[other] != instructions_[lane]) {
      fault("the warp has diverged: this lane is at {} and lane {} at {}", instructions_[lane], other,
            instructions_[other]);
    }
  }
  return true;
}

LaneMask Warp::converge(Thread& thread, bool for_all, const char* instruction, void* operands) {
  sites_[thread.lane] = thread.site;
  operands_[thread.lane] = operands;
  for_all_ = for_all ? for_all_ | thread.bit() : for_all_ & ~thread.bit();
  arrived_ |= thread.bit();
  held_ |= thread.bit();
  while ((held_ & thread.bit()) != 0) {
    if (arrived_ == live) {
      const LaneMask group = first_call();
      if ((group & thread.bit()) != 0) {
        arrived_ &= ~group;
        return group;
      }
      ready |= group;
    }
    thread.suspend(instruction);
  }
  return 0;
}

LaneMask Warp::first_call() const {
  const LaneMask partial = live & ~for_all_;
  LaneMask group = 0;
  Site first = nullptr;
  for (LaneMask rest = partial != 0 ? partial : live; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    if (group == 0 || std::less()(sites_[lane], first)) {
      first = sites_[lane];
      group = 0;
    }
    if (sites_[lane] == first) group |= LaneMask{1} << lane;
  }
  return group;
}

void Warp::release(LaneMask group, const Thread& leader) {
  held_ &= ~group;
  ready |= group & ~leader.bit();
}

void Warp::leave(const Thread& thread) {
  live &= ~thread.bit();
  ready |= arrived_;  // it may have been the one that they waited for
}

Thread::Thread(Warp& owner, unsigned number)
    : warp(owner), block(owner.block), index(number), lane(number % block.grid.lanes()) {}

Thread& Thread::enter(Site site) {
  Thread& thread = current();
  thread.site = site;
  const std::size_t left = thread.fiber_->depth_left(__builtin_frame_address(0));
  if (left < kEngineStackBytes || left >= StackPool::kBytes) {
    fault("the thread needs more than the model's {} KiB of local memory",
          (StackPool::kBytes - kEngineStackBytes) >> 10);
  }
  return thread;
}

void Thread::suspend(const char* instruction) {
  awaited_instruction_ = instruction;
  fiber_->suspend();
}

void Thread::wait(WaitList& list, const char* instruction, bool timed) {
  list.threads_.push_back(this);
  awaited_list_ = &list;
  timed_ = timed;
  suspend(instruction);
  awaited_list_ = nullptr;
  timed_ = false;
}

void Thread::yield() {
  warp.ready |= bit();
  block.cluster.choose_again();
  suspend("");
}

void Thread::poll(const void* address) {
  if (address == last_poll_ || ++polls_ % kPollsPerTurn == 0)
    wait(block.cluster.pollers, "a loop that polls memory");
  last_poll_ = address;
}

void Thread::resume() {
  if (!fiber_) fiber_.emplace(block.grid.stacks(), [this] { block.grid.call_kernel(); });
  running_ = this;
  try {
    if (fiber_->resume()) exit();
  } catch (const Fault& broken) {
    block.grid.report(broken.what(), *this, site);
  }
}

void Thread::exit() {
  end_states();
  fiber_.reset();
  warp.leave(*this);
  block.leave();
  block.cluster.leave(*this);
  block.grid.note_progress();
}

bool Thread::time_out() {
  if (timed_) awaited_list_->wake_all();
  return timed_;
}

std::string Thread::place() const {
  return fmt::format("{}, {} {}, lane {}", block.name(), block.grid.is_amd() ? "wave" : "warp", warp.index,
                     lane);
}

std::string Thread::what_it_awaits() const {
  if (awaited_list_ == nullptr || !awaited_list_->describe) return awaited_instruction_;
  return fmt::format("{} ({})", awaited_instruction_, awaited_list_->describe());
}

}  // namespace tilebook::model

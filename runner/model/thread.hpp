#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runner/model/fault.hpp"
#include "runner/model/fiber.hpp"
#include "runner/model/state.hpp"

/// The first line of every function that kernels call: gives the thread, and notes the line that it is at.
#define TB_CALLER() ::tilebook::model::Thread::enter(__builtin_return_address(0))

namespace tilebook::model {

class Thread;
class ThreadBlock;

using LaneMask = std::uint64_t;
inline constexpr unsigned kMaxLanes = 64;

/// Threads that wait for the same thing.
class WaitList {
 public:
  /// Says more of that thing, for the report of a deadlock.
  std::function<std::string()> describe;

  bool empty() const { return threads_.empty(); }
  void wake_all();

 private:
  friend Thread;
  std::vector<Thread*> threads_;
};

/// The operands of the lanes that run an instruction together.
template <class Operands>
struct Lanes {
  LaneMask mask;
  const std::array<void*, kMaxLanes>& operands;

  bool has(unsigned lane) const { return lane < kMaxLanes && (mask >> lane & 1) != 0; }
  Operands& operator[](unsigned lane) const { return *static_cast<Operands*>(operands[lane]); }
};

/// A warp, or a wave. Its lanes run one at a time, each as far as it can, and meet where an instruction says
/// so.
class Warp : public Stateful<Warp> {
 public:
  Warp(ThreadBlock& owner, unsigned number, unsigned lanes);

  ThreadBlock& block;
  const unsigned index;
  LaneMask live;
  LaneMask ready;
  std::uint64_t priority = 0;

  /// Waits for the live ones of `lanes` to come with the same `instruction`. One of them gets their mask, and
  /// must `release` it; the others get 0 once it has.
  LaneMask join(Thread& thread, LaneMask lanes, const char* instruction, void* operands);

  /// The same, where control flow and not a mask says who takes part: the lanes at the same call. Once every
  /// live lane is at some call, the first in the code goes on; but one that is `for_all` lanes waits for the
  /// others.
  LaneMask converge(Thread& thread, bool for_all, const char* instruction, void* operands);
  void release(LaneMask group, const Thread& leader);
  void leave(const Thread& thread);
  const std::array<void*, kMaxLanes>& operands() const { return operands_; }

 private:
  bool agrees(LaneMask group, unsigned lane) const;
  LaneMask first_call() const;

  LaneMask for_all_ = 0;
  std::array<Site, kMaxLanes> sites_{};
  LaneMask arrived_ = 0;
  LaneMask held_ = 0;
  std::array<LaneMask, kMaxLanes> masks_{};
  std::array<const char*, kMaxLanes> instructions_{};
  std::array<void*, kMaxLanes> operands_{};
};

/// One GPU thread.
class Thread : public Stateful<Thread> {
 public:
  Thread(Warp& owner, unsigned number);

  static Thread& current() { return *running_; }
  static Thread& enter(Site site);

  Warp& warp;
  ThreadBlock& block;
  const unsigned index;  // in its block
  const unsigned lane;
  Site site = nullptr;
  std::optional<std::uint64_t>
      cluster_arrival;  // the round of the cluster's barrier that it has yet to wait for

  LaneMask bit() const { return LaneMask{1} << lane; }
  bool is_live() const { return (warp.live & bit()) != 0; }
  bool on_stack(const void* address) const { return fiber_->depth_left(address) < StackPool::kBytes; }

  /// Sleeps until the list is woken. A `timed` wait also ends when nothing else in the cluster can move.
  void wait(WaitList& list, const char* instruction, bool timed = false);

  /// Lets the scheduler choose a warp again.
  void yield();

  /// Notes a volatile read, and gives way to the other threads if it looks like spinning.
  void poll(const void* address);

  /// Meets the live ones of `lanes`. Then one of them calls `execute(Lanes<Operands>)` for all.
  template <class Operands, class Execute>
  void together(LaneMask lanes, const char* instruction, Operands& operands, Execute execute) {
    const LaneMask group = warp.join(*this, lanes, instruction, &operands);
    if (group == 0) return;
    execute(Lanes<Operands>{group, warp.operands()});
    warp.release(group, *this);
  }

  /// For the scheduler.
  void resume();
  bool time_out();
  std::string place() const;
  std::string what_it_awaits() const;

 private:
  friend Warp;
  void suspend(const char* instruction);
  void exit();

  static inline constinit thread_local Thread* running_ = nullptr;
  const char* awaited_instruction_ = "";
  WaitList* awaited_list_ = nullptr;
  bool timed_ = false;
  const void* last_poll_ = nullptr;
  unsigned polls_ = 0;
  std::optional<Fiber> fiber_;
};

}  // namespace tilebook::model

#pragma once

#include <array>
#include <deque>
#include <functional>
#include <vector>

#include "runner/model/shared_memory.hpp"
#include "runner/model/thread.hpp"

namespace tilebook::model {

class Cluster;
class Grid;

/// Counts threads, and opens when all that it expects have come.
struct Barrier {
  unsigned arrived = 0;
  unsigned expected = 0;  // 0: every thread that has not ended
  std::uint64_t round = 0;
  WaitList waiters;

  void open_if_complete(unsigned live);
};

class ThreadBlock : public Stateful<ThreadBlock> {
 public:
  static constexpr unsigned kBarriers = 16;

  ThreadBlock(Cluster& owner, unsigned place, std::array<unsigned, 3> position);

  Cluster& cluster;
  Grid& grid;
  const unsigned rank;  // in its cluster
  const std::array<unsigned, 3> index;
  SharedMemory shared;
  std::deque<Warp> warps;
  std::deque<Thread> threads;

  bool is_live() const { return live_ != 0; }
  std::string name() const;

  /// Waits at barrier `id` for `count` threads, or for all that have not ended if that is 0.
  void sync(Thread& thread, unsigned id, unsigned count, const char* instruction);
  std::uint64_t barriers_passed() const { return barriers_[0].round; }
  void leave();

 private:
  unsigned live_;
  std::array<Barrier, kBarriers> barriers_;
};

/// Blocks that start together and can reach each other; one block where there are no clusters. It schedules
/// their warps, and lands their asynchronous work only when no thread can move without it.
class Cluster : public Stateful<Cluster> {
 public:
  Cluster(Grid& owner, std::uint64_t number);

  Grid& grid;
  std::deque<ThreadBlock> blocks;
  WaitList pollers;
  bool follows_previous_step = false;  // it has waited for the step that this one overlaps

  /// Puts off `land`, which will wake `waiters`. A fault in it is reported at the present line of `issuer`.
  void defer(const Thread& issuer, const WaitList& waiters, std::function<void()> land);

  /// The two halves of the barrier of all its threads.
  void arrive(Thread& thread);
  void wait(Thread& thread);
  void leave(const Thread& thread);

  void choose_again() { keep_warp_ = false; }

  /// Runs until it ends (true), or until it can only poll memory that another cluster may change.
  bool run();
  [[noreturn]] void report_deadlock() const;

 private:
  struct Deferred {
    const Thread* issuer;
    Site site;
    const WaitList* waiters;
    std::function<void()> land;
  };

  void draw_priorities();
  Warp* choose_warp();
  void run_ready_warps();
  bool land_one();
  bool time_out_waits();

  unsigned live_ = 0;
  bool keep_warp_ = true;
  bool lanes_descend_ = false;
  Barrier barrier_;
  std::vector<Deferred> deferred_;
};

}  // namespace tilebook::model

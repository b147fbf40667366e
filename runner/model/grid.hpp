#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>

#include "runner/launch/device.hpp"
#include "runner/model/cluster.hpp"
#include "runner/model/global_memory.hpp"
#include "runner/model/kernel_module.hpp"

namespace tilebook::model {

/// What the model saw of the last launch.
struct Statistics {
  std::uint64_t blocks = 0;
  std::uint64_t resident_blocks = 0;
  std::uint64_t loads_in_flight = 0;  // the most asynchronous copies into one block at one time
  std::uint64_t bytes_in_flight = 0;  // the most bytes of such copies
  std::uint64_t guesses = 0;          // results that the documents leave open, and the seed decided
};

/// What lasts from launch to launch.
struct Machine {
  Target target;
  GlobalMemory memory;
  StackPool stacks;
  std::mt19937_64 random;
  Statistics statistics;
};

/// One launch of a kernel.
class Grid : public Stateful<Grid> {
 public:
  /// Refuses what the chip would refuse to launch.
  Grid(Machine& machine, const Kernel& kernel, const KernelCall& call);

  /// Runs every block. A broken rule is an Error that names the block, the warp and the source line.
  void run();

  const Target& target() const { return machine_.target; }
  bool is_amd() const { return amd_; }
  const KernelCall& call() const { return call_; }
  const KernelModule& module() const { return *kernel_.module; }
  GlobalMemory& memory() { return machine_.memory; }
  StackPool& stacks() { return machine_.stacks; }
  Statistics& statistics() { return machine_.statistics; }
  unsigned lanes() const { return static_cast<unsigned>(target()[Limit::warp]); }
  unsigned block_threads() const { return call_.block[0] * call_.block[1] * call_.block[2]; }
  unsigned cluster_blocks() const { return call_.cluster[0] * call_.cluster[1] * call_.cluster[2]; }

  /// A seeded number below `limit`.
  std::uint64_t random(std::uint64_t limit) { return machine_.random() % limit; }

  /// The offset in shared memory of a `__shared__` variable. They follow the dynamic part, in order of first
  /// use.
  std::uint32_t place_static(const void* variable, std::size_t bytes, std::size_t alignment);
  std::uint32_t shared_bytes() const { return shared_bytes_; }

  /// Something has changed that a waiting thread could see.
  void note_progress() { ++progress_; }
  std::uint64_t progress() const { return progress_; }

  void call_kernel() const { kernel_.entry(call_.args); }
  std::string source_line(Site site) const { return module().source_line(site); }
  [[noreturn]] void report(std::string_view problem, const Thread& thread, Site site) const;

 private:
  std::uint64_t resident_clusters(bool one_block_each) const;

  Machine& machine_;
  const Kernel& kernel_;
  KernelCall call_;
  bool amd_ = target().backend == "hip";
  std::uint32_t shared_bytes_;
  std::vector<std::pair<const void*, std::uint32_t>> statics_;
  std::uint64_t progress_ = 0;
};

/// Tells a wait that will end from one that never will: its threads have tried many times, and nothing has
/// changed.
class IdleWatch {
 public:
  explicit IdleWatch(const Grid& grid) : grid_(grid), seen_(grid.progress()) {}

  /// Called after each round of tries.
  bool is_stuck() {
    idle_rounds_ = grid_.progress() == seen_ ? idle_rounds_ + 1 : 0;
    seen_ = grid_.progress();
    return idle_rounds_ > kMostIdleRounds;
  }

 private:
  static constexpr int kMostIdleRounds = 256;

  const Grid& grid_;
  std::uint64_t seen_;
  int idle_rounds_ = 0;
};

}  // namespace tilebook::model

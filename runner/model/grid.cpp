#include "runner/model/grid.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <memory>

namespace tilebook::model {
namespace {

struct Occupancy {
  std::int64_t blocks, threads;  // on one multiprocessor
  std::int64_t reserved_shared;  // bytes that the system takes for each block
  std::int64_t shared_step = 1;  // shared memory is given out in multiples of this
};

// NVIDIA: the table of compute capabilities in the CUDA programming guide. AMD: a compute unit has 32 waves,
// and 16 barriers, of which a workgroup of one wave needs none (LLVM's getMaxWorkGroupsPerCU).
Occupancy occupancy_limits(const Target& target, std::int64_t threads) {
  if (target.backend == "hip") return {threads > 64 ? 16 : 32, 2048, 0, target.arch == "gfx950" ? 1280 : 512};
  const std::int64_t reserved = target[Limit::smem_per_sm] - target[Limit::smem];
  if (target[Limit::cc] == 86 || target[Limit::cc] == 87) return {16, 1536, reserved};
  if (target[Limit::cc] == 89 || target[Limit::cc] >= 110) return {24, 1536, reserved};
  return {32, 2048, reserved};
}

std::int64_t round_up(std::int64_t value, std::int64_t step) { return (value + step - 1) / step * step; }

// A kernel with `__cluster_dims__` gets those clusters, and its launch may only repeat them.
std::array<unsigned, 3> cluster_of(const Kernel& kernel, const KernelCall& call, const Target& target) {
  constexpr std::array<unsigned, 3> kNone = {1, 1, 1};
  std::array<unsigned, 3> asked = call.cluster;
  std::ranges::replace(asked, 0U, 1U);
  if (kernel.cluster[0] == 0) return asked;
  if (target[Limit::cc] < 90) throw Error(target.arch + " has no __cluster_dims__");
  if (asked != kNone && asked != kernel.cluster) {
    throw Error(fmt::format("the launch has clusters of ({}), but the kernel has __cluster_dims__({})",
                            fmt::join(asked, ", "), fmt::join(kernel.cluster, ", ")));
  }
  return kernel.cluster;
}

}  // namespace

Grid::Grid(Machine& machine, const Kernel& kernel, const KernelCall& call)
    : machine_(machine), kernel_(kernel), call_(call), shared_bytes_(call.smem) {
  const auto limit = [this](std::string_view what, std::uint64_t value, std::int64_t most) {
    if (value == 0 || value > static_cast<std::uint64_t>(most)) {
      throw Error(
          fmt::format("the launch has {} {}, but {} allows 1 to {}", value, what, target().arch, most));
    }
  };
  call_.cluster = cluster_of(kernel, call, target());
  for (std::size_t axis = 0; axis < 3; ++axis) {
    limit("blocks along an axis", call.grid[axis],
          axis == 0 || target().backend != "cuda" ? INT32_MAX : 65535);
    limit("threads along an axis", call.block[axis],
          axis == 2 && target().backend == "cuda" ? 64 : target()[Limit::max_block]);
    limit("blocks along an axis of a cluster", call_.cluster[axis], target()[Limit::max_cluster]);
    if (call.grid[axis] % call_.cluster[axis] != 0) {
      throw Error(fmt::format("a grid of {} blocks is not whole clusters of {}", call.grid[axis],
                              call_.cluster[axis]));
    }
  }
  limit("threads in a block", block_threads(), target()[Limit::max_block]);
  limit("blocks in a cluster", cluster_blocks(), target()[Limit::max_cluster]);
  if (call.smem != 0) limit("bytes of shared memory", call.smem, target()[Limit::smem]);
}

std::uint64_t Grid::resident_clusters(bool one_block_each) const {
  const Occupancy most = occupancy_limits(target(), block_threads());
  const std::int64_t threads = round_up(block_threads(), lanes());
  const std::int64_t shared =
      std::max<std::int64_t>(round_up(shared_bytes_, most.shared_step) + most.reserved_shared, 1);
  const std::int64_t blocks =
      std::min({most.blocks, most.threads / threads, target()[Limit::smem_per_sm] / shared});
  return (one_block_each ? 1 : blocks) * target()[Limit::sms] / cluster_blocks();
}

// Resident clusters take turns in a seeded order, and one takes memory only from its first turn to its end.
void Grid::run() {
  struct Resident {
    std::uint64_t number;
    std::unique_ptr<Cluster> cluster;
  };
  const std::uint64_t blocks = std::uint64_t{call_.grid[0]} * call_.grid[1] * call_.grid[2];
  statistics().blocks = blocks;
  std::vector<Resident> due;
  std::vector<Resident> polling;
  IdleWatch watch(*this);
  for (std::uint64_t admitted = 0;;) {
    // How many fit is known only when a block has shown its `__shared__` variables.
    const std::uint64_t room = resident_clusters(admitted == 0);
    while (admitted < blocks / cluster_blocks() && due.size() + polling.size() < room)
      due.push_back({admitted++, nullptr});
    statistics().resident_blocks = std::min(blocks, room * cluster_blocks());
    if (due.empty()) {
      if (polling.empty()) return;
      if (watch.is_stuck()) polling.front().cluster->report_deadlock();
      due.swap(polling);
    }
    std::swap(due[random(due.size())], due.back());
    Resident turn = std::move(due.back());
    due.pop_back();
    if (!turn.cluster) turn.cluster = std::make_unique<Cluster>(*this, turn.number);
    if (!turn.cluster->run()) polling.push_back(std::move(turn));
  }
}

std::uint32_t Grid::place_static(const void* variable, std::size_t bytes, std::size_t alignment) {
  for (const auto& [known, offset] : statics_) {
    if (known == variable) return offset;
  }
  const std::size_t offset = (shared_bytes_ + alignment - 1) / alignment * alignment;
  if (offset + bytes > static_cast<std::size_t>(target()[Limit::smem])) {
    fault("this variable takes the block's shared memory to {} bytes, but {} has {}", offset + bytes,
          target().arch, target()[Limit::smem]);
  }
  shared_bytes_ = static_cast<std::uint32_t>(offset + bytes);
  return statics_.emplace_back(variable, offset).second;
}

void Grid::report(std::string_view problem, const Thread& thread, Site site) const {
  throw Error(fmt::format("{}: {} at {}", problem, thread.place(), source_line(site)));
}

}  // namespace tilebook::model

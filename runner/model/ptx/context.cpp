#include "runner/model/ptx/context.hpp"

#include <tilebook/ptx/memory.hpp>

namespace tilebook {

u32 isa::shared_address(const void* pointer) {
  const model::ThreadBlock& block = TB_CALLER().block;
  const auto offset = block.shared.offset_of(pointer);
  if (!offset) model::fault("shared_address is given a pointer that is not into shared memory");
  return (block.rank << model::kRankShift) + model::kSharedBase + *offset;
}

namespace model {

SharedPlace cluster_place(Thread& thread, u32 address, u32 alignment, const char* what) {
  auto& blocks = thread.block.cluster.blocks;
  const u32 rank = address >> kRankShift;
  if (rank >= blocks.size()) fault("out of bounds: {} is {:#x}, in no block of this cluster", what, address);
  require_aligned(address, alignment, what);
  return {&blocks[rank], address - (rank << kRankShift) - kSharedBase};
}

SharedPlace own_place(Thread& thread, u32 address, u32 alignment, const char* what) {
  const SharedPlace place = cluster_place(thread, address, alignment, what);
  if (place.block != &thread.block)
    fault("{} is in block {} of the cluster, not in this one", what, place.block->rank);
  return place;
}

std::vector<ThreadBlock*> multicast_blocks(Thread& thread, u16 mask) {
  auto& blocks = thread.block.cluster.blocks;
  if (mask == 0 || mask >> blocks.size() != 0)
    fault("the multicast mask is {:#x} in a cluster of {}", mask, blocks.size());
  std::vector<ThreadBlock*> selected;
  for (ThreadBlock& block : blocks) {
    if ((mask >> block.rank & 1) != 0) selected.push_back(&block);
  }
  return selected;
}

ThreadBlock& peer_of(ThreadBlock& block) {
  auto& blocks = block.cluster.blocks;
  if (blocks.size() % 2 != 0)
    fault("cta_group::2 needs pairs of blocks, but the cluster has {}", blocks.size());
  return blocks[block.rank ^ 1];
}

Thread& require_cc(Thread& thread, const char* instruction, int lowest, int highest) {
  const Target& target = thread.block.grid.target();
  if (target[Limit::cc] < lowest || target[Limit::cc] > highest)
    fault("{} has no {}", target.arch, instruction);
  return thread;
}

void require_aligned(std::uint64_t value, std::uint64_t alignment, const char* what) {
  if (value % alignment != 0) fault("misaligned: {} is {:#x}, not a multiple of {}", what, value, alignment);
}

void require_readable(Thread& thread, const void* source, std::size_t bytes, std::size_t alignment) {
  require_aligned(reinterpret_cast<std::uintptr_t>(source), alignment, "the address in global memory");
  check_global(thread, source, bytes, false);
}

void require_policy(u64 policy) {
  if (policy == ptx::kEvictNormal || policy == ptx::kEvictFirst || policy == ptx::kEvictLast) return;
  fault("reserved value: {:#x} is no cache policy", policy);
}

}  // namespace model
}  // namespace tilebook

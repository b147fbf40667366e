// What the PTX instructions share: addresses in shared memory, and checks of their operands.
#pragma once

#include <cstdint>
#include <tilebook/gpu.hpp>

#include "runner/model/access.hpp"
#include "runner/model/grid.hpp"

namespace tilebook::model {

inline constexpr unsigned kWarpLanes = 32;
inline constexpr LaneMask kWholeWarp = 0xFFFFFFFF;

/// As on the chips: a block's shared memory starts at this address, with its rank in the cluster from bit 24.
inline constexpr u32 kSharedBase = 1024;
inline constexpr int kRankShift = 24;

/// A place in the shared memory of one of a cluster's blocks.
struct SharedPlace {
  ThreadBlock* block;
  u32 offset;

  Range range(u32 bytes) const { return {offset, bytes}; }
};

/// Decodes an address in `.shared::cluster`, or one that must be in the thread's own block.
SharedPlace cluster_place(Thread& thread, u32 address, u32 alignment, const char* what);
SharedPlace own_place(Thread& thread, u32 address, u32 alignment, const char* what);

/// The blocks that a multicast mask selects.
std::vector<ThreadBlock*> multicast_blocks(Thread& thread, u16 mask);

/// The other block of a CTA pair.
ThreadBlock& peer_of(ThreadBlock& block);

/// Reports an instruction that the architecture lacks. `lowest` and `highest` are compute capabilities.
Thread& require_cc(Thread& thread, const char* instruction, int lowest, int highest = 1000);
inline Thread& require_tcgen05(Thread& thread) { return require_cc(thread, "tcgen05", 100, 119); }

void require_aligned(std::uint64_t value, std::uint64_t alignment, const char* what);

/// Checks a read of global memory.
void require_readable(Thread& thread, const void* source, std::size_t bytes, std::size_t alignment);
void require_policy(u64 policy);

/// Where a swizzle of 32, 64 or 128 bytes (or 0) keeps the byte at `address`: its 16-byte chunk is XORed with
/// the number of its 128-byte line.
constexpr u32 swizzled(u32 address, u32 swizzle) {
  return swizzle == 0 ? address : address ^ (address >> 3 & (swizzle - 16));
}

/// An `.aligned` instruction: all 32 lanes meet, and one calls `execute(Lanes<Operands>)`.
template <class Operands, class Execute>
void whole_warp(Thread& thread, const char* instruction, Operands& operands, Execute execute) {
  thread.together(kWholeWarp, instruction, operands, [&](Lanes<Operands> lanes) {
    if (lanes.mask != kWholeWarp)
      fault("{} needs all 32 lanes of the warp, but has {:#010x}", instruction, lanes.mask);
    execute(lanes);
  });
}

/// The same, for an instruction whose operand must be alike in every lane.
template <class Execute>
void whole_warp_alike(Thread& thread, const char* instruction, u64 operand, Execute execute) {
  whole_warp(thread, instruction, operand, [&](Lanes<u64> lanes) {
    for (unsigned lane = 0; lane < kWarpLanes; ++lane) {
      if (lanes[lane] != operand) fault("{} has other operands in lane {}", instruction, lane);
    }
    execute();
  });
}

}  // namespace tilebook::model

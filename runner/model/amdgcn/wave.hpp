// What the AMD instructions share: how the lanes of a wave meet.
#pragma once

#include <bit>
#include <tilebook/amdgcn/engine.hpp>

#include "runner/model/grid.hpp"

namespace tilebook::model {

inline constexpr unsigned kWaveLanes = 64;

template <class Operands, class Execute>
void meet(Thread& thread, bool for_all, const char* instruction, Operands& operands, Execute execute) {
  const LaneMask group = thread.warp.converge(thread, for_all, instruction, &operands);
  if (group == 0) return;
  execute(Lanes<Operands>{group, thread.warp.operands()});
  thread.warp.release(group, thread);
}

/// The lanes that come to this call meet, and one calls `execute(Lanes<Operands>)`.
template <class Operands, class Execute>
void active_lanes(Thread& thread, const char* instruction, Operands& operands, Execute execute) {
  meet(thread, false, instruction, operands, execute);
}

/// The same, for an instruction that all of `lanes` must come to.
template <class Operands, class Execute>
void all_lanes(Thread& thread, const LaneMask& lanes, const char* instruction, Operands& operands,
               Execute execute) {
  meet(thread, true, instruction, operands, [&](Lanes<Operands> active) {
    if (active.mask != lanes)
      fault("the wave has diverged: {} needs the lanes {:#018x}, but has {:#018x}", instruction, lanes,
            active.mask);
    execute(active);
  });
}

inline constexpr LaneMask kWholeWave = ~LaneMask{0};

/// Lands the wave's loads into LDS, but for the newest `pending`.
void await_lds_loads(Thread& thread, std::size_t pending);

}  // namespace tilebook::model

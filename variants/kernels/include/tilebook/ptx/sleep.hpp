// A wait that leaves the scheduler to other warps, sm_90 and later.
#pragma once

#include <tilebook/gpu.hpp>

namespace tilebook::ptx {

// As `mbarrier_try_wait`, but the thread may sleep for so long. It wakes as soon as the phase ends.
TB_FN bool mbarrier_try_wait_for(u32 barrier, u32 parity, u32 nanoseconds) {
  u32 done;
  asm volatile(
      "{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2, %3; selp.u32 %0, 1, 0, p; }"
      : "=r"(done)
      : "r"(barrier), "r"(parity), "r"(nanoseconds)
      : "memory");
  return done != 0;
}

}  // namespace tilebook::ptx

#pragma once

#include <tilebook/ptx/sync.hpp>

namespace tilebook::ptx {

// Time is not modelled.
TB_FN bool mbarrier_try_wait_for(u32 barrier, u32 parity, u32 /*nanoseconds*/) {
  return mbarrier_try_wait(barrier, parity);
}

}  // namespace tilebook::ptx

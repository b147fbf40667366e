// How a step overlaps the one before it.
#pragma once

#include <tilebook/ptx/sync.hpp>

namespace tilebook::cuda {

// Without programmatic dependent launch, steps do not overlap anyway.
TB_FN void let_next_step_start() {
#if __CUDA_ARCH__ >= 900
  ptx::launch_dependents();
#endif
}

TB_FN void wait_for_step_before() {
#if __CUDA_ARCH__ >= 900
  ptx::wait_for_previous_step();
#endif
}

}  // namespace tilebook::cuda

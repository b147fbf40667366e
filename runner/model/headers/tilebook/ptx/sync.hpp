#pragma once

#include <tilebook/gpu.hpp>

namespace tilebook::ptx {

TB_ENGINE void bar_sync(u32 id, u32 threads);
TB_ENGINE bool elect_one();
TB_ENGINE void mbarrier_init(u32 barrier, u32 arrivals);
TB_ENGINE void mbarrier_arrive(u32 barrier);
TB_ENGINE void mbarrier_arrive_cluster(u32 barrier);
TB_ENGINE void mbarrier_arrive_expect_tx(u32 barrier, u32 bytes);
TB_ENGINE bool mbarrier_try_wait(u32 barrier, u32 parity);
TB_ENGINE void fence_mbarrier_init();
TB_ENGINE void fence_proxy_async();
TB_ENGINE u32 cluster_rank();
TB_ENGINE void cluster_arrive();
TB_ENGINE void cluster_wait();
TB_ENGINE u32 mapa(u32 address, u32 rank);
TB_ENGINE void st_async_v4(u32 target, float4 v, u32 barrier);
TB_ENGINE void launch_dependents();
TB_ENGINE void wait_for_previous_step();
TB_ENGINE void setmaxnreg(int registers);

TB_FN void cluster_arrive_relaxed() { cluster_arrive(); }

template <int REGISTERS>
TB_FN void setmaxnreg_inc() {
  setmaxnreg(REGISTERS);
}

template <int REGISTERS>
TB_FN void setmaxnreg_dec() {
  setmaxnreg(REGISTERS);
}

}  // namespace tilebook::ptx

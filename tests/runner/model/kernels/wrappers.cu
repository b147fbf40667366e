// Calls each wrapper with operands that can be told apart in the PTX. It is never run.
#include <tilebook/ptx/memory.hpp>
#include <tilebook/ptx/sleep.hpp>
#include <tilebook/ptx/sync.hpp>
#include <tilebook/ptx/tcgen05.hpp>
#include <tilebook/ptx/tma.hpp>

using namespace tilebook;
using namespace tilebook::ptx;

template <int kCtas>
TB_FN void tensor_core() {
  tcgen05_alloc<kCtas>(8, 64);
  tcgen05_relinquish<kCtas>();
  tcgen05_cp_32x128b_warpx4<kCtas>(4, 22);
  tcgen05_mma<kCtas, Scaling::nvfp4, Collector::discard>(11, 12, 13, 14, 15, 16, true);
  tcgen05_mma<kCtas, Scaling::nvfp4, Collector::fill>(11, 12, 13, 14, 15, 16, false);
  tcgen05_mma<kCtas, Scaling::nvfp4, Collector::use>(11, 12, 13, 14, 15, 16, true);
  tcgen05_mma<kCtas, Scaling::mxfp4, Collector::lastuse>(11, 12, 13, 14, 15, 16, true);
  tcgen05_commit<kCtas>(24);
  tcgen05_commit_multicast<kCtas>(24, 3);
  tcgen05_dealloc<kCtas>(128, 64);
}

template <int kCount>
TB_FN void load_rows(float* out) {
  float values[kCount];
  tcgen05_ld_32x32b(values, 40);
  for (int i = 0; i < kCount; ++i) static_cast<volatile float*>(out)[i] = values[i];
}

extern "C" __global__ void single(float* out) {
  tensor_core<1>();
  load_rows<8>(out);
  load_rows<16>(out);
  load_rows<32>(out);
  float values[16];
  tcgen05_ld_16x256b(values, 40);
  for (int i = 0; i < 16; ++i) static_cast<volatile float*>(out)[i] = values[i];
  tcgen05_wait_ld();
  tcgen05_fence_before_sync();
  tcgen05_fence_after_sync();
}

extern "C" __global__ void pair() {
  const auto* const map = reinterpret_cast<const TensorMap*>(640);
  tensor_core<2>();
  tensor_load_3d_pair(128, map, 1, 2, 3, 24, 99);
  tensor_load_3d(128, map, 1, 2, 3, 24, 99);
  tensor_load_3d_multicast(128, map, 1, 2, 3, 24, 5, 99);
  bulk_load(128, map, 48, 24, 99);
  bulk_load_multicast(128, map, 48, 24, 5, 99);
  cp_async_16(128, map, 0);
  mbarrier_init(24, 7);
  mbarrier_arrive(24);
  mbarrier_arrive_expect_tx(24, 48);
  if (mbarrier_try_wait(24, 1)) mbarrier_arrive_cluster(mapa(24, 2));
  if (mbarrier_try_wait_for(24, 0, 500)) bar_sync(3, 96);
}

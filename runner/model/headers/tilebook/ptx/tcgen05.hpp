#pragma once

#include <tilebook/gpu.hpp>

namespace tilebook::ptx {

enum class Scaling { nvfp4, mxfp4 };
enum class Collector { discard, fill, use, lastuse };

// The engine takes a wrapper's template arguments as ordinary ones.
namespace tcgen05 {

struct Mma {
  u32 d;
  u64 a, b;
  u32 instruction, a_scales, b_scales;
  bool accumulate;
};

TB_ENGINE void alloc(int ctas, u32 result, u32 columns);
TB_ENGINE void relinquish(int ctas);
TB_ENGINE void dealloc(int ctas, u32 address, u32 columns);
TB_ENGINE void cp_32x128b_warpx4(int ctas, u32 target, u64 source);
TB_ENGINE void mma(int ctas, Scaling scaling, Collector collector, const Mma& operands);
TB_ENGINE void commit(int ctas, u32 barrier);
TB_ENGINE void commit_multicast(int ctas, u32 barrier, u16 blocks);
TB_ENGINE void ld_32x32b(float* values, int count, u32 address);
TB_ENGINE void ld_16x256b(float* values, int count, u32 address);

}  // namespace tcgen05

TB_ENGINE void tcgen05_wait_ld();
TB_ENGINE void tcgen05_fence_before_sync();
TB_ENGINE void tcgen05_fence_after_sync();

template <int kCtas>
TB_FN void tcgen05_alloc(u32 result, u32 columns) {
  tcgen05::alloc(kCtas, result, columns);
}

template <int kCtas>
TB_FN void tcgen05_relinquish() {
  tcgen05::relinquish(kCtas);
}

template <int kCtas>
TB_FN void tcgen05_dealloc(u32 address, u32 columns) {
  tcgen05::dealloc(kCtas, address, columns);
}

template <int kCtas>
TB_FN void tcgen05_cp_32x128b_warpx4(u32 target, u64 source) {
  tcgen05::cp_32x128b_warpx4(kCtas, target, source);
}

template <int kCtas, Scaling kScaling, Collector kCollector>
TB_FN void tcgen05_mma(u32 d, u64 a, u64 b, u32 instruction, u32 a_scales, u32 b_scales, bool accumulate) {
  tcgen05::mma(kCtas, kScaling, kCollector, {d, a, b, instruction, a_scales, b_scales, accumulate});
}

template <int kCtas>
TB_FN void tcgen05_commit(u32 barrier) {
  tcgen05::commit(kCtas, barrier);
}

template <int kCtas>
TB_FN void tcgen05_commit_multicast(u32 barrier, u16 blocks) {
  tcgen05::commit_multicast(kCtas, barrier, blocks);
}

template <int kCount>
TB_FN void tcgen05_ld_32x32b(float (&values)[kCount], u32 address) {
  tcgen05::ld_32x32b(values, kCount, address);
}

TB_FN void tcgen05_ld_16x256b(float (&values)[16], u32 address) { tcgen05::ld_16x256b(values, 16, address); }

}  // namespace tilebook::ptx

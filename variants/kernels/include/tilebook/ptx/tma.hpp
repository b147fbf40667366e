// Bulk copies from global to shared memory, sm_90 and later. Each counts its bytes on `barrier`.
#pragma once

#include <tilebook/gpu.hpp>

namespace tilebook::ptx {

TB_FN void prefetch_tensor_map(const TensorMap* map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

// Addresses and size are multiples of 16.
TB_FN void bulk_load(u32 target, const void* source, u32 bytes, u32 barrier, u64 policy) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, "
      "[%3], %4;" ::"r"(target),
      "l"(source), "r"(bytes), "r"(barrier), "l"(policy)
      : "memory");
}

// Writes to the same place, and counts on the same barrier, in every block of the cluster whose bit is in
// `blocks`.
TB_FN void bulk_load_multicast(u32 target, const void* source, u32 bytes, u32 barrier, u16 blocks,
                               u64 policy) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint "
      "[%0], [%1], %2, [%3], %4, %5;" ::"r"(target),
      "l"(source), "r"(bytes), "r"(barrier), "h"(blocks), "l"(policy)
      : "memory");
}

// Coordinates are in elements, innermost first.
TB_FN void tensor_load_3d(u32 target, const TensorMap* map, int x, int y, int z, u32 barrier, u64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
      "[%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(target),
      "l"(map), "r"(x), "r"(y), "r"(z), "r"(barrier), "l"(policy)
      : "memory");
}

TB_FN void tensor_load_3d_multicast(u32 target, const TensorMap* map, int x, int y, int z, u32 barrier,
                                    u16 blocks, u64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;" ::"r"(target),
      "l"(map), "r"(x), "r"(y), "r"(z), "r"(barrier), "h"(blocks), "l"(policy)
      : "memory");
}

// `barrier`, from `mapa`, may be in the other block of a CTA pair. sm_100a only.
TB_FN void tensor_load_3d_pair(u32 target, const TensorMap* map, int x, int y, int z, u32 barrier,
                               u64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.cta_group::2.L2::cache_"
      "hint "
      "[%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(target),
      "l"(map), "r"(x), "r"(y), "r"(z), "r"(barrier), "l"(policy)
      : "memory");
}

}  // namespace tilebook::ptx

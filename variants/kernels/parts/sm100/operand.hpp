// Loads of a packed FP4 matrix and its blocked scales.
#pragma once

#include "pipeline.hpp"

namespace tilebook::sm100 {

// A tile's rows of a matrix. The map is bytes of K by rows, with a box of one slab, so rows beyond the matrix
// are zeros. The atoms of one slab lie together, and come by a plain copy.
class Nvfp4Operand {
 public:
  // A block that only fills up a cluster has no rows; it takes the last tile's scales.
  __device__ Nvfp4Operand(const TensorMap& map, const u8* scales, int row, int rows, int k, u64 policy)
      : map_(&map),
        scales_(scales + blocked_offset(smaller(row, rows - 1) / kAtomRows * kAtomRows, 0, k / 16)),
        row_(row),
        policy_(policy) {}

  // Loads slab `index`. If kBlocks share it, the first of them loads it for all.
  template <int kBlocks = 1>
  TB_FN void load(u8* values, u8* scales, int index, u32 barrier) const {
    constexpr int kBytes = 4 * kAtomBytes;
    constexpr u16 kAll = (1 << kBlocks) - 1;
    const u8* atoms = scales_ + i64{index} * kBytes;
    if constexpr (kBlocks == 1) {
      ptx::tensor_load_3d(shared_address(values), map_, index * kSlabRow, row_, 0, barrier, policy_);
      ptx::bulk_load(shared_address(scales), atoms, kBytes, barrier, policy_);
    } else if (ptx::cluster_rank() == 0) {
      ptx::tensor_load_3d_multicast(shared_address(values), map_, index * kSlabRow, row_, 0, barrier, kAll,
                                    policy_);
      ptx::bulk_load_multicast(shared_address(scales), atoms, kBytes, barrier, kAll, policy_);
    }
  }

 private:
  const TensorMap* map_;
  const u8* scales_;
  int row_;
  u64 policy_;
};

}  // namespace tilebook::sm100

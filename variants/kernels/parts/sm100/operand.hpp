// Loads of a packed FP4 matrix and its blocked scales.
#pragma once

#include "pipeline.hpp"

namespace tilebook::sm100 {

// The rows of A that the block at row `m` loads. TMA fills rows beyond a matrix slowly, so the last tile has
// a map whose box ends with A. The slab's other rows hold anything, and spoil only sums that are not stored.
// A block that only fills up a cluster loads the last tile too.
struct RowsOfA {
  int first, count;

  __device__ RowsOfA(int m, int M)
      : first(smaller<u32>(m, (M - 1) & -kTileM)), count(smaller(M - first, kTileM)) {}

  TB_FN const TensorMap& map(const TensorMap& whole, const TensorMap& last) const {
    return count == kTileM ? whole : last;
  }
};

// A tile's rows of a matrix. The map is bytes of K by rows, with a box of one slab. The atoms of one slab lie
// together, and come by a plain copy.
class Nvfp4Operand {
 public:
  __device__ Nvfp4Operand(const TensorMap& map, const u8* scales, u32 row, int k, u64 policy)
      : map_(&map),
        scales_(scales + blocked_offset(row / kAtomRows * kAtomRows, 0, k / 16)),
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

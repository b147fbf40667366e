// Quantizes all of A once, into the workspace that `quantized_rows` reads.
#pragma once

#include "operands.hpp"

namespace tilebook::gfx950 {

// `kSharers` threads take a group, and groups are numbered as they are stored, so a wave writes one run of
// bytes. The runs are dealt to the workgroups in turn. The last row stands in for those that fill its block
// of 16.
template <int kSharers>
TB_FN void quantize_rows(const u8* a, u8* workspace, u32 M, u32 blocks) {
  using Part = GroupPart<kSharers>;
  const u32 item = (threadIdx.x / kLanes * blocks + blockIdx.x) * kLanes + lane();
  const u32 sharer = item % kSharers, slot = item / (16 * kSharers);
  if (slot >= ceil_div(M, 16U) * kGroups) return;
  const u32 row = slot / kGroups * 16 + item / kSharers % 16, group = slot % kGroups;
  const Part part =
      reinterpret_cast<const Part*>(a)[(smaller(row, M - 1) * kGroups + group) * kSharers + sharer];
  const u32 scale = part.scale();
  reinterpret_cast<typename Part::Codes*>(workspace)[item] = part.codes(scale);
  if (sharer == 0) workspace[quantized_scales_start(M) + shuffled_scale_offset(row, group, kGroups)] = scale;
}

}  // namespace tilebook::gfx950

template <int kSharers, int kWaves>
__global__ void __launch_bounds__(64 * kWaves)
    quantize(const tilebook::u8* a, tilebook::u8* workspace, int M, int blocks) {
  tilebook::gfx950::quantize_rows<kSharers>(a, workspace, M, blocks);
}

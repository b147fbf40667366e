// Quantizes all of A once, into the workspace that `quantized_rows` reads.
#pragma once

#include "operands.hpp"

namespace tilebook::gfx950 {

// `kSharers` threads take a group, and groups are numbered as they are stored, so a wave writes one run of
// bytes. The runs are dealt to the workgroups in turn. The last row stands in for those that fill its block
// of 16.
template <class Config, int kSharers>
TB_FN void quantize_rows(const u8* a, u8* workspace, u32 M, u32 blocks) {
  using Part = GroupPart<Config, kSharers>;
  const u32 item = (threadIdx.x / kLanes * blocks + blockIdx.x) * kLanes + lane();
  const u32 sharer = item % kSharers, slot = item / (16 * kSharers);
  if (slot >= ceil_div(M, 16U) * Config::kGroups) return;
  const u32 row = slot / Config::kGroups * 16 + item / kSharers % 16, group = slot % Config::kGroups;
  const Part part =
      reinterpret_cast<const Part*>(a)[(smaller(row, M - 1) * Config::kGroups + group) * kSharers + sharer];
  const u32 scale = part.scale();
  reinterpret_cast<typename Part::Codes*>(workspace)[item] = part.codes(scale);
  if (sharer == 0)
    workspace[quantized_scales_start<Config>(M) + shuffled_scale_offset(row, group, Config::kGroups)] = scale;
}

}  // namespace tilebook::gfx950

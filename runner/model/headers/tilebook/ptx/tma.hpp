#pragma once

#include <tilebook/gpu.hpp>

namespace tilebook::ptx {

TB_ENGINE void prefetch_tensor_map(const TensorMap* map);
TB_ENGINE void bulk_load(u32 target, const void* source, u32 bytes, u32 barrier, u64 policy);
TB_ENGINE void bulk_load_multicast(u32 target, const void* source, u32 bytes, u32 barrier, u16 blocks,
                                   u64 policy);
TB_ENGINE void tensor_load_3d(u32 target, const TensorMap* map, int x, int y, int z, u32 barrier, u64 policy);
TB_ENGINE void tensor_load_3d_multicast(u32 target, const TensorMap* map, int x, int y, int z, u32 barrier,
                                        u16 blocks, u64 policy);
TB_ENGINE void tensor_load_3d_pair(u32 target, const TensorMap* map, int x, int y, int z, u32 barrier,
                                   u64 policy);

}  // namespace tilebook::ptx

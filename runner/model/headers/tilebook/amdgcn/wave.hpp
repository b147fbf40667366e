// The builtins by which a lane finds its place, waits, and reads other lanes.
#pragma once

#include <tilebook/amdgcn/engine.hpp>

#define TB_AMDGCN_INDEX(which, axis) tilebook::isa::index(tilebook::isa::Index::which, axis)
#define TB_AMDGCN_AXIS(name, axis)                                                               \
  TB_FN unsigned __builtin_amdgcn_workitem_id_##name() { return TB_AMDGCN_INDEX(thread, axis); } \
  TB_FN unsigned __builtin_amdgcn_workgroup_id_##name() { return TB_AMDGCN_INDEX(block, axis); } \
  TB_FN unsigned short __builtin_amdgcn_workgroup_size_##name() {                                \
    return TB_AMDGCN_INDEX(block_size, axis);                                                    \
  }                                                                                              \
  TB_FN unsigned __builtin_amdgcn_grid_size_##name() {                                           \
    return TB_AMDGCN_INDEX(grid_size, axis) * TB_AMDGCN_INDEX(block_size, axis);                 \
  }
TB_AMDGCN_AXIS(x, 0)
TB_AMDGCN_AXIS(y, 1)
TB_AMDGCN_AXIS(z, 2)

TB_FN unsigned __builtin_amdgcn_wavefrontsize() { return 64; }

TB_FN unsigned __builtin_amdgcn_mbcnt_lo(unsigned mask, unsigned base) {
  return base + __builtin_popcountll(mask & ((1ULL << tilebook::isa::lane()) - 1));
}

TB_FN unsigned __builtin_amdgcn_mbcnt_hi(unsigned mask, unsigned base) {
  return base + __builtin_popcountll(mask & ((1ULL << tilebook::isa::lane()) - 1) >> 32);
}

#define __builtin_trap() ::tilebook::isa::trap()

TB_FN void __builtin_amdgcn_s_barrier() { TB_AMDGCN::s_barrier(); }
TB_FN void __builtin_amdgcn_wave_barrier() { TB_AMDGCN::wave_barrier(); }
TB_FN void __builtin_amdgcn_s_waitcnt(int counts) { TB_AMDGCN::s_waitcnt(counts); }

// These change only when things happen.
TB_FN void __builtin_amdgcn_s_setprio(short) {}
TB_FN void __builtin_amdgcn_s_sleep(int) {}
TB_FN void __builtin_amdgcn_sched_barrier(int) {}
TB_FN void __builtin_amdgcn_sched_group_barrier(int, int, int) {}
TB_FN void __builtin_amdgcn_iglp_opt(int) {}

TB_FN unsigned long __builtin_amdgcn_ballot_w64(bool vote) { return TB_AMDGCN::ballot(vote); }
TB_FN unsigned long __builtin_amdgcn_read_exec() { return TB_AMDGCN::ballot(true); }
TB_FN int __builtin_amdgcn_readfirstlane(int value) { return TB_AMDGCN::read_first_lane(value); }
TB_FN int __builtin_amdgcn_readlane(int value, int lane) { return TB_AMDGCN::read_lane(value, lane); }
TB_FN int __builtin_amdgcn_ds_permute(int address, int value) {
  return TB_AMDGCN::ds_permute(address, value);
}
TB_FN int __builtin_amdgcn_ds_bpermute(int address, int value) {
  return TB_AMDGCN::ds_bpermute(address, value);
}
TB_FN int __builtin_amdgcn_ds_swizzle(int value, int pattern) {
  return TB_AMDGCN::ds_swizzle(value, pattern);
}

// Unlike the others, these two move the bits of any arithmetic type.
template <class Old, class T>
TB_FN T __builtin_amdgcn_update_dpp(Old old, T value, int control, int rows, int banks, bool zero_fill) {
  static_assert(sizeof old == sizeof value, "the operands of update_dpp are of different sizes");
  unsigned kept[(sizeof(T) + 3) / 4] = {}, words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(kept, &old, sizeof old);
  __builtin_memcpy(words, &value, sizeof value);
  for (unsigned i = 0; 4 * i < sizeof(T); ++i)
    words[i] = TB_AMDGCN::dpp(kept[i], words[i], control, rows, banks, zero_fill);
  __builtin_memcpy(&value, words, sizeof value);
  return value;
}

// A lane that is not written gets garbage.
template <class T>
TB_FN T __builtin_amdgcn_mov_dpp(T value, int control, int rows, int banks, bool zero_fill) {
  T garbage;
  __builtin_memset(&garbage, 0xFF, sizeof garbage);
  return __builtin_amdgcn_update_dpp(garbage, value, control, rows, banks, zero_fill);
}

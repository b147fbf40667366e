// The AMD instructions that runner/model/amdgcn defines. The other headers of this folder give them the names
// and the types of clang's builtins.
#pragma once

#include <tilebook/model/engine.hpp>

#define TB_AMDGCN ::tilebook::isa::amdgcn

namespace tilebook::isa::amdgcn {

// Those that an access or a fence is ordered among, in HIP's numbering.
enum class Scope { thread = 1, wave, workgroup, agent, system };

TB_ENGINE void s_barrier();
TB_ENGINE void wave_barrier();
TB_ENGINE void s_waitcnt(int counts);
TB_ENGINE void fence(int order, Scope scope);

// Checks the read of an atomic, and its write. Only the first may let other threads run.
TB_ENGINE void atomic_read(const void* address, u32 bytes, int order, Scope scope);
TB_ENGINE void atomic_write(const void* address, u32 bytes, Scope scope);

// The lanes that take part in these are the ones that come to the same call.
TB_ENGINE u64 ballot(bool vote);
TB_ENGINE u32 read_first_lane(u32 value);
TB_ENGINE u32 read_lane(u32 value, u32 lane);
TB_ENGINE u32 ds_permute(u32 address, u32 value);
TB_ENGINE u32 ds_bpermute(u32 address, u32 value);
TB_ENGINE u32 ds_swizzle(u32 value, u32 pattern);
TB_ENGINE u32 dpp(u32 old, u32 value, u32 control, u32 rows, u32 banks, bool zero_fill);

// Exchanges each odd run of `width` lanes of `first` with the even run before it of `second`.
TB_ENGINE void permlane_swap(u32& first, u32& second, u32 width);

struct Buffer {
  u8* base;
  u32 bytes;
};

struct BufferPlace {
  Buffer buffer;
  u32 offset;  // the lane's
  u32 scalar_offset;
  u32 policy;
};

TB_ENGINE Buffer make_buffer(void* base, u32 stride, u32 bytes, u32 flags);
TB_ENGINE void buffer_load(void* value, u32 bytes, const BufferPlace& place);
TB_ENGINE void buffer_store(const void* value, u32 bytes, const BufferPlace& place);

// The dword that an atomic updates, or null if it is out of range.
TB_ENGINE void* buffer_word(const BufferPlace& place);

// Each lane gives the address of its own bytes; the first one's `lds` counts for all.
TB_ENGINE void load_to_lds(const void* source, void* lds, u32 bytes, u32 policy);
TB_ENGINE void buffer_load_to_lds(const BufferPlace& place, void* lds, u32 bytes);

// `old` with a byte replaced by two FP4 codes. `narrow` says that the values were 16-bit ones.
TB_ENGINE u32 pack_fp4(u32 old, float first, float second, float scale, u32 byte, bool narrow);
TB_ENGINE float unpack_fp4(u32 codes, float scale, u32 byte, u32 half);

// A lane's part of A or of B.
struct MatrixOperand {
  u32 registers[4];
  u32 format;
  u32 scales;
  u32 scale_byte;
};

// `sums` are the lane's accumulators, of a tile with `side` rows and columns.
TB_ENGINE void mfma_scale(u32 side, const MatrixOperand& a, const MatrixOperand& b, float* sums);

}  // namespace tilebook::isa::amdgcn

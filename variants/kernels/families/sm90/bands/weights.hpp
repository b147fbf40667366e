// A team's weights, on their way from global memory into shared memory, where wgmma reads them.
//
// They lie there in chunks of 128 bytes a row, swizzled. A slab's rows are in the order that gives each
// thread the sums of four neighbouring ones.
#pragma once

#include "../int8/folding.hpp"

namespace tilebook::cuda {

constexpr int kChunkBytes = 128 * TILE_N;

// A lane's place in the units of one slab, and in a chunk.
class SlabLane {
 public:
  TB_FN SlabLane(const u8* units, int slab, int slabs, int lane)
      : lane_(lane),
        row_(16 * slab + lane / 4 * 2),
        units_(units + i64{smaller<int>(blockIdx.x * (TILE_N / 16) + slab, slabs - 1)} * kRowUnits *
                           Mxfp4Weights::kUnitBytes) {}

  // Of the slab's pairs of rows.
  TB_FN int pair() const { return lane_ / 4 % 4 * 2 + lane_ / 16; }

  TB_FN uint4 codes(int unit) const {
    return ptx::ld_stream_v4(start_of(unit) + codes_offset(4 * pair() + lane_ % 4), ptx::kEvictNormal);
  }

  TB_FN u32 scales(int unit) const {
    return ptx::ld_stream(start_of(unit) + scales_offset<Mxfp4Weights>(4 * pair()), ptx::kEvictNormal);
  }

  // Into the first or the second row of the pair, as its `index`-th value of that type.
  template <class T>
  TB_FN void store(u8* chunk, int row, u32 index, T value) const {
    const u32 byte = index * static_cast<u32>(sizeof(T)) ^ (row_ + row) % 8 * 16;
    *reinterpret_cast<T*>(chunk + 128 * (row_ + row) + byte) = value;
  }

 private:
  // Past K the tokens are zeros, and any unit will do.
  TB_FN const u8* start_of(int unit) const {
    return units_ + i64{TB_K % 512 == 0 ? unit : smaller(unit, kRowUnits - 1)} * Mxfp4Weights::kUnitBytes;
  }

  u32 lane_;
  u32 row_;
  const u8* units_;
};

// A warp's share of one slab: four of the team's eight units, and the scales of all.
struct HalfSlab {
  uint4 codes[4];
  u32 scales[2];  // of one unit in this half, and of one in the other

  TB_FN void load(const SlabLane& place, int first_unit, int lane) {
    scales[0] = place.scales(first_unit + lane % 4);
    scales[1] = place.scales((first_unit ^ 4) + lane % 4);
    TB_UNROLL
    for (int i = 0; i < 4; ++i) codes[i] = place.codes(first_unit + i);
  }

  // The tops of the lane's two rows, one in each half. As bf16, numbers below 256 keep their order.
  TB_FN u32 tops() const {
    u32 tops = both(kLowestTop);
    TB_UNROLL
    for (int i = 0; i < 4; ++i) tops = ptx::max_bf16x2(tops, byte_pair(scales[i / 2], i % 2));
    TB_UNROLL
    for (int lanes = 1; lanes < 4; lanes *= 2)
      tops = ptx::max_bf16x2(tops, __shfl_xor_sync(kAllLanes, tops, lanes));
    return tops;
  }

  // Whether the lane's unit fits under them. Unless the matrix is wide, only blocks of zeros have a scale
  // below `kLeast`, and here those wrap round to the top.
  TB_FN bool fits_under(u32 tops) const {
    constexpr u32 kLeast = fragments::kHeadroom + 2;
    u32 bottoms = both(255);
    TB_UNROLL
    for (int block = 0; block < 2; ++block)
      bottoms = ptx::min_bf16x2(bottoms, (byte_pair(scales[0], block) + both(256 - kLeast)) & both(255));
    return ptx::max_bf16x2(bottoms + both(kLeast + 3), tops) == bottoms + both(kLeast + 3);
  }

  // Fills the slab's rows of two chunks.
  TB_FN void fold(const SlabLane& place, u32 tops, u8* chunks, int lane) const {
    TB_UNROLL
    for (int block = 0; block < 2; ++block) {
      const u32 own = (ptx::max_bf16x2(byte_pair(scales[0], block) + both(124), tops) - tops) * 128;
      TB_UNROLL
      for (int unit = 0; unit < 4; ++unit) {
        const u32 factors = __shfl_sync(kAllLanes, own, unit, 4);
        u32 pairs[2][4];
        spread_codes(codes[unit], 2 * block, pairs[0]);
        spread_codes(codes[unit], 2 * block + 1, pairs[1]);
        TB_UNROLL
        for (int row = 0; row < 2; ++row) {
          const u32 factor = row == 0 ? both_low(factors) : both_high(factors);
          place.store(chunks + unit / 2 * kChunkBytes, row, unit % 2 * 8 + block * 4 + lane % 4,
                      make_uint2(to_bytes(pairs[0][row], pairs[1][row], factor),
                                 to_bytes(pairs[0][row + 2], pairs[1][row + 2], factor)));
        }
      }
    }
  }
};

// Fills the slab's rows of a chunk with one unit in bf16, for any scales. Along K they are in the order in
// which a lane has a chunk of 8 activations.
TB_FN void widen(const SlabLane& place, uint4 codes, u32 scales, u8* chunk, int lane) {
  Operands steps;
  Mxfp4Weights::unpack(codes, scales, steps);
  TB_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int block = i / 2;
    const int row = i % 2;
    place.store(chunk, row, 4 * block + lane % 4,
                make_uint4(steps[2 * block][row], steps[2 * block][row + 2], steps[2 * block + 1][row],
                           steps[2 * block + 1][row + 2]));
  }
}

}  // namespace tilebook::cuda

// Adds the sums of the waves that split K, and writes C.
#pragma once

#include "mfma.hpp"

namespace tilebook::gfx950 {

// Rounds one or four adjacent sums, and stores them.
template <class Config, class Floats>
TB_FN void store_output(u16* c, u64 index, Floats sums) {
  constexpr int kCount = sizeof(Floats) / sizeof(float);
  using Bits = Vector<u16, kCount>;
  const auto bits = __builtin_bit_cast(Bits, __builtin_convertvector(sums, Vector<__bf16, kCount>));
  auto* place = reinterpret_cast<Bits*>(c + index);
  if constexpr (Config::kStoreC == "nt") {
    __builtin_nontemporal_store(bits, place);
  } else {
    *place = bits;
  }
}

// LDS in which the sums of `kAlongK` waves are added, for each of the waves that stand side by side along N.
// Wave w is number w % kAlongK along K. Sums are added in that order, so a result repeats bit for bit.
template <class Config, class Sums, u32 kAlongK>
class WaveReduction {
 public:
  // Calls `write(coord, floats)` once for each part of the workgroup's tile. The first `kWriters` threads do
  // that, each with four sums if there are enough for all, and else with one.
  template <u32 kWriters, class Write>
  TB_FN void reduce(const Sums& sums, const Write& write) {
    sums.pin();
    const u32 beside = wave<Config>() / kAlongK, along = wave<Config>() % kAlongK;
    TB_UNROLL
    for (u32 index = 0; index < Sums::kQuads; ++index) {
      const Quad quad = sums.quad(index);
      if (lane() >= Sums::kHolders) continue;
      const u32 slot = (beside * Sums::kQuads + index) * Sums::kHolders + lane();
      if constexpr (kAlongK == 1) {
        write(coord(beside, index, lane()), quad);
      } else {
        quads_[along][slot] = quad;
      }
    }
    if constexpr (kAlongK > 1) {
      __syncthreads();
      if (threadIdx.x < kWriters) add_up<kWriters, (kSlots >= kWriters ? 4 : 1)>(write);
    }
  }

 private:
  static constexpr u32 kSlots = Config::kWaves / kAlongK * Sums::kQuads * Sums::kHolders;

  static TB_FN Coord coord(u32 beside, u32 index, u32 holder) {
    const Coord inside = Sums::coord(index, holder);
    return {inside.row, beside * Sums::kColumns + inside.column};
  }

  template <u32 kWriters, u32 kWidth, class Write>
  TB_FN void add_up(const Write& write) const {
    using Floats = Vector<float, kWidth>;
    constexpr u32 kItems = 4 * kSlots / kWidth;
    TB_UNROLL
    for (u32 first = 0; first < kItems; first += kWriters) {
      const u32 item = first + threadIdx.x;
      if (item >= kItems) continue;
      Floats sum = reinterpret_cast<const Floats*>(quads_[0])[item];
      TB_UNROLL
      for (u32 part = 1; part < kAlongK; ++part) sum += reinterpret_cast<const Floats*>(quads_[part])[item];
      const u32 slot = item * kWidth / 4, quad = slot / Sums::kHolders;
      const Coord start = coord(quad / Sums::kQuads, quad % Sums::kQuads, slot % Sums::kHolders);
      write(Coord{start.row, start.column + item * kWidth % 4}, sum);
    }
  }

  Quad quads_[kAlongK][kAlongK == 1 ? 1 : kSlots];
};

}  // namespace tilebook::gfx950

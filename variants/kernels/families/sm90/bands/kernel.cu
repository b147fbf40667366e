// mxfp4_gemm on 8-bit wgmma, for sm_90a and one wave of tiles. A first kernel folds the tokens into bytes.
// Meanwhile each block unpacks all its weights into shared memory, so its tokens then go from global memory
// straight into wgmma's registers.
//
// A team is a warpgroup with 512 columns of K. It multiplies the blocks of the higher bands first (see
// tokens.hpp), and skips the steps in which none of its 64 tokens has one. If a token or a weight row does
// not fit, it starts again in bf16.
#include <problem.hpp>
#include <tilebook/ptx/wgmma_s8.hpp>

#include "../../../parts/sm80/sums.hpp"
#include "../../../parts/sm90/warpgroups.hpp"
#include "tokens.hpp"
#include "weights.hpp"

using namespace tilebook;
using namespace tilebook::cuda;

#ifndef STAMP
#define STAMP(i)
#endif

namespace {

constexpr int kSlabs = TILE_N / 16;
constexpr int kSums = TILE_N / 2;

struct Shared {
  u8 chunks[kTeams][4 * kChunkBytes];  // the weights, and at the end the sums
  float factors[kTeams][TILE_N];       // the rows'
  alignas(16) u32 misfits[kTeams][4];
};

struct Team {
  u32 index, warp;
  int lane;

  TB_FN Shared& shared() const { return *reinterpret_cast<Shared*>(shared_memory()); }
  TB_FN u8* chunks() const { return shared().chunks[index]; }
  TB_FN void sync() const { ptx::bar_sync(1 + index, 128); }

  // The lane has the sums of this token, and of the one 8 after it.
  TB_FN int token() const { return 64 * blockIdx.y + 16 * warp + lane / 4; }

  // The descriptor of a step's 32 bytes of every row.
  TB_FN u64 step(int number) const {
    return swizzled_rows(chunks()) + number / 4 * (kChunkBytes / 16) + number % 4 * 2;
  }
};

struct FoldedTokens {
  u32 operands[kTeamSteps][4];
  uint4 notes[2];   // of the lane's two tokens
  uint4 others[2];  // a warp has those of all 64

  TB_FN void load(const Team& team, const uint4* folded, const Note* all_notes) {
    wait_for_step_before();
    STAMP(3);
    const Note* const first = all_notes + i64{team.index} * 64 * gridDim.y;
    TB_UNROLL
    for (int i = 0; i < 2; ++i) {
      others[i] = ptx::ld_cg_v4(first + 64 * blockIdx.y + 32 * i + team.lane);
      notes[i] = ptx::ld_cg_v4(first + team.token() + 8 * i);
    }
    const uint4* const source = folded + operand_index(team.token() / 16, team.index, team.lane);
    TB_UNROLL
    for (int step = 0; step < kTeamSteps; ++step) to_pairs(ptx::ld_cg_v4(source + 32 * step), operands[step]);
  }
};

// Takes one band's blocks out of the operands, and adds their products. `steps` has two bits for each.
TB_FN void multiply_band(const Team& team, FoldedTokens& tokens, int band, u32 steps, int (&sums)[1][kSums]) {
  const u32 own[2] = {tokens.notes[0].x >> (band - 1), tokens.notes[1].x >> (band - 1)};
  TB_UNROLL
  for (int step = 0; step < kTeamSteps; ++step) {
    if ((steps >> 2 * step & 1) == 0) continue;
    u32 taken[1][4];
    TB_UNROLL
    for (int i = 0; i < 4; ++i) {
      taken[0][i] = (own[i % 2] >> 2 * step & 1) != 0 ? tokens.operands[step][i] : 0;
      tokens.operands[step][i] ^= taken[0][i];
    }
    pin_all(taken);
    pin_all(sums);
    ptx::wgmma_fence();
    ptx::wgmma_s8_u8(sums[0], taken[0], team.step(step));
    ptx::wgmma_commit();
    ptx::wgmma_wait<0>();
    pin_all(sums);
  }
}

TB_FN void multiply_folded(const Team& team, FoldedTokens& tokens, float (&results)[1][kSums]) {
  const u32 bands = __reduce_or_sync(kAllLanes, tokens.others[0].x | tokens.others[1].x);
  int sums[1][kSums] = {};
  TB_NO_UNROLL
  for (int band = (bands & 0xAAAAAAAA) != 0 ? 2 : 1; band > 0; --band) {
    const u32 steps = bands >> (band - 1) & 0x55555555;
    if (steps != 0) multiply_band(team, tokens, band, steps, sums);
    const u32 excesses[2] = {band == 1 ? tokens.notes[0].y : 0, band == 1 ? tokens.notes[1].y : 0};
    TB_UNROLL
    for (int i = 0; i < kSums; ++i)
      sums[0][i] = static_cast<int>(static_cast<u32>(sums[0][i]) * 16 - excesses[i / 2 % 2]);
  }
  STAMP(6);
  pin_all(tokens.operands);
  pin_all(sums);
  ptx::wgmma_fence();
  TB_UNROLL
  for (int step = 0; step < kTeamSteps; ++step) ptx::wgmma_s8_u8(sums[0], tokens.operands[step], team.step(step));
  ptx::wgmma_commit();
  ptx::wgmma_wait<0>();
  pin_all(sums);
  STAMP(7);

  TB_UNROLL
  for (int slab = 0; slab < kSlabs; ++slab) {
    const float4 four = reinterpret_cast<const float4*>(team.shared().factors[team.index])[4 * slab + team.lane % 4];
    const float rows[4] = {four.x, four.y, four.z, four.w};
    TB_UNROLL
    for (int i = 0; i < 8; ++i) {
      results[0][8 * slab + i] = static_cast<float>(sums[0][8 * slab + i]) *
                                 bit_cast<float>(tokens.notes[i / 2 % 2].z) * rows[i / 4 * 2 + i % 2];
    }
  }
}

// For any scales. Shared memory holds four units at a time, and the team rounds its tokens itself.
TB_FN void multiply_unfolded(const Team& team, const u16* a, int m, const u8* units, int slabs,
                             float (&sums)[1][kSums]) {
  const QuantizedActivations activations{{a}};
  TB_UNROLL
  for (float& sum : sums[0]) sum = 0;
  TB_NO_UNROLL
  for (int first = 8 * team.index; first < smaller<int>(8 * team.index + 8, kRowUnits); first += 4) {
    uint4 codes[kSlabs];
    u32 scales[kSlabs];
    TB_UNROLL
    for (int slab = 0; slab < kSlabs; ++slab) {
      codes[slab] = SlabLane(units, slab, slabs, team.lane).codes(first + team.warp);
      scales[slab] = SlabLane(units, slab, slabs, team.lane).scales(first + team.warp);
    }
    uint4 chunks[4];  // two blocks of two tokens
    const auto load = [&](int unit) {
      TB_UNROLL
      for (int i = 0; i < 4; ++i) {
        chunks[i] = activations.load(i64{smaller(team.token() + i % 2 * 8, m - 1)} * (TB_K / 8) +
                                     8 * smaller(unit, kRowUnits - 1) + i / 2 * 4 + team.lane % 4);
      }
    };
    load(first);
    team.sync();
    TB_UNROLL
    for (int slab = 0; slab < kSlabs; ++slab) {
      widen(SlabLane(units, slab, slabs, team.lane), codes[slab], scales[slab],
            team.chunks() + team.warp * kChunkBytes, team.lane);
    }
    ptx::fence_proxy_async();
    team.sync();
    TB_NO_UNROLL
    for (int unit = 0; unit < smaller(4, kRowUnits - first); ++unit) {
      u32 pairs[4][4];
      QuantizedActivations::convert(chunks, pairs);
      load(first + unit + 1);
      Operands operands[1];
      TB_UNROLL
      for (int i = 0; i < 16; ++i) operands[0][i / 4][i % 4] = pairs[i / 8 * 2 + i % 2][i / 2 % 4];
      pin_all(sums);
      issue(operands, 0, 4, team.step(4 * unit), sums);
      ptx::wgmma_wait<0>();
      pin_all(sums);
    }
  }
}

// A piece is a token's sums for four rows. Each team adds up every kTeams-th piece, in a fixed order.
TB_FN void add_and_store(const Team& team, const float (&sums)[kSums], u16* c, int m, int n) {
  const auto own = [&](int piece) {
    const float* const first = sums + piece / 2 * 8 + piece % 2 * 2;
    return make_float4(first[0], first[1], first[4], first[5]);
  };
  const auto place = [&](int from, int piece) {
    return reinterpret_cast<float4*>(team.shared().chunks[from]) + 128 * piece + threadIdx.x % 128;
  };
  if constexpr (kTeams > 1) {
    team.sync();
    TB_UNROLL
    for (int piece = 0; piece < 2 * kSlabs; ++piece) {
      if (piece * kTeams / (2 * kSlabs) != team.index) *place(team.index, piece) = own(piece);
    }
    __syncthreads();
  }
  STAMP(8);
  const int column = blockIdx.x * TILE_N + team.lane % 4 * 4;
  u16* const first = c + i64{team.token()} * n + column;
  TB_UNROLL
  for (int owner = 0; owner < kTeams; ++owner) {
    if (owner != team.index) continue;
    TB_UNROLL
    for (int piece = 0; piece < 2 * kSlabs; ++piece) {
      if (piece * kTeams / (2 * kSlabs) != owner) continue;
      const float4 mine = own(piece);
      float sum[4] = {mine.x, mine.y, mine.z, mine.w};
      TB_UNROLL
      for (int other = 1; other < kTeams; ++other) add_to(sum, *place((owner + other) % kTeams, piece));
      if (team.token() + piece % 2 * 8 < m && column + piece / 2 * 16 < n) {
        *reinterpret_cast<uint2*>(first + i64{n} * (piece % 2 * 8) + piece / 2 * 16) =
            make_uint2(ptx::cvt_bf16x2(sum[0], sum[1]), ptx::cvt_bf16x2(sum[2], sum[3]));
      }
    }
  }
}

}  // namespace

// A block folds the two tokens that share a lane's operands, with a warp for each team. Past the last token,
// it folds that one again.
extern "C" __global__ __maxnreg__(48) void fold_tokens(const uint4* a, const u8* units, int m, int n,
                                                       uint4* folded, Note* notes) {
  let_next_step_start();
  STAMP(10);
  const int lane = threadIdx.x % 32;
  const int team = threadIdx.x / 32;
  const int token = blockIdx.x / 8 * 16 + blockIdx.x % 8;
  const int tokens = ceil_div(m, 64) * 64;
  uint4 chunks[2][2] = {};
  if (token < tokens && (TB_K % 512 == 0 || threadIdx.x < TB_K / 16)) {
    TB_UNROLL
    for (int i = 0; i < 4; ++i) {
      chunks[i / 2][i % 2] = ptx::ld_cg_v4(a + i64{smaller(token + i / 2 * 8, m - 1)} * (TB_K / 8) +
                                           threadIdx.x / 2 * 4 + i % 2 * 2 + lane % 2);
    }
  }
  if constexpr (PREFETCH != 0) {
    const i64 bytes = i64{n / 16} * kRowUnits * Mxfp4Weights::kUnitBytes;
    for (i64 at = 128 * i64{blockIdx.x * blockDim.x + threadIdx.x}; at < bytes; at += i64{gridDim.x} * 128 * blockDim.x)
      ptx::prefetch_l2(units + at);
  }
  if (token >= tokens) return;

  u32 bytes[2][4];
  TB_UNROLL
  for (int i = 0; i < 2; ++i) {
    const Note note = fold_bands(chunks[i], lane, bytes[i]);
    if (lane == 0) notes[i64{team} * tokens + token + 8 * i] = note;
  }
  uint4* const target = folded + operand_index(token / 16, team, token % 8 * 4 + lane % 2) + lane / 2 * 32;
  TB_UNROLL
  for (int i = 0; i < 2; ++i) target[2 * i] = make_uint4(bytes[0][i], bytes[1][i], bytes[0][i + 2], bytes[1][i + 2]);
  STAMP(11);
}

extern "C" __global__ __maxnreg__(MOST_REGISTERS) void multiply_bands(const u16* a, u16* c, int m, int n,
                                                                 const u8* units, const uint4* folded,
                                                                 const Note* notes) {
  STAMP(0);
  const u32 warp = __shfl_sync(kAllLanes, threadIdx.x / 32, 0);  // the compiler then knows that it is uniform
  const Team team{warp / 4, warp % 4, static_cast<int>(threadIdx.x % 32)};
  Shared& shared = team.shared();

  // Unpack the weights. Two warps share a slab.
  constexpr int kParts = kSlabs / 2;
  const auto slab_of = [&](int part) { return 2 * part + team.warp / 2; };
  HalfSlab parts[kParts];
  TB_UNROLL
  for (int part = 0; part < kParts; ++part)
    parts[part].load(SlabLane(units, slab_of(part), n / 16, team.lane), 8 * team.index + team.warp % 2 * 4, team.lane);
  const bool wide = Mxfp4Weights::is_wide(units + i64{n / 16} * kRowUnits * Mxfp4Weights::kUnitBytes);
  team.sync();  // or else the assembler puts some of those loads after the first one's use
  bool fit = true;
  FoldedTokens tokens;
  TB_UNROLL
  for (int part = 0; part < kParts; ++part) {
    if (part == kParts - LATE) tokens.load(team, folded, notes);
    const SlabLane place(units, slab_of(part), n / 16, team.lane);
    const u32 tops = parts[part].tops();
    fit &= parts[part].fits_under(tops);
    if (team.warp % 2 == 0 && team.lane % 4 == 0) {
      reinterpret_cast<float2*>(shared.factors[team.index])[8 * slab_of(part) + place.pair()] =
          make_float2(factor_of(tops & 0xFFFF), factor_of(tops >> 16));
    }
    if (part == 0) { STAMP(1); }
    parts[part].fold(place, tops, team.chunks() + team.warp % 2 * 2 * kChunkBytes, team.lane);
    if (part == 0) { STAMP(2); }
  }
  STAMP(4);
  fit = __all_sync(kAllLanes, fit) != 0 && !wide;
  if (team.lane == 0) shared.misfits[team.index][team.warp] = !fit;
  ptx::fence_proxy_async();
  if constexpr (LATE == 0) tokens.load(team, folded, notes);
  team.sync();

  const uint4 misfits = *reinterpret_cast<const uint4*>(shared.misfits[team.index]);
  float sums[1][kSums];
  if (__all_sync(kAllLanes, (misfits.x | misfits.y | misfits.z | misfits.w) == 0 && tokens.others[0].z != 0 &&
                                tokens.others[1].z != 0)) {
    STAMP(5);
    multiply_folded(team, tokens, sums);
  } else {
    multiply_unfolded(team, a, m, units, n / 16, sums);
  }
  add_and_store(team, sums[0], c, m, n);
  STAMP(9);
}

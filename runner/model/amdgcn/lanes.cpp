// Instructions that move values between the lanes of a wave.
#include <array>
#include <utility>

#include "runner/model/amdgcn/wave.hpp"

namespace tilebook::isa::amdgcn {

using namespace model;

namespace {

constexpr u32 kGarbage = ~0U;
constexpr u32 kNoLane = kWaveLanes;

struct Move {
  u32 value;
  u32 lane;
  u32 result;
};

template <class Operands, class Visit>
void each_lane(Lanes<Operands> lanes, Visit visit) {
  for (LaneMask rest = lanes.mask; rest != 0; rest &= rest - 1) visit(lanes[std::countr_zero(rest)]);
}

// The value of lane `source`, or `absent` if that is not active.
u32 gather(Thread& thread, const char* instruction, u32 value, u32 source, u32 absent) {
  Move mine{value, source, absent};
  active_lanes(thread, instruction, mine, [](Lanes<Move> lanes) {
    each_lane(lanes, [&](Move& each) {
      if (lanes.has(each.lane)) each.result = lanes[each.lane].value;
    });
  });
  return mine.result;
}

// Field `lane` % 4 of four fields of two bits names a lane of the same four.
u32 quad_source(u32 lane, u32 fields) { return (lane & ~3U) + (fields >> lane % 4 * 2 & 3); }

u32 dpp_source(u32 lane, u32 control) {
  const u32 row = lane & ~15U;
  const u32 at = lane % 16;
  const u32 count = control % 16;
  if (control <= 0xFF) return quad_source(lane, control);
  if (control > 0x100 && control <= 0x10F) return at + count < 16 ? lane + count : kNoLane;
  if (control > 0x110 && control <= 0x11F) return at >= count ? lane - count : kNoLane;
  if (control > 0x120 && control <= 0x12F) return row + (at - count) % 16;
  if (control >= 0x150 && control <= 0x15F) return row + count;
  switch (control) {
    case 0x130:
      return lane + 1;
    case 0x134:
      return (lane + 1) % kWaveLanes;
    case 0x138:
      return lane > 0 ? lane - 1 : kNoLane;
    case 0x13C:
      return (lane - 1) % kWaveLanes;
    case 0x140:
      return lane ^ 15;
    case 0x141:
      return lane ^ 7;
    case 0x142:
      return lane >= 16 ? row - 1 : kNoLane;
    case 0x143:
      return lane >= 32 ? 31 : kNoLane;
    default:
      fault("reserved value: {:#x} is no DPP control", control);
  }
}

u32 swizzle_source(u32 lane, u32 pattern) {
  const u32 mask = pattern & 31;
  const u32 middle = pattern >> 5 & 31;
  if (pattern >= 0xE000) fault("the model lacks the FFT mode of ds_swizzle, {:#x}", pattern);
  if (pattern >= 0xC000) {
    const u32 turned = (pattern & 0x400) != 0 ? lane - middle : lane + middle;
    return (lane & (mask | 32)) | (turned & ~mask & 31);
  }
  if (pattern >= 0x8000) return quad_source(lane, pattern);
  return ((lane & (mask | 32)) | middle) ^ pattern >> 10;
}

}  // namespace

u64 ballot(bool vote) {
  Thread& thread = TB_CALLER();
  u64 votes = vote ? thread.bit() : 0;
  active_lanes(thread, "a ballot", votes, [](Lanes<u64> lanes) {
    u64 total = 0;
    each_lane(lanes, [&](u64 each) { total |= each; });
    each_lane(lanes, [&](u64& each) { each = total; });
  });
  return votes;
}

u32 read_first_lane(u32 value) {
  active_lanes(TB_CALLER(), "v_readfirstlane", value, [](Lanes<u32> lanes) {
    const u32 first = lanes[std::countr_zero(lanes.mask)];
    each_lane(lanes, [&](u32& each) { each = first; });
  });
  return value;
}

// An inactive lane's register holds whatever the compiler left in it.
u32 read_lane(u32 value, u32 lane) {
  Move mine{value, lane % kWaveLanes, kGarbage};
  active_lanes(TB_CALLER(), "v_readlane", mine, [&](Lanes<Move> lanes) {
    each_lane(lanes, [&](Move& each) {
      if (each.lane != mine.lane)
        fault("v_readlane reads one lane for all, but is asked for {} and {}", mine.lane, each.lane);
      if (lanes.has(each.lane)) each.result = lanes[each.lane].value;
    });
  });
  return mine.result;
}

// Of two that send to the same lane, the higher wins.
u32 ds_permute(u32 address, u32 value) {
  Move mine{value, address / 4 % kWaveLanes, 0};
  active_lanes(TB_CALLER(), "ds_permute", mine, [](Lanes<Move> lanes) {
    each_lane(lanes, [&](const Move& each) {
      if (lanes.has(each.lane)) lanes[each.lane].result = each.value;
    });
  });
  return mine.result;
}

u32 ds_bpermute(u32 address, u32 value) {
  return gather(TB_CALLER(), "ds_bpermute", value, address / 4 % kWaveLanes, 0);
}

u32 ds_swizzle(u32 value, u32 pattern) {
  Thread& thread = TB_CALLER();
  return gather(thread, "ds_swizzle", value, swizzle_source(thread.lane, pattern & 0xFFFF), 0);
}

u32 dpp(u32 old, u32 value, u32 control, u32 rows, u32 banks, bool zero_fill) {
  Thread& thread = TB_CALLER();
  const u32 result =
      gather(thread, "a DPP move", value, dpp_source(thread.lane, control), zero_fill ? 0 : old);
  return (rows >> thread.lane / 16 & banks >> thread.lane / 4 % 4 & 1) != 0 ? result : old;
}

void permlane_swap(u32& first, u32& second, u32 width) {
  using Pair = std::array<u32*, 2>;
  Pair mine{&first, &second};
  all_lanes(TB_CALLER(), kWholeWave, "v_permlane_swap", mine, [&](Lanes<Pair> lanes) {
    for (u32 lane = 0; lane < kWaveLanes; ++lane) {
      if ((lane & width) == 0) std::swap(*lanes[lane + width][0], *lanes[lane][1]);
    }
  });
}

}  // namespace tilebook::isa::amdgcn

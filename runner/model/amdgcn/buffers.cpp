// Raw buffers with their range rule, and loads from global memory into LDS.
#include <array>
#include <cstring>
#include <deque>

#include "runner/model/amdgcn/wave.hpp"
#include "runner/model/races.hpp"

namespace tilebook {
namespace model {
namespace {

using isa::amdgcn::BufferPlace;

constexpr u32 kSc0 = 1, kNonTemporal = 2, kSc1 = 16, kVolatile = 1U << 31;
constexpr u32 kWidestLoad = 16;

AccessKind kind_of(u32 policy, bool write) {
  if ((policy & ~(kSc0 | kNonTemporal | kSc1 | kVolatile)) != 0)
    fault("reserved value: {:#x} is no cache policy of a raw access", policy);
  return {.write = write, .coherent = (policy & kSc1) != 0};
}

struct Bytes {
  u8* first;
  u32 count;
};

// The part of an access that is in range, which is decided for each dword. The ISA guide leaves the scalar
// offset out of the check and looks only at a dword's first byte; LLVM says that chips differ, so a kernel
// may rely on neither.
Bytes in_range(const BufferPlace& place, u32 bytes) {
  const u64 size = place.buffer.bytes;
  if (place.offset >= size) return {nullptr, 0};
  const u32 unit = smaller(bytes, 4U);
  const auto count = static_cast<u32>(smaller<u64>(bytes, ceil_div<u64>(size - place.offset, unit) * unit));
  const u64 offset = u64{place.offset} + place.scalar_offset;
  if (place.offset + u64{count} > size)
    fault("not confirmed: {} bytes at offset {} lie across the end of a buffer descriptor of {} bytes", unit,
          place.offset + count - unit, size);
  if (offset + count > size) {
    fault(
        "not confirmed: only the scalar offset of {} takes offset {} out of a buffer descriptor of {} bytes, "
        "and the range check may not see it",
        place.scalar_offset, place.offset, size);
  }
  u8* const first = place.buffer.base + offset;
  if (reinterpret_cast<std::uintptr_t>(first) % unit != 0) isa::misaligned(first, Thread::current().site);
  return {first, count};
}

void read(Thread& thread, void* value, Bytes source, u32 policy) {
  const AccessKind kind = kind_of(policy, false);
  if (source.count == 0) return;
  if ((policy & (kSc1 | kVolatile)) != 0) thread.poll(source.first);
  check_access(thread, source.first, source.count, kind);
  std::memcpy(value, source.first, source.count);
}

struct LaneLoad {
  void* lds;
  std::array<u8, kWidestLoad> data{};
};

// A wave's loads into LDS, oldest first, which land only when it waits for them.
class LdsLoads : public State {
 public:
  // Each lane has 4 bytes of LDS, which a narrower load fills with zeros, or 16, of which 12 may be written.
  void start(Thread& thread, Lanes<LaneLoad> lanes, u32 bytes) {
    const auto base = thread.block.shared.offset_of(lanes[std::countr_zero(lanes.mask)].lds);
    if (!base) fault("the target of a load into LDS is not in LDS");
    if (*base % 4 != 0) fault("misaligned: the target of a load into LDS is at offset {}", *base);
    const u32 written = larger(bytes, 4U);
    const u32 stride = bytes > 4 ? kWidestLoad : 4;
    Load& load = loads_.emplace_back(Load{.site = thread.site});
    for (u32 lane = 0; lane < kWaveLanes; ++lane) {
      if (!lanes.has(lane)) continue;
      const u32 offset = *base + lane * stride;
      if (load.runs.empty() || load.runs.back().offset + load.runs.back().bytes != offset)
        load.runs.push_back({offset, 0});
      load.runs.back().bytes += written;
      load.data.insert(load.data.end(), lanes[lane].data.begin(), lanes[lane].data.begin() + written);
    }
    for (const Range run : load.runs) {
      thread.block.shared.begin_load(run, load.site);
      thread.block.state<SharedRaces>().copy(thread, run, load.site);
    }
  }

  void land_all_but(Thread& thread, std::size_t pending) {
    for (; loads_.size() > pending; loads_.pop_front()) {
      const Load& load = loads_.front();
      const u8* data = load.data.data();
      for (const Range run : load.runs) {
        std::memcpy(thread.block.shared.end_load(run), data, run.bytes);
        thread.block.state<SharedRaces>().copy(thread, run, load.site);
        data += run.bytes;
      }
    }
  }

 private:
  struct Load {
    Site site;
    std::vector<Range> runs;
    std::vector<u8> data;
  };

  std::deque<Load> loads_;
};

void start_lds_load(Thread& thread, Bytes source, u32 policy, void* lds, u32 bytes) {
  if (bytes != 1 && bytes != 2 && bytes != 4 && bytes != 12 && bytes != kWidestLoad)
    fault("reserved value: a load into LDS has 1, 2, 4, 12 or 16 bytes, not {}", bytes);
  LaneLoad mine{.lds = lds};
  read(thread, mine.data.data(), source, policy);
  active_lanes(thread, "a load into LDS", mine,
               [&](Lanes<LaneLoad> lanes) { thread.warp.state<LdsLoads>().start(thread, lanes, bytes); });
}

}  // namespace

void await_lds_loads(Thread& thread, std::size_t pending) {
  thread.warp.state<LdsLoads>().land_all_but(thread, pending);
}

}  // namespace model

namespace isa::amdgcn {

using namespace model;

// The flags are the descriptor's last dword. A data format of 0 would make it unbound; bits 0 to 14 mean
// nothing to raw accesses, and the rest ask for other kinds of addressing or are reserved.
Buffer make_buffer(void* base, u32 stride, u32 bytes, u32 flags) {
  TB_CALLER();
  constexpr u32 kDataFormat = 15 << 15;
  constexpr u32 kOtherKinds = 0xF7800000;
  if (stride != 0) fault("the model has only raw buffers, with a stride of 0, not {}", stride);
  if ((flags & kDataFormat) == 0 || (flags & kOtherKinds) != 0)
    fault("reserved value: {:#x} are not the flags of a raw buffer, such as 0x20000", flags);
  return {static_cast<u8*>(base), bytes};
}

void buffer_load(void* value, u32 bytes, const BufferPlace& place) {
  Thread& thread = TB_CALLER();
  read(thread, value, in_range(place, bytes), place.policy);
}

void buffer_store(const void* value, u32 bytes, const BufferPlace& place) {
  Thread& thread = TB_CALLER();
  const AccessKind kind = kind_of(place.policy, true);
  const Bytes target = in_range(place, bytes);
  if (target.count == 0) return;
  check_access(thread, target.first, target.count, kind);
  std::memcpy(target.first, value, target.count);
}

void* buffer_word(const BufferPlace& place) {
  TB_CALLER();
  return in_range(place, 4).first;
}

void load_to_lds(const void* source, void* lds, u32 bytes, u32 policy) {
  start_lds_load(TB_CALLER(), {static_cast<u8*>(const_cast<void*>(source)), bytes}, policy, lds, bytes);
}

void buffer_load_to_lds(const BufferPlace& place, void* lds, u32 bytes) {
  Thread& thread = TB_CALLER();
  start_lds_load(thread, in_range(place, larger(bytes, 1U)), place.policy, lds, bytes);
}

}  // namespace isa::amdgcn
}  // namespace tilebook

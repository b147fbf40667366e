#include "runner/model/shared_memory.hpp"

#include <algorithm>
#include <cstring>
#include <new>

#include "runner/model/grid.hpp"

namespace tilebook::model {
namespace {

constexpr std::uint32_t kGranule = 16;
constexpr std::uint32_t kWindow = 256 << 10;  // more than any chip has
constexpr int kGarbage = 0xFF;                // NaN in every format that has one

}  // namespace

SharedMemory::SharedMemory(Grid& grid) : grid_(grid) {
  bytes_.reset(static_cast<std::uint8_t*>(std::aligned_alloc(1024, kWindow)));
  if (!bytes_) throw std::bad_alloc();
}

// It grows as `__shared__` variables turn up.
void SharedMemory::grow() {
  if (size_ >= grid_.shared_bytes()) return;
  std::memset(bytes_.get() + size_, kGarbage, grid_.shared_bytes() - size_);
  size_ = grid_.shared_bytes();
  granules_.resize((size_ + kGranule - 1) / kGranule);
}

std::uint8_t* SharedMemory::data() {
  grow();
  return bytes_.get();
}

std::optional<std::uint32_t> SharedMemory::offset_of(const void* pointer) const {
  const std::uintptr_t offset =
      reinterpret_cast<std::uintptr_t>(pointer) - reinterpret_cast<std::uintptr_t>(bytes_.get());
  if (offset >= kWindow) return std::nullopt;
  return static_cast<std::uint32_t>(offset);
}

void SharedMemory::check_bounds(Range range) {
  if (!open_) fault("this reaches the shared memory of a block that has ended");
  grow();
  if (std::uint64_t{range.offset} + range.bytes > size_) {
    fault("out of bounds: {} bytes at offset {} of {} bytes of shared memory", range.bytes,
          static_cast<std::int32_t>(range.offset), size_);
  }
}

template <class Visit>
void SharedMemory::each_granule(Range range, Visit visit) {
  check_bounds(range);
  for (std::uint32_t i = range.offset / kGranule; i * kGranule < range.offset + range.bytes; ++i)
    visit(granules_[i]);
}

void SharedMemory::refuse_if_loading(const Granule& granule, Range range, const char* verb) const {
  if (!granule.loading) return;
  fault("race: this {} shared memory at offset {} before the copy from {} has landed", verb, range.offset,
        grid_.source_line(granule.site));
}

void SharedMemory::refuse_if_busy(const Granule& granule, Range range) const {
  refuse_if_loading(granule, range, "writes");
  if (granule.readers == 0) return;
  fault("race: this writes shared memory at offset {} that the instruction from {} may still read",
        range.offset, grid_.source_line(granule.site));
}

const std::uint8_t* SharedMemory::read(Range range) {
  each_granule(range, [&](const Granule& granule) { refuse_if_loading(granule, range, "reads"); });
  return data() + range.offset;
}

std::uint8_t* SharedMemory::write(Range range, Site site) {
  each_granule(range, [&](Granule& granule) {
    refuse_if_busy(granule, range);
    granule = {.site = site, .stored_before = fences_ + 1};
  });
  grid_.note_progress();
  return data() + range.offset;
}

void SharedMemory::begin_load(Range range, Site site) {
  each_granule(range, [&](Granule& granule) {
    refuse_if_busy(granule, range);
    granule = {.site = site, .loading = true};
  });
  Statistics& most = grid_.statistics();
  most.loads_in_flight = std::max(most.loads_in_flight, ++loads_);
  most.bytes_in_flight = std::max(most.bytes_in_flight, loading_bytes_ += range.bytes);
}

std::uint8_t* SharedMemory::end_load(Range range) {
  each_granule(range, [](Granule& granule) { granule.loading = false; });
  --loads_;
  loading_bytes_ -= range.bytes;
  return data() + range.offset;
}

void SharedMemory::begin_read(Range range, Site site) {
  each_granule(range, [&](Granule& granule) {
    refuse_if_loading(granule, range, "reads");
    if (granule.stored_before > fences_) {
      fault("this reads shared memory at offset {} with no proxy fence after the store from {}", range.offset,
            grid_.source_line(granule.site));
    }
    granule.site = site;
    ++granule.readers;
  });
}

const std::uint8_t* SharedMemory::end_read(Range range) {
  each_granule(range, [](Granule& granule) { --granule.readers; });
  return data() + range.offset;
}

}  // namespace tilebook::model

#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <vector>

#include "runner/model/fault.hpp"

namespace tilebook::model {

class Grid;

/// Bytes of a block's shared memory.
struct Range {
  std::uint32_t offset;
  std::uint32_t bytes;
};

/// A block's shared memory, which starts as garbage. For each 16 bytes it knows the asynchronous work that
/// has been issued and has not landed, and so reports an access that races with it.
class SharedMemory {
 public:
  explicit SharedMemory(Grid& grid);

  std::uint8_t* data();

  /// The offset of a pointer that is in this memory or just beyond it.
  std::optional<std::uint32_t> offset_of(const void* pointer) const;
  void check_bounds(Range range);

  /// Checks an access that happens now, and gives its first byte.
  const std::uint8_t* read(Range range);
  std::uint8_t* write(Range range, Site site);

  /// An asynchronous load into this memory. `end_load` gives its first byte, to be written.
  void begin_load(Range range, Site site);
  std::uint8_t* end_load(Range range);

  /// An asynchronous read by a unit that sees ordinary stores only after `fence`.
  void begin_read(Range range, Site site);
  const std::uint8_t* end_read(Range range);
  void fence() { ++fences_; }

  /// The block has ended.
  void close() { open_ = false; }

 private:
  struct Granule {
    Site site = nullptr;              // of the last write or asynchronous read
    std::uint32_t stored_before = 0;  // the fence that will cover its last ordinary store
    std::uint16_t readers = 0;
    bool loading = false;
  };

  void grow();
  template <class Visit>
  void each_granule(Range range, Visit visit);
  void refuse_if_loading(const Granule& granule, Range range, const char* verb) const;
  void refuse_if_busy(const Granule& granule, Range range) const;

  Grid& grid_;
  std::unique_ptr<std::uint8_t, void (*)(void*)> bytes_{nullptr, std::free};
  std::uint32_t size_ = 0;
  std::vector<Granule> granules_;
  std::uint32_t fences_ = 0;
  std::uint64_t loads_ = 0;
  std::uint64_t loading_bytes_ = 0;
  bool open_ = true;
};

}  // namespace tilebook::model

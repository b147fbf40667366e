// Maps from shapes to one word, which many threads use with no lock and no allocation.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <optional>

#include "variants/core/shape.hpp"

namespace tilebook::detail {

/// Its high bits are the well-mixed ones.
inline std::uint64_t hash_shape(ShapeView shape) noexcept {
  std::uint64_t hash = 0;
  for (const std::int64_t size : shape)
    hash = (hash ^ (hash >> 32) ^ static_cast<std::uint64_t>(size)) * 0x9E3779B97F4A7C15;
  return hash;
}

/// A fixed number of slots, each a version, a value and a shape. The version is 0 while the slot is empty and
/// odd while it is written, so a reader who sees the same even one before and after has read one row.
class ShapeSlots {
 public:
  using Word = std::atomic_ref<std::uint64_t>;

  // calloc leaves the pages untouched, so unused slots cost no memory.
  ShapeSlots(std::size_t rank, int bits)
      : rank_(rank),
        bits_(bits),
        words_(static_cast<std::uint64_t*>(std::calloc((rank + 2) << bits, sizeof(std::uint64_t)))) {
    if (!words_) throw std::bad_alloc();
  }

  std::size_t size() const noexcept { return std::size_t{1} << bits_; }
  std::size_t home(std::uint64_t hash) const noexcept { return hash >> (64 - bits_); }
  Word version(std::size_t slot) const noexcept { return word(slot, 0); }
  Word value(std::size_t slot) const noexcept { return word(slot, 1); }
  Word extent(std::size_t slot, std::size_t dim) const noexcept { return word(slot, 2 + dim); }

  bool holds(std::size_t slot, ShapeView shape) const noexcept {
    for (std::size_t dim = 0; dim < rank_; ++dim) {
      if (extent(slot, dim).load(std::memory_order_acquire) != static_cast<std::uint64_t>(shape[dim]))
        return false;
    }
    return true;
  }

  /// False if the slot's version is no longer `seen`, or another thread is writing it.
  bool write(std::size_t slot, std::uint64_t seen, ShapeView shape, std::uint64_t content) const noexcept {
    if (seen % 2 != 0 || !version(slot).compare_exchange_strong(seen, seen + 1)) return false;
    for (std::size_t dim = 0; dim < rank_; ++dim)
      extent(slot, dim).store(shape[dim], std::memory_order_release);
    value(slot).store(content, std::memory_order_release);
    version(slot).store(seen + 2, std::memory_order_release);
    return true;
  }

 private:
  struct Free {
    void operator()(std::uint64_t* words) const { std::free(words); }
  };

  Word word(std::size_t slot, std::size_t index) const noexcept {
    return Word(words_.get()[((slot & (size() - 1)) * (rank_ + 2)) + index]);
  }

  std::size_t rank_;
  int bits_;
  std::unique_ptr<std::uint64_t, Free> words_;
};

/// Remembers values that can be worked out again: a full neighbourhood forgets one.
class ShapeCache {
 public:
  explicit ShapeCache(std::size_t rank) : slots_(rank, 15) {}

  std::optional<std::uint64_t> find(ShapeView shape, std::uint64_t hash) const noexcept {
    for (std::size_t way = 0; way < kWays; ++way) {
      const std::size_t slot = slots_.home(hash) + way;
      const std::uint64_t version = slots_.version(slot).load(std::memory_order_acquire);
      if (version == 0) break;
      if (!slots_.holds(slot, shape)) continue;
      const std::uint64_t value = slots_.value(slot).load(std::memory_order_acquire);
      if (version % 2 == 0 && slots_.version(slot).load(std::memory_order_relaxed) == version) return value;
    }
    return std::nullopt;
  }

  void put(ShapeView shape, std::uint64_t hash, std::uint64_t value) const noexcept {
    // The version counts writes, so the lowest is an empty slot if there is one, and else they take turns.
    std::size_t slot = slots_.home(hash);
    for (std::size_t way = 1; way < kWays; ++way) {
      if (slots_.version(slots_.home(hash) + way).load() < slots_.version(slot).load())
        slot = slots_.home(hash) + way;
    }
    slots_.write(slot, slots_.version(slot).load(), shape, value);
  }

 private:
  static constexpr std::size_t kWays = 8;
  ShapeSlots slots_;
};

}  // namespace tilebook::detail

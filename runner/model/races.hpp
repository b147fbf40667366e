// Races between ordinary loads and stores, found whatever the order in which threads happen to run.
#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "runner/model/access.hpp"
#include "runner/model/shared_memory.hpp"

namespace tilebook::model {

/// Reports a byte of a block's shared memory that one wave writes and another reads with no barrier between.
class SharedRaces : public State {
 public:
  void access(Thread& thread, Range range, AccessKind kind);

  /// A barrier orders only the stores that their thread has waited for. The others are made again after it.
  static void await_stores(Thread& thread);
  void repeat_pending_stores(Thread& thread);

  /// The start or the end of a write that has its own wait.
  void copy(const Thread& thread, Range range, Site site) { note(thread, range, site, Verb::write); }

 private:
  enum class Verb { read, write, late_write };
  struct Byte {
    Site site = nullptr;  // of a write if there is one
    std::uint32_t round = 0;
    std::uint16_t readers = 0, writers = 0;  // a bit for each wave
  };

  void note(const Thread& thread, Range range, Site site, Verb verb);

  std::vector<Byte> bytes_;
  std::uint32_t signals_ = 0;
  std::uint32_t late_round_ = 0;  // the last in which a store from before its barrier was pending
};

/// Reports a read of global memory that another block wrote in this launch, if it may come from a cache that
/// the write has not reached. The writer must release, and the reader acquire, unless their own access is
/// coherent.
class GlobalRaces : public State {
 public:
  void access(ThreadBlock& block, const void* address, std::size_t bytes, AccessKind kind);
  void release(ThreadBlock& block) { blocks_[number_of(block)].released = ++clock_; }
  void acquire(ThreadBlock& block) { blocks_[number_of(block)].acquired = ++clock_; }

 private:
  static constexpr std::uintptr_t kPageWords = 1024;

  struct Word {
    std::uint32_t writer : 31 = 0;  // 0: none
    std::uint32_t coherent : 1 = 0;
    std::uint32_t time = 0;
  };
  struct Block {
    std::string name;
    std::uint32_t released = 0, acquired = 0;
  };

  std::uint32_t number_of(ThreadBlock& block);
  void check_read(const Word& word, std::uint32_t reader, bool coherent) const;

  std::unordered_map<std::uintptr_t, std::array<Word, kPageWords>> pages_;
  std::vector<Block> blocks_{1};
  std::uint32_t clock_ = 0;
};

}  // namespace tilebook::model

#include "runner/model/races.hpp"

#include <bit>

#include "runner/model/grid.hpp"

namespace tilebook::model {
namespace {

struct PendingStores : State {
  std::vector<std::pair<Range, Site>> stores;
};

struct BlockNumber : State {
  std::uint32_t value = 0;
};

}  // namespace

// Waves that signal to each other through shared memory may need no barrier, so a signal counts as one.
void SharedRaces::access(Thread& thread, Range range, AccessKind kind) {
  if (kind.signal) {
    ++signals_;
    return;
  }
  note(thread, range, thread.site, kind.write ? Verb::write : Verb::read);
  if (kind.write) thread.state<PendingStores>().stores.emplace_back(range, thread.site);
}

void SharedRaces::await_stores(Thread& thread) { thread.state<PendingStores>().stores.clear(); }

void SharedRaces::repeat_pending_stores(Thread& thread) {
  for (const auto& [range, site] : thread.state<PendingStores>().stores)
    note(thread, range, site, Verb::late_write);
}

// Two waves may write the same byte: kernels that clamp an index do, with the same value.
void SharedRaces::note(const Thread& thread, Range range, Site site, Verb verb) {
  const Grid& grid = thread.block.grid;
  if (bytes_.size() < grid.shared_bytes()) bytes_.resize(grid.shared_bytes());
  const auto round = static_cast<std::uint32_t>(thread.block.barriers_passed() + signals_ + 1);
  const auto wave = static_cast<std::uint16_t>(1U << thread.warp.index);
  const bool write = verb != Verb::read;
  if (verb == Verb::late_write) late_round_ = round;
  for (std::uint32_t offset = range.offset; offset < range.offset + range.bytes; ++offset) {
    Byte& byte = bytes_[offset];
    if (byte.round != round) byte = {.round = round};
    if (const unsigned others = (write ? byte.readers : byte.writers) & ~wave; others != 0) {
      const std::string problem = fmt::format(
          "race: this {} LDS at offset {}, which wave {} {} at {}, with no barrier between{}",
          write ? "writes" : "reads", offset, std::countr_zero(others), write ? "reads" : "writes",
          grid.source_line(byte.site),
          late_round_ == round ? " (s_barrier does not wait for a store; put a fence or s_waitcnt before it)"
                               : "");
      grid.report(problem, thread, site);
    }
    if (write || byte.writers == 0) byte.site = site;
    (write ? byte.writers : byte.readers) |= wave;
  }
}

std::uint32_t GlobalRaces::number_of(ThreadBlock& block) {
  std::uint32_t& number = block.state<BlockNumber>().value;
  if (number == 0) {
    number = static_cast<std::uint32_t>(blocks_.size());
    blocks_.push_back({.name = block.name()});
  }
  return number;
}

void GlobalRaces::access(ThreadBlock& block, const void* address, std::size_t bytes, AccessKind kind) {
  const auto begin = reinterpret_cast<std::uintptr_t>(address);
  const std::uintptr_t end = (begin + bytes + 3) / 4;
  for (std::uintptr_t word = begin / 4; word < end;) {
    const std::uintptr_t page_end = std::min(end, (word / kPageWords + 1) * kPageWords);
    const auto page =
        kind.write ? pages_.try_emplace(word / kPageWords).first : pages_.find(word / kPageWords);
    for (; page != pages_.end() && word < page_end; ++word) {
      Word& seen = page->second[word % kPageWords];
      if (kind.write) {
        seen = {.writer = number_of(block), .coherent = kind.coherent, .time = clock_};
      } else {
        check_read(seen, number_of(block), kind.coherent);
      }
    }
    word = page_end;
  }
}

void GlobalRaces::check_read(const Word& word, std::uint32_t reader, bool coherent) const {
  if (word.writer == 0 || word.writer == reader) return;
  const Block& writer = blocks_[word.writer];
  if (word.coherent == 0 && writer.released <= word.time)
    fault("race: this reads what {} wrote, but that was neither atomic, volatile nor released at agent scope",
          writer.name);
  if (!coherent && blocks_[reader].acquired <= word.time)
    fault(
        "race: this reads what {} wrote, but is neither atomic, volatile nor after an acquire at agent scope",
        writer.name);
}

}  // namespace tilebook::model

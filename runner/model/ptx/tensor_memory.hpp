#pragma once

#include <array>
#include <vector>

#include "runner/model/ptx/context.hpp"

namespace tilebook::model {

/// Some columns of tensor memory, in every lane.
struct Columns {
  u32 first, count;
};

/// A block's tensor memory (PTX ISA 9.7.16.1): 128 lanes of 512 cells, which start as garbage.
class TensorMemory : public State {
 public:
  static constexpr u32 kLanes = 128;
  static constexpr u32 kColumns = 512;

  explicit TensorMemory(ThreadBlock& block);

  /// A lane's cells. Those that hold scales are only ever copied and read as bytes.
  float* lane(u32 index) { return &cells_[std::size_t{index} * kColumns]; }

  /// Every tcgen05 instruction of a kernel has the same `cta_group`.
  void require_group(int ctas);

  bool is_free(Columns columns) const;
  void allocate(Columns columns, Site site);
  void free(Columns columns);
  bool may_allocate = true;
  u32 last_count = kColumns;
  WaitList allocators;

  /// An MMA or a copy that has been issued uses these columns until `end_use`.
  void begin_use(Columns columns, bool write, Site site);
  void end_use(Columns columns, bool write);

  /// The same for a load by a thread whose last fence was at `fenced_at`, by `Grid::progress`.
  void begin_load(Columns columns, u64 fenced_at, Site site);
  void end_load(Columns columns);

  void at_exit() override;

 private:
  struct Column {
    u32 allocation = 0;  // its first column, plus one; 0 if it is free
    u32 users = 0, writers = 0, loads = 0;
    u64 written_at = 0;
    Site site = nullptr;  // of the last instruction that used it
  };

  std::span<Column> allocated(Columns columns);

  Grid& grid_;
  std::vector<float> cells_;
  std::array<Column, kColumns> columns_{};
  Site allocation_site_ = nullptr;
  int ctas_ = 0;
};

/// The thread's own tensor memory, and its peer's too for `cta_group::2`, the even block's first.
std::vector<ThreadBlock*> cta_group(Thread& thread, int ctas);

/// The columns at an address that must be in lane 0.
Columns columns_at(u32 address, u32 count, u32 alignment, const char* what);

}  // namespace tilebook::model

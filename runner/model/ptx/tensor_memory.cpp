// Tensor memory, its allocation and its loads (PTX ISA 9.7.16.7 and 9.7.16.8).
#include "runner/model/ptx/tensor_memory.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <tilebook/ptx/tcgen05.hpp>

#include "runner/model/ptx/fragments.hpp"

namespace tilebook::model {

TensorMemory::TensorMemory(ThreadBlock& block)
    : grid_(block.grid), cells_(std::size_t{kLanes} * kColumns, bit_cast<float>(0xFFFFFFFFU)) {}

void TensorMemory::require_group(int ctas) {
  if (ctas_ != 0 && ctas_ != ctas) fault("the kernel mixes cta_group::1 and cta_group::2");
  ctas_ = ctas;
}

bool TensorMemory::is_free(Columns columns) const {
  return std::ranges::none_of(std::span(columns_).subspan(columns.first, columns.count), &Column::allocation);
}

void TensorMemory::allocate(Columns columns, Site site) {
  std::fill_n(&columns_[columns.first], columns.count, Column{.allocation = columns.first + 1});
  allocation_site_ = site;
}

std::span<TensorMemory::Column> TensorMemory::allocated(Columns columns) {
  const u32 end = columns.first + columns.count;
  if (end > kColumns || !std::all_of(&columns_[columns.first], columns_.data() + end,
                                     [](const Column& each) { return each.allocation != 0; })) {
    fault("out of bounds: columns {} to {} of tensor memory are not allocated", columns.first, end - 1);
  }
  return std::span(columns_).subspan(columns.first, columns.count);
}

void TensorMemory::free(Columns columns) {
  const std::span<Column> freed = allocated(columns);
  const u32 allocation = columns.first + 1;
  if (std::ranges::count(columns_, allocation, &Column::allocation) != columns.count ||
      freed.back().allocation != allocation) {
    fault("{} columns from {} are not what tcgen05.alloc gave", columns.count, columns.first);
  }
  for (Column& column : freed) {
    if (column.users + column.loads != 0) {
      fault("race: this frees tensor memory that the instruction from {} still uses",
            grid_.source_line(column.site));
    }
    column = {};
  }
  allocators.wake_all();
}

void TensorMemory::begin_use(Columns columns, bool write, Site site) {
  for (Column& column : allocated(columns)) {
    if (write && column.loads != 0) {
      fault("race: this writes tensor memory that the load from {} still reads",
            grid_.source_line(column.site));
    }
    ++column.users;
    column.writers += write ? 1 : 0;
    column.site = site;
  }
}

void TensorMemory::end_use(Columns columns, bool write) {
  grid_.note_progress();
  for (Column& column : allocated(columns)) {
    --column.users;
    if (!write) continue;
    --column.writers;
    column.written_at = grid_.progress();
  }
}

void TensorMemory::begin_load(Columns columns, u64 fenced_at, Site site) {
  for (Column& column : allocated(columns)) {
    if (column.writers != 0) {
      fault("race: this reads tensor memory before the instruction from {} has ended",
            grid_.source_line(column.site));
    }
    if (column.written_at > fenced_at)
      fault("this reads tensor memory with no tcgen05.fence::after_thread_sync since it was written");
    ++column.loads;
    column.site = site;
  }
}

void TensorMemory::end_load(Columns columns) {
  for (Column& column : allocated(columns)) --column.loads;
}

void TensorMemory::at_exit() {
  if (!is_free({0, kColumns}))
    fault("the block ends with tensor memory left allocated by {}", grid_.source_line(allocation_site_));
}

std::vector<ThreadBlock*> cta_group(Thread& thread, int ctas) {
  require_tcgen05(thread).block.state<TensorMemory>().require_group(ctas);
  if (ctas == 1) return {&thread.block};
  ThreadBlock& peer = peer_of(thread.block);
  if (!peer.is_live()) fault("the other block of the pair has ended");
  if (peer.rank < thread.block.rank) return {&peer, &thread.block};
  return {&thread.block, &peer};
}

Columns columns_at(u32 address, u32 count, u32 alignment, const char* what) {
  if (address >> 16 != 0)
    fault("reserved value: {} is {:#x}, which is not in lane 0 of tensor memory", what, address);
  require_aligned(address, alignment, what);
  return {address, count};
}

}  // namespace tilebook::model

namespace tilebook::ptx {

using namespace model;

namespace {

// A warp that waits for the one in the other block of its pair.
struct PairBarrier : State {
  WaitList waiters;
  const char* instruction = nullptr;
  u64 operands = 0;
};

// Runs `execute` once for the whole group. Of a pair, the warp that comes second does.
template <class Execute>
void collectively(Thread& thread, int ctas, const char* instruction, u32 address, u32 count,
                  Execute execute) {
  if (count < 32 || count > TensorMemory::kColumns || !std::has_single_bit(count)) {
    fault("reserved value: {} takes 32, 64, 128, 256 or 512 columns, not {}", instruction, count);
  }
  const u64 operands = u64{address} << 32 | count;
  whole_warp_alike(thread, instruction, operands, [&] {
    const std::vector<ThreadBlock*> blocks = cta_group(thread, ctas);
    auto& barrier = blocks.front()->state<PairBarrier>();
    if (ctas == 2 && barrier.waiters.empty()) {
      barrier.instruction = instruction;
      barrier.operands = operands;
      return thread.wait(barrier.waiters, instruction);
    }
    if (ctas == 2 && (barrier.instruction != instruction || barrier.operands != operands)) {
      fault("{} does not match the {} in the other block of the pair", instruction, barrier.instruction);
    }
    execute(blocks);
    barrier.waiters.wake_all();
  });
}

// Any free place will do, so that a kernel cannot count on column 0.
u32 await_columns(Thread& thread, u32 count) {
  auto& memory = thread.block.state<TensorMemory>();
  const u32 places = TensorMemory::kColumns / count;
  for (;; thread.wait(memory.allocators, "tcgen05.alloc")) {
    const auto start = static_cast<u32>(thread.block.grid.random(places));
    for (u32 i = 0; i < places; ++i) {
      const u32 first = (start + i) % places * count;
      if (memory.is_free({first, count})) return first;
    }
  }
}

// A thread's loads, whose registers hold garbage until it waits.
class Loads : public State {
 public:
  explicit Loads(Thread& thread) : thread_(thread), memory_(thread.block.state<TensorMemory>()) {}

  // `cell(i)` is the lane and the column of register i, counted from the address.
  template <class Cell>
  void start(float* values, u32 count, u32 address, u32 lanes, u32 columns, Cell cell) {
    const u32 first_lane = address >> 16;
    const u32 own = thread_.warp.index % 4 * kWarpLanes;
    if (first_lane < own || first_lane + lanes > own + kWarpLanes) {
      fault("out of bounds: this warp may read lanes {} to {} of tensor memory, not {} to {}", own,
            own + kWarpLanes - 1, first_lane, first_lane + lanes - 1);
    }
    require_aligned(first_lane, lanes, "the lane of tcgen05.ld");
    const Columns range{address & 0xFFFF, columns};
    memory_.begin_load(range, fenced_at_, thread_.site);
    ranges_.push_back(range);
    for (u32 i = 0; i < count; ++i) {
      const auto [lane, column] = cell(i);
      moves_.emplace_back(values + i, memory_.lane(first_lane + lane) + range.first + column);
    }
    std::memset(values, 0xFF, count * sizeof(float));
  }

  void wait() {
    for (const auto& [target, source] : moves_) std::memcpy(target, source, sizeof(float));
    for (const Columns range : ranges_) memory_.end_load(range);
    moves_.clear();
    ranges_.clear();
  }

  void fence() { fenced_at_ = thread_.block.grid.progress(); }

  void at_exit() override {
    if (!ranges_.empty()) fault("the thread ends without waiting for its tcgen05.ld");
  }

 private:
  Thread& thread_;
  TensorMemory& memory_;
  std::vector<Columns> ranges_;
  std::vector<std::pair<float*, const float*>> moves_;
  u64 fenced_at_ = 0;
};

Loads& meet_for_loads(Thread& thread, const char* instruction, u32 operand) {
  whole_warp_alike(require_tcgen05(thread), instruction, operand, [] {});
  return thread.state<Loads>();
}

}  // namespace

void tcgen05::alloc(int ctas, u32 result, u32 columns) {
  Thread& thread = TB_CALLER();
  const SharedPlace place = own_place(thread, result, 4, "the result of tcgen05.alloc");
  auto& own = thread.block.state<TensorMemory>();
  if (!own.may_allocate) fault("tcgen05.alloc comes after tcgen05.relinquish_alloc_permit");
  if (columns > own.last_count && columns <= TensorMemory::kColumns)
    fault("tcgen05.alloc asks for more columns than the one before it");
  collectively(thread, ctas, "tcgen05.alloc", place.offset, columns,
               [&](const std::vector<ThreadBlock*>& blocks) {
                 const u32 first = await_columns(thread, columns);
                 for (ThreadBlock* block : blocks) {
                   block->state<TensorMemory>().allocate({first, columns}, thread.site);
                   block->state<TensorMemory>().last_count = columns;
                   std::memcpy(block->shared.write(place.range(4), thread.site), &first, 4);
                 }
               });
}

void tcgen05::relinquish(int ctas) {
  Thread& thread = TB_CALLER();
  whole_warp_alike(thread, "tcgen05.relinquish_alloc_permit", 0, [&] {
    auto& memory = require_tcgen05(thread).block.state<TensorMemory>();
    memory.require_group(ctas);
    memory.may_allocate = false;
  });
}

void tcgen05::dealloc(int ctas, u32 address, u32 columns) {
  Thread& thread = TB_CALLER();
  const Columns range = columns_at(address, columns, 32, "the address of tcgen05.dealloc");
  collectively(thread, ctas, "tcgen05.dealloc", address, columns,
               [&](const std::vector<ThreadBlock*>& blocks) {
                 for (ThreadBlock* block : blocks) block->state<TensorMemory>().free(range);
               });
}

void tcgen05::ld_32x32b(float* values, int count, u32 address) {
  Thread& thread = TB_CALLER();
  meet_for_loads(thread, "tcgen05.ld.32x32b", address).start(values, count, address, 32, count, [&](u32 i) {
    return std::pair{thread.lane, i};
  });
}

// Its registers are laid out as the accumulators of mma.sync.
void tcgen05::ld_16x256b(float* values, int count, u32 address) {
  Thread& thread = TB_CALLER();
  const u32 columns = 2 * count;
  meet_for_loads(thread, "tcgen05.ld.16x256b", address)
      .start(values, count, address, 16, columns, [&](u32 i) {
        const u32 index = accumulator_index(thread.lane, i, columns);
        return std::pair{index / columns, index % columns};
      });
}

void tcgen05_wait_ld() { meet_for_loads(TB_CALLER(), "tcgen05.wait::ld", 0).wait(); }

void tcgen05_fence_before_sync() { require_tcgen05(TB_CALLER()); }

void tcgen05_fence_after_sync() { require_tcgen05(TB_CALLER()).state<Loads>().fence(); }

}  // namespace tilebook::ptx

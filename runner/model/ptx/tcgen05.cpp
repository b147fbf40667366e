// tcgen05.cp, the block-scaled FP4 tcgen05.mma, and tcgen05.commit (PTX ISA 9.7.16.9, 10 and 12).
#include <cstring>
#include <deque>
#include <tilebook/formats.hpp>
#include <tilebook/ptx/tcgen05.hpp>

#include "runner/model/matrix.hpp"
#include "runner/model/ptx/descriptor.hpp"
#include "runner/model/ptx/mbarrier.hpp"
#include "runner/model/ptx/tensor_memory.hpp"

namespace tilebook::ptx {

using namespace model;

namespace {

constexpr u32 kDepth = 64;  // K of one MMA
constexpr u32 kRowBytes = kDepth / 2;
constexpr u32 kRows = TensorMemory::kLanes;

// What a thread has issued. It runs in order, and only when a commit that follows it lands.
class Queue : public State {
 public:
  std::optional<u64> collected;  // the descriptor of the A that the collector holds

  u64 push(std::function<void()> work) {
    pending_.push_back(std::move(work));
    return done_ + pending_.size();
  }

  void run_until(u64 count) {
    for (; done_ < count; ++done_, pending_.pop_front()) pending_.front()();
  }

 private:
  std::deque<std::function<void()>> pending_;
  u64 done_ = 0;
};

// Where the scales of an operand are, and what they are.
struct Scales {
  Columns columns;
  u32 first_byte;
  bool negate;
};

// A decoded instruction descriptor (table 44), with the addresses that go with it.
struct Product {
  u32 n;
  u32 block;  // elements for each scale
  bool e8m0;
  Scales a, b;
  Columns d;
  bool accumulate;
};

Product decode(int ctas, Scaling scaling, const tcgen05::Mma& mma) {
  const u32 bits = mma.instruction;
  const auto expect = [bits](bool holds, const char* rule) {
    if (!holds) fault("reserved value: the instruction descriptor {:#010x} must have {}", bits, rule);
  };
  const u32 n = field(bits, 17, 6) * 8;
  const u32 a_id = field(bits, 29, 2);
  const u32 b_id = field(bits, 4, 2);
  const bool e8m0 = field(bits, 23, 1) != 0;
  expect((bits & 0x0700104B) == 0, "zeros in its reserved bits");
  expect(field(bits, 2, 1) == 0 && field(bits, 31, 1) == 0, "a dense K of 64");
  expect(field(bits, 7, 3) == 1 && field(bits, 10, 2) == 1, "E2M1 for both operands");
  expect(field(bits, 15, 2) == 0, "no transposes");
  expect(field(bits, 27, 2) == static_cast<u32>(ctas), "an M of 128 for each block");
  expect(n != 0 && n <= 256 && n % (8 * ctas) == 0, "an N up to 256 that is a multiple of 8 for each block");
  if (scaling == Scaling::nvfp4) {
    expect(a_id == 0 && b_id == 0, "scale IDs of 0 for block16");
  } else {
    expect(a_id % 2 == 0 && b_id % 2 == 0, "scale IDs of 0 or 2 for block32");
    expect(e8m0, "UE8M0 scales for kind::mxf4");
  }
  return {.n = n,
          .block = scaling == Scaling::nvfp4 ? 16U : 32U,
          .e8m0 = e8m0,
          .a = {columns_at(mma.a_scales, kRows / 32, 4, "the address of A's scales"), a_id,
                field(bits, 13, 1) != 0},
          .b = {columns_at(mma.b_scales, ceil_div(n, 32U), 2, "the address of B's scales"), b_id,
                field(bits, 14, 1) != 0},
          .d = columns_at(mma.d, n, 1, "the accumulator's address"),
          .accumulate = mma.accumulate};
}

// Decodes and scales packed rows: element k of row r goes to values[r * row_step + k * k_step]. The scales of
// row r are in lane r % 32 and column r / 32. Only copies write them, and those fill all four quarters of the
// lanes alike.
std::vector<double> scaled_values(const std::vector<u8>& packed, const Product& product, const Scales& scales,
                                  TensorMemory& memory, std::size_t row_step, std::size_t k_step) {
  std::vector<double> values(2 * packed.size());
  for (u32 row = 0; row < packed.size() / kRowBytes; ++row) {
    const auto* bytes = reinterpret_cast<const u8*>(memory.lane(row % 32) + scales.columns.first + row / 32);
    for (u32 first = 0; first < kDepth; first += product.block) {
      const u8 byte = bytes[scales.first_byte + first / product.block];
      const double scale = product.e8m0 ? e8m0_to_float(byte) : e4m3_to_float(byte & 0x7F);
      const double half = scales.negate ? scale / -2 : scale / 2;
      for (u32 k = first; k < first + product.block; ++k) {
        values[row * row_step + k * k_step] = half * e2m1_doubled(e2m1_at(&packed[row * kRowBytes], k));
      }
    }
  }
  return values;
}

// Each block of a pair has its own rows of A and of the result, half of B's rows, and all of B's scales.
void multiply(const std::vector<ThreadBlock*>& blocks, const Product& product, const SharedMatrix& a,
              const SharedMatrix& b) {
  std::vector<u8> b_rows;
  for (ThreadBlock* block : blocks)
    std::ranges::copy(b.finish_reading(block->shared), std::back_inserter(b_rows));
  for (ThreadBlock* block : blocks) {
    auto& memory = block->state<TensorMemory>();
    const std::vector<double> left =
        scaled_values(a.finish_reading(block->shared), product, product.a, memory, kDepth, 1);
    const std::vector<double> right = scaled_values(b_rows, product, product.b, memory, 1, product.n);
    for (u32 lane = 0; lane < kRows && !product.accumulate; ++lane)
      std::fill_n(memory.lane(lane) + product.d.first, product.n, 0.0F);
    multiply_add(left.data(), right.data(), memory.lane(0) + product.d.first, TensorMemory::kColumns, kRows,
                 product.n, kDepth);
    memory.end_use(product.a.columns, false);
    memory.end_use(product.b.columns, false);
    memory.end_use(product.d, true);
  }
}

void commit_to(Thread& thread, int ctas, const std::vector<SharedPlace>& barriers) {
  cta_group(thread, ctas);
  auto& queue = thread.state<Queue>();
  const u64 count = queue.push([barriers] {
    for (const SharedPlace barrier : barriers) Mbarrier::at(barrier).arrive();
  });
  for (const SharedPlace barrier : barriers) {
    thread.block.cluster.defer(thread, Mbarrier::at(barrier).waiters,
                               [&queue, count] { queue.run_until(count); });
  }
}

}  // namespace

void tcgen05::cp_32x128b_warpx4(int ctas, u32 target, u64 source) {
  Thread& thread = TB_CALLER();
  const Columns columns = columns_at(target, 4, 4, "the target of tcgen05.cp");
  const SharedMatrix matrix = SharedMatrix::for_tcgen05(source, 32, 16);
  for (ThreadBlock* block : cta_group(thread, ctas)) {
    auto& memory = block->state<TensorMemory>();
    matrix.start_reading(block->shared, thread.site);
    memory.begin_use(columns, true, thread.site);
    thread.state<Queue>().push([=, &memory] {
      const std::vector<u8> rows = matrix.finish_reading(block->shared);
      for (u32 lane = 0; lane < kRows; ++lane)
        std::memcpy(memory.lane(lane) + columns.first, &rows[lane % 32 * 16], 16);
      memory.end_use(columns, true);
    });
  }
}

void tcgen05::mma(int ctas, Scaling scaling, Collector collector, const Mma& operands) {
  Thread& thread = TB_CALLER();
  const std::vector<ThreadBlock*> blocks = cta_group(thread, ctas);
  const Product product = decode(ctas, scaling, operands);
  const SharedMatrix a = SharedMatrix::for_tcgen05(operands.a, kRows, kRowBytes);
  const SharedMatrix b = SharedMatrix::for_tcgen05(operands.b, product.n / ctas, kRowBytes);
  auto& queue = thread.state<Queue>();
  if ((collector == Collector::use || collector == Collector::lastuse) && queue.collected != operands.a) {
    fault("the MMA takes A from the collector, which was not filled from the same descriptor");
  }
  queue.collected =
      collector == Collector::fill || collector == Collector::use ? std::optional(operands.a) : std::nullopt;
  for (ThreadBlock* block : blocks) {
    auto& memory = block->state<TensorMemory>();
    a.start_reading(block->shared, thread.site);
    b.start_reading(block->shared, thread.site);
    memory.begin_use(product.a.columns, false, thread.site);
    memory.begin_use(product.b.columns, false, thread.site);
    memory.begin_use(product.d, true, thread.site);
  }
  queue.push([=] { multiply(blocks, product, a, b); });
}

void tcgen05::commit(int ctas, u32 barrier) {
  Thread& thread = TB_CALLER();
  commit_to(thread, ctas, {cluster_place(thread, barrier, 8, "the mbarrier's address")});
}

void tcgen05::commit_multicast(int ctas, u32 barrier, u16 blocks) {
  Thread& thread = TB_CALLER();
  const u32 offset = cluster_place(thread, barrier, 8, "the mbarrier's address").offset;
  std::vector<SharedPlace> barriers;
  for (ThreadBlock* block : multicast_blocks(thread, blocks)) barriers.push_back({block, offset});
  commit_to(thread, ctas, barriers);
}

}  // namespace tilebook::ptx

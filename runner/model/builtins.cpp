// What kernels of every architecture call: see <tilebook/model/engine.hpp>.
#include <bit>
#include <tilebook/model/engine.hpp>

#include "runner/model/access.hpp"
#include "runner/model/grid.hpp"

namespace tilebook::isa {

using model::fault;
using model::Lanes;
using model::Thread;

namespace {

// How the compiler describes a variable under -femulated-tls.
struct EmulatedVariable {
  std::size_t bytes, alignment;
};

}  // namespace

unsigned index(Index which, unsigned axis) {
  const Thread& thread = Thread::current();
  const KernelCall& call = thread.block.grid.call();
  if (which == Index::block) return thread.block.index[axis];
  if (which == Index::block_size) return call.block[axis];
  if (which == Index::grid_size) return call.grid[axis];
  const unsigned row = thread.index / call.block[0];
  return std::array{thread.index % call.block[0], row % call.block[1], row / call.block[1]}[axis];
}

unsigned lane() { return Thread::current().lane; }

u8* dynamic_shared() { return Thread::current().block.shared.data(); }

// An `extern __shared__` array is defined nowhere, and the loader leaves it null.
void* static_shared(const void* variable, const void* site) {
  if (variable == nullptr) return dynamic_shared();
  const auto [bytes, alignment] = *static_cast<const EmulatedVariable*>(variable);
  model::ThreadBlock& block = Thread::enter(site).block;
  const u32 offset = block.grid.place_static(variable, bytes, alignment);
  return block.shared.data() + offset;
}

void access(const void* address, u64 bytes, Access kind, const void* site) {
  if (Thread::current().on_stack(address) || bytes == 0) return;
  Thread& thread = Thread::enter(site);
  if (kind == Access::poll) thread.poll(address);
  // clang gives a volatile access the cache bits of an atomic one at system scope.
  check_access(thread, address, bytes,
               {.write = kind == Access::write || kind == Access::post,
                .signal = kind == Access::poll,
                .coherent = kind == Access::poll || kind == Access::post});
}

void misaligned(const void* address, const void* site) {
  Thread::enter(site);
  fault("misaligned: an access at an address that is a multiple of only {}",
        1 << std::countr_zero(reinterpret_cast<std::uintptr_t>(address)));
}

void sync_block() {
  Thread& thread = TB_CALLER();
  thread.block.sync(thread, 0, 0, "__syncthreads");
}

void sync_warp(u64 lanes) {
  TB_CALLER().together(lanes, "__syncwarp", lanes, [](Lanes<u64> /*all*/) {});
}

u64 exchange(u64 lanes, u64 value, unsigned source) {
  struct Operands {
    u64 value;
    unsigned source;
    u64 result;
  } mine{value, source, 0};
  TB_CALLER().together(lanes, "a shuffle", mine, [](Lanes<Operands> all) {
    for (model::LaneMask rest = all.mask; rest != 0; rest &= rest - 1) {
      Operands& each = all[std::countr_zero(rest)];
      each.result = all.has(each.source) ? all[each.source].value : ~u64{0};
    }
  });
  return mine.result;
}

u64 ballot(u64 lanes, bool vote) {
  Thread& thread = TB_CALLER();
  u64 votes = vote ? thread.bit() : 0;
  thread.together(lanes, "a vote", votes, [](Lanes<u64> all) {
    u64 total = 0;
    for (model::LaneMask rest = all.mask; rest != 0; rest &= rest - 1) total |= all[std::countr_zero(rest)];
    for (model::LaneMask rest = all.mask; rest != 0; rest &= rest - 1) all[std::countr_zero(rest)] = total;
  });
  return votes;
}

void trap() {
  TB_CALLER();
  fault("the kernel trapped");
}

}  // namespace tilebook::isa

// Barriers, waits, fences and the order of atomics.
#include "runner/model/amdgcn/wave.hpp"
#include "runner/model/races.hpp"

namespace tilebook::isa::amdgcn {

using namespace model;

namespace {

constexpr int kNoVectorWait = 63;

bool releases(int order) { return order >= __ATOMIC_RELEASE; }
bool acquires(int order) { return order != __ATOMIC_RELAXED && order != __ATOMIC_RELEASE; }

// What clang emits: a release beyond the wave waits for both counters, and one beyond the workgroup writes
// back L2.
void order_memory(Thread& thread, int order, Scope scope) {
  if (releases(order) && scope >= Scope::workgroup) {
    await_lds_loads(thread, 0);
    SharedRaces::await_stores(thread);
  }
  if (scope < Scope::agent) return;
  auto& races = thread.block.grid.state<GlobalRaces>();
  if (releases(order)) races.release(thread.block);
  if (acquires(order)) races.acquire(thread.block);
}

}  // namespace

void s_barrier() {
  Thread& thread = TB_CALLER();
  int none = 0;
  all_lanes(thread, thread.warp.live, "s_barrier", none, [](Lanes<int> /*lanes*/) {});
  thread.block.sync(thread, 0, 0, "s_barrier");
  thread.block.state<SharedRaces>().repeat_pending_stores(thread);
}

void wave_barrier() {
  int none = 0;
  active_lanes(TB_CALLER(), "wave_barrier", none, [](Lanes<int> /*lanes*/) {});
}

// vmcnt is in bits 0 to 3 and 14 to 15, and lgkmcnt in bits 8 to 11.
void s_waitcnt(int counts) {
  Thread& thread = TB_CALLER();
  const int vector = (counts & 15) | (counts >> 10 & 48);
  if (vector != kNoVectorWait) await_lds_loads(thread, vector);
  if ((counts >> 8 & 15) == 0) SharedRaces::await_stores(thread);
}

void fence(int order, Scope scope) { order_memory(TB_CALLER(), order, scope); }

void atomic_read(const void* address, u32 bytes, int order, Scope scope) {
  Thread& thread = TB_CALLER();
  if (thread.on_stack(address)) return;
  if (reinterpret_cast<std::uintptr_t>(address) % bytes != 0) misaligned(address, thread.site);
  thread.poll(address);
  check_access(thread, address, bytes, {.signal = true, .coherent = scope >= Scope::agent});
  order_memory(thread, order, scope);
}

void atomic_write(const void* address, u32 bytes, Scope scope) {
  Thread& thread = TB_CALLER();
  if (!thread.on_stack(address))
    check_access(thread, address, bytes, {.write = true, .coherent = scope >= Scope::agent});
}

}  // namespace tilebook::isa::amdgcn

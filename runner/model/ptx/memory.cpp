// Loads from global memory, and cp.async.
#include <cstring>
#include <deque>
#include <tilebook/ptx/memory.hpp>

#include "runner/model/ptx/context.hpp"

namespace tilebook::ptx {

using namespace model;

namespace {

template <class T>
T load(Thread& thread, const void* source, u64 policy) {
  require_policy(policy);
  require_readable(thread, source, sizeof(T), sizeof(T));
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

// A thread's copies, which land only when it waits for their group.
class AsyncCopies : public State {
 public:
  explicit AsyncCopies(Thread& thread) : shared_(thread.block.shared) {}

  void start(Range target, const void* source, u32 bytes, Site site) {
    shared_.begin_load(target, site);
    copies_.push_back({target, source, bytes, site, groups_});
  }

  void commit() { ++groups_; }

  void land_all_but(i64 pending) {
    for (; !copies_.empty() && copies_.front().group + pending < groups_; copies_.pop_front()) {
      const Copy& copy = copies_.front();
      shared_.end_load(copy.target);
      u8* target = shared_.write(copy.target, copy.site);  // the tensor cores see it as an ordinary store
      std::memset(target, 0, copy.target.bytes);
      if (copy.bytes != 0) std::memcpy(target, copy.source, copy.bytes);
    }
  }

  void at_exit() override { land_all_but(-1); }

 private:
  struct Copy {
    Range target;
    const void* source;
    u32 bytes;
    Site site;
    i64 group;
  };

  SharedMemory& shared_;
  std::deque<Copy> copies_;
  i64 groups_ = 0;
};

}  // namespace

uint4 ld_stream_v4(const void* source, u64 policy) { return load<uint4>(TB_CALLER(), source, policy); }
uint2 ld_stream_v2(const void* source, u64 policy) { return load<uint2>(TB_CALLER(), source, policy); }
u32 ld_stream(const void* source, u64 policy) { return load<u32>(TB_CALLER(), source, policy); }
uint4 ld_cg_v4(const void* source) { return load<uint4>(TB_CALLER(), source, kEvictNormal); }

void prefetch_l2(const void* source) { require_readable(TB_CALLER(), source, 1, 1); }

void cp_async_16(u32 target, const void* source, u32 bytes) {
  Thread& thread = TB_CALLER();
  if (bytes > 16) fault("reserved value: cp.async reads {} bytes into 16", bytes);
  if (bytes != 0) require_readable(thread, source, bytes, 16);
  const Range range = own_place(thread, target, 16, "the target of cp.async").range(16);
  thread.state<AsyncCopies>().start(range, source, bytes, thread.site);
}

void cp_async_commit() { TB_CALLER().state<AsyncCopies>().commit(); }
void cp_async_wait_group(int pending) { TB_CALLER().state<AsyncCopies>().land_all_but(pending); }

}  // namespace tilebook::ptx

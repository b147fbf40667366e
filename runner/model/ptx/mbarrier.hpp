#pragma once

#include "runner/model/ptx/context.hpp"

namespace tilebook::model {

/// An mbarrier object (PTX ISA 9.7.13.15).
class Mbarrier {
 public:
  static void initialize(SharedPlace place, u32 arrivals, Site site);

  /// The one at `place`, which must have been initialized and not written over.
  static Mbarrier& at(SharedPlace place);

  WaitList waiters;

  void arrive();

  /// Adds the bytes that are expected, or with a minus sign, takes off those that have come.
  void count_bytes(i64 bytes);
  bool has_ended(u32 parity) const { return (phase_ & 1) != parity; }

 private:
  void end_phase_if_complete();

  SharedPlace place_{};
  u64 phase_ = 0;
  u32 arrivals_ = 0;
  u32 pending_ = 0;
  i64 bytes_ = 0;
};

/// Starts a copy of `bytes` into `target`. When it lands, `write` makes them and `barrier` counts them.
void start_counted_copy(Thread& thread, SharedPlace target, u32 bytes, SharedPlace barrier,
                        std::function<void(u8*)> write);

}  // namespace tilebook::model

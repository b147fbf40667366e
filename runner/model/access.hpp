// The checks of a load or a store that happens now.
#pragma once

#include <cstddef>

#include "runner/model/thread.hpp"

namespace tilebook::model {

struct AccessKind {
  bool write = false;
  bool signal = false;    // a volatile or atomic read, by which a thread may learn that it can go on
  bool coherent = false;  // it passes the caches that only some blocks share
};

/// Checks an access to shared or global memory: its bounds, and races with other threads and copies.
void check_access(Thread& thread, const void* address, std::size_t bytes, AccessKind kind);

/// Checks an access by `thread` to global memory, against its buffers and against a step that this one
/// overlaps.
void check_global(Thread& thread, const void* address, std::size_t bytes, bool write);

}  // namespace tilebook::model

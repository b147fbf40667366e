// A forked child has only the thread that forked, so a lock that another thread held would stay held for
// good.
#pragma once

namespace tilebook {

/// A fork waits until no other thread has one of these. Make one before taking any lock that a child may
/// need. They nest, threads do not wait for each other's, and they allocate nothing.
class ForkGuard {
 public:
  ForkGuard() noexcept;
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();
};

/// The number of forks between the library's loading and this process. Threads that were started under
/// another number do not exist here.
unsigned fork_generation() noexcept;

}  // namespace tilebook

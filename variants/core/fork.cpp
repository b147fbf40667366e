#include "variants/core/fork.hpp"

#include <pthread.h>

namespace tilebook {
namespace {

// It prefers the fork, which busy threads would otherwise keep waiting.
pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
thread_local unsigned guards = 0;
unsigned generation = 0;

// A host step may fork under its own guard, to start a program. That fork cannot wait for the guards to end.
void before_fork() {
  if (guards == 0) pthread_rwlock_wrlock(&gate);
}

void in_parent() {
  if (guards == 0) pthread_rwlock_unlock(&gate);
}

// The gate is made anew, because it still counts the parent's waiting threads.
void in_child() {
  gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  if (guards != 0) pthread_rwlock_rdlock(&gate);
  ++generation;
}

[[maybe_unused]] const int kRegistered = pthread_atfork(before_fork, in_parent, in_child);

}  // namespace

ForkGuard::ForkGuard() noexcept {
  if (guards++ == 0) pthread_rwlock_rdlock(&gate);
}

ForkGuard::~ForkGuard() {
  if (--guards == 0) pthread_rwlock_unlock(&gate);
}

unsigned fork_generation() noexcept { return generation; }

}  // namespace tilebook

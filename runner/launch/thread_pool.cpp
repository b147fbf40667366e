#include "runner/launch/thread_pool.hpp"

#include <algorithm>
#include <chrono>

#include "runner/launch/float_mode.hpp"

namespace tilebook {
namespace {

// Gives false if `done` has not come true within a millisecond.
template <class Condition>
bool spin_until(Condition done) {
  if (done()) return true;
  const auto limit = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  for (unsigned turn = 1; !done(); ++turn) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    if (turn % 256 == 0 && std::chrono::steady_clock::now() > limit) return false;
  }
  return true;
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  for (int thread = 1; thread < threads; ++thread) threads_.emplace_back([this, thread] { serve(thread); });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++round_;
  round_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::serve(int thread) {
  for (std::uint32_t seen = 0; !stopping_;) {
    if (!spin_until([&] { return round_.load(std::memory_order_acquire) != seen; })) round_.wait(seen);
    seen = round_;
    work(thread);
  }
}

void ThreadPool::work(int thread) {
  const DefaultFloatMode mode;
  std::uint32_t finished = 0;
  std::uint64_t open = open_.load(std::memory_order_relaxed);
  while (static_cast<std::uint32_t>(open) != 0 && static_cast<std::uint64_t>(thread) < open >> 32) {
    // Long runs first, single indices last: few claims, and the threads still end together.
    const auto left = static_cast<std::uint32_t>(open);
    const std::uint32_t take = std::max<std::uint32_t>(left / (4 * (open >> 32)), 1);
    if (!open_.compare_exchange_weak(open, open - take, std::memory_order_acquire, std::memory_order_relaxed))
      continue;
    for (std::uint32_t i = 0; i < take; ++i) task_(context_, count_ - left + i, thread);
    finished += take;
    open = open_.load(std::memory_order_relaxed);
  }
  if (finished != 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::run(Task task, const void* context, std::uint32_t count, unsigned threads) {
  const std::uint64_t allowed =
      std::min<std::uint64_t>({threads == 0 ? count : threads, count, threads_.size() + 1});
  if (allowed <= 1) {
    const DefaultFloatMode mode;
    for (std::uint32_t i = 0; i < count; ++i) task(context, i, 0);
    return;
  }
  const std::scoped_lock lock(turn_);
  task_ = task;
  context_ = context;
  count_ = count;
  unfinished_.store(count, std::memory_order_relaxed);
  open_.store(allowed << 32 | count, std::memory_order_release);
  ++round_;
  round_.notify_all();
  work(0);
  while (!spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; }))
    std::this_thread::yield();
}

}  // namespace tilebook

#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

#include "variants/core/fork.hpp"

namespace tilebook {

/// Runs a CPU kernel's grid. Kernels take microseconds, so idle threads spin for a while before they sleep,
/// and a run never waits for a thread that has taken no work.
class ThreadPool {
 public:
  using Task = void (*)(const void* context, std::uint32_t index, int thread);

  /// `threads` counts the caller.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// Calls `task` for each index below `count`, on at most `threads` threads (all if 0). Callers take turns.
  /// Tasks run in the default floating-point mode.
  void run(Task task, const void* context, std::uint32_t count, unsigned threads);

  /// Whether a parent process made it. Then its threads are gone, and it may be neither run nor destroyed.
  bool is_inherited() const { return generation_ != fork_generation(); }

 private:
  void serve(int thread);
  void work(int thread);

  unsigned generation_ = fork_generation();
  std::mutex turn_;
  Task task_ = nullptr;
  const void* context_ = nullptr;
  std::uint32_t count_ = 0;

  // The threads allowed in the high half and the indices left in the low one: a claim checks both at once.
  alignas(64) std::atomic<std::uint64_t> open_{0};
  alignas(64) std::atomic<std::uint32_t> unfinished_{0};
  alignas(64) std::atomic<std::uint32_t> round_{0};
  std::atomic<bool> stopping_{false};
  std::vector<std::thread> threads_;
};

}  // namespace tilebook

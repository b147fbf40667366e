#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "runner/compile/compiler.hpp"

namespace tilebook {

class CompileHelper;

/// Compiles in helper processes, one for each core, behind the cache on disk. Jobs that share a key are
/// compiled once.
class CompilePool {
 public:
  /// Called on one of the pool's threads. `trouble` is set if the machine, not the source, is at fault.
  using Done = std::function<void(const Binary& binary, const std::exception_ptr& trouble)>;

  explicit CompilePool(int processes);
  CompilePool(const CompilePool&) = delete;
  CompilePool& operator=(const CompilePool&) = delete;
  ~CompilePool();

  /// A job for `later` waits until there is no other.
  void submit(const std::string& key, const CompileJob& job, Done done, bool later = false);

  /// Throws if that compiler is missing.
  const std::string& version(const std::string& compiler);

  int size() const { return static_cast<int>(threads_.size()); }
  std::size_t compiled() const { return compiled_; }  // not counting what the cache had

 private:
  struct Entry {
    CompileJob job;
    std::vector<Done> waiting;
    bool started = false;
  };

  void serve();
  Binary compile(const std::string& key, const CompileJob& job, CompileHelper& helper);
  double seconds_allowed(const CompileJob& job);
  double& slowest_sibling(const CompileJob& job);
  void note_seconds(const CompileJob& job, double seconds);

  std::mutex mutex_;
  std::condition_variable wake_;
  std::map<std::string, Entry> entries_;
  std::deque<std::string> now_, later_;
  std::map<std::string, std::string> versions_;
  std::map<std::string, double> slowest_;  // the seconds of a compile that succeeded, by `siblings`
  const double fixed_seconds_;             // 0 unless the user has set a limit
  std::atomic<bool> stopping_{false};
  std::atomic<std::size_t> compiled_{0};
  std::vector<std::thread> threads_;
};

/// How long a compile may take, given the seconds of the slowest of its source that succeeded, or 0.
double compile_seconds_allowed(double slowest);

/// Asks the job's compiler, in a helper process.
HeaderTrace trace_headers(const CompileJob& job);

/// The helper process's side.
[[noreturn]] void serve_compiles();

}  // namespace tilebook

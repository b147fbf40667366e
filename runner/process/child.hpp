// A helper process: this same program, started again to answer requests.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "runner/process/system.hpp"

namespace tilebook {

inline constexpr std::string_view kChildFlag = "--tilebook-child";

/// A page that both processes see, so that the parent can watch a child that can no longer speak.
struct Vitals {
  std::atomic<std::int64_t> deadline_ns;   // on the steady clock; 0 for none
  std::atomic<std::int64_t> memory_limit;  // bytes resident; 0 for none
  std::atomic<std::int64_t> item;          // which part of the request it is at

  /// Sets the deadline this far from now.
  void allow(double seconds);
};

/// The child is gone. The message says why, and ends with the last of what it printed.
class ChildDied : public std::runtime_error {
 public:
  ChildDied(const std::string& message, bool late, bool outside, std::int64_t at)
      : runtime_error(message), timed_out(late), killed(outside), item(at) {}

  bool timed_out;
  bool killed;  // by someone else, such as a scheduler or a system that is short of memory
  std::int64_t item;
};

/// Is given what a child prints, in pieces, by the thread that waits for its answer.
using Listener = std::function<void(std::string_view printed)>;

class Child {
 public:
  /// `cancel`, once set, makes a wait throw Interrupted.
  explicit Child(const std::string& role, const std::atomic<bool>* cancel = nullptr, Listener listener = {});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// Gives the answer. An Error that the child throws is thrown here. After ChildDied this object is of no
  /// more use.
  std::string ask(std::string_view request);

 private:
  std::string receive(std::size_t size);
  void drain_output();
  void watch();
  [[noreturn]] void fail(const std::string& cause, bool timed_out);
  int stop();

  const std::atomic<bool>* cancel_;
  Listener listener_;
  Descriptor socket_;
  Descriptor output_;
  Vitals* vitals_ = nullptr;
  pid_t pid_ = 0;
  std::string printed_;
  std::int64_t watched_ns_ = 0;  // when the child was last looked at
};

/// The child's side: answers requests until the parent is gone, then ends with all that it has started.
[[noreturn]] void serve_parent(const std::function<std::string(std::string_view request, Vitals&)>& answer);

/// The bytes of memory that a process holds.
std::int64_t resident_bytes(pid_t pid);

}  // namespace tilebook

#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

namespace tilebook::model {

/// Stacks that are mapped many at a time and used again.
class StackPool {
 public:
  static constexpr std::size_t kBytes = 256 << 10;

  StackPool() = default;
  StackPool(const StackPool&) = delete;
  StackPool& operator=(const StackPool&) = delete;
  ~StackPool();

  std::byte* take();
  void give_back(std::byte* stack) { free_.push_back(stack); }

 private:
  std::vector<void*> slabs_;
  std::vector<std::byte*> free_;
};

/// A function on a stack of its own. Destroying one that has not ended unwinds it.
class Fiber {
 public:
  Fiber(StackPool& pool, std::function<void()> body);
  ~Fiber();

  /// Runs it until it suspends itself or ends, and says whether it has ended. What it throws comes out here.
  bool resume();
  void suspend();

  /// The bytes of stack below `address`; at least kBytes if that is not on this stack.
  std::size_t depth_left(const void* address) const {
    return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(stack_);
  }

 private:
  struct Context;

  StackPool& pool_;
  std::byte* stack_;
  std::unique_ptr<Context> context_;
};

}  // namespace tilebook::model

#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <vector>

namespace tilebook::model {

/// What an instruction set keeps for a thread, a warp, a block or a cluster: queues, barriers, tensor memory.
class State {
 public:
  virtual ~State() = default;

  /// Called when a thread or a block that has this state ends. It may report a fault.
  virtual void at_exit() {}
};

/// Gives the class Owner one State of each type, made when it is first asked for.
template <class Owner>
class Stateful {
 public:
  template <class T>
  T& state() {
    static const std::size_t slot = types_++;
    if (slot >= states_.size()) states_.resize(slot + 1);
    if (!states_[slot]) {
      if constexpr (std::is_constructible_v<T, Owner&>) {
        states_[slot] = std::make_unique<T>(static_cast<Owner&>(*this));
      } else {
        states_[slot] = std::make_unique<T>();
      }
    }
    return static_cast<T&>(*states_[slot]);
  }

  void end_states() {
    for (const auto& state : states_) {
      if (state) state->at_exit();
    }
  }

 private:
  friend Owner;
  Stateful() = default;

  static inline std::atomic<std::size_t> types_ = 0;
  std::vector<std::unique_ptr<State>> states_;
};

}  // namespace tilebook::model

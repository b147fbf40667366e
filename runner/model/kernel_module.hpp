#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "runner/launch/device.hpp"
#include "runner/launch/library.hpp"
#include "runner/model/fault.hpp"

namespace tilebook::model {

class KernelModule;

/// What `Module::function` gives on the model.
struct Kernel {
  void (*entry)(void** args);
  const KernelModule* module;
  std::array<unsigned, 3> cluster{};  // from its `__cluster_dims__`; zeros if it has none
};

/// GPU source compiled for the model, as a shared object.
class KernelModule final : public Module {
 public:
  explicit KernelModule(std::string_view binary);

  void* function(const std::string& symbol) override;

  /// Whether these bytes are the module's own: a constant table, or a `__device__` variable.
  bool holds(const void* address, std::size_t bytes, bool write) const;

  /// "file:line", followed by the lines that it was inlined into.
  std::string source_line(Site site) const;

 private:
  struct Segment {
    std::uint64_t begin, end;
    bool writable;
  };

  std::vector<Segment> segments_;
  Library library_;
  std::uintptr_t base_ = 0;
  std::string path_;
  std::deque<Kernel> kernels_;
};

}  // namespace tilebook::model

#pragma once

#include <cstddef>
#include <memory>

#include "runner/launch/device.hpp"

namespace tilebook {

/// Owns memory on a device, which must outlive it.
class Memory {
 public:
  Memory() = default;
  Memory(Device& device, std::size_t bytes)
      : data_(static_cast<std::byte*>(device.allocate(bytes)), {&device}), size_(bytes) {}

  std::byte* data() const { return data_.get(); }
  std::size_t size() const { return size_; }

 private:
  struct Release {
    Device* device;
    void operator()(std::byte* memory) const { device->release(memory); }
  };

  std::unique_ptr<std::byte, Release> data_;
  std::size_t size_ = 0;
};

}  // namespace tilebook

#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "runner/launch/device.hpp"
#include "runner/launch/library.hpp"

namespace tilebook {

/// A class in a family's `host_source`, through the entry points of <tilebook/entry.hpp>. It keeps one object
/// for each list of constructor arguments, and runs one call at a time.
class HostStep {
 public:
  /// Each value's bytes start at its address.
  using Values = std::span<const std::uint64_t>;

  HostStep(const Library& library, const std::string& symbol);
  HostStep(const HostStep&) = delete;
  HostStep& operator=(const HostStep&) = delete;
  ~HostStep();

  void prepare(Values create);
  void run(Values create, Stream stream, void** args);

 private:
  void* object_for(Values create);

  void* (*create_)(void** args, char* error) = nullptr;
  bool (*run_)(void* object, Stream stream, void** args, char* error) = nullptr;
  void (*destroy_)(void* object) = nullptr;
  std::mutex mutex_;
  std::vector<std::pair<std::vector<std::uint64_t>, void*>> objects_;
};

}  // namespace tilebook

#include "runner/launch/device.hpp"

#include <chrono>
#include <tilebook/error.hpp>

#include "runner/launch/backends.hpp"
#include "variants/core/fork.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

std::vector<Backend>& backends() {
  static std::vector<Backend> all = {cuda_backend(), hip_backend(), cpu_backend()};
  return all;
}

class HostBatch final : public Batch {
 public:
  HostBatch(Device& device, std::function<void(Stream)> launches)
      : device_(device), launches_(std::move(launches)) {}

  double run_us() override {
    const auto start = std::chrono::steady_clock::now();
    launches_(device_.stream());
    device_.synchronize();
    return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  Device& device_;
  std::function<void(Stream)> launches_;
};

}  // namespace

void Device::encode(const TensorMapCall& /*map*/, TensorMapBytes& /*out*/) {
  throw Error(info().name + " has no tensor maps");
}

std::unique_ptr<Batch> Device::record(std::function<void(Stream)> launches) {
  return std::make_unique<HostBatch>(*this, std::move(launches));
}

void add_backend(const Backend& backend) { backends().insert(backends().end() - 1, backend); }

std::vector<DeviceInfo> describe_each(int count, DeviceInfo (*describe)(int index)) {
  std::vector<DeviceInfo> devices(count);
  for (int index = 0; index < count; ++index) devices[index] = describe(index);
  return devices;
}

int device_index(std::string_view prefix, std::string_view suffix, int count) {
  const std::int64_t index = suffix.empty() ? 0 : parse_integer(suffix).value_or(-1);
  if (index < 0 || index >= count) {
    throw Error("there is no device " + quote(std::string(prefix) + ":" + std::string(suffix)) +
                "; this machine has " + std::to_string(count) + " of that kind, counted from 0");
  }
  return static_cast<int>(index);
}

std::unique_ptr<Device> open_device(std::string_view id) {
  const ForkGuard guard;  // the first use of a back end holds the locks of its statics and of the loader
  const std::size_t colon = id.find(':');
  for (const Backend& backend : backends()) {
    if (backend.prefix == id.substr(0, colon))
      return backend.open(colon == std::string_view::npos ? "" : id.substr(colon + 1));
  }
  throw Error("unknown device " + quote(id) + "; `tuner devices` lists them");
}

DeviceList list_devices() {
  const ForkGuard guard;
  DeviceList list;
  for (const Backend& backend : backends()) {
    try {
      for (DeviceInfo& info : backend.list()) list.devices.push_back(std::move(info));
    } catch (const Error& error) {
      if (backend.prefix == "cpu") throw;
      list.notes.push_back(std::string(backend.prefix) + ": " + error.what());
    }
  }
  return list;
}

}  // namespace tilebook

#include "runner/launch/nvml.hpp"

#include <array>
#include <optional>
#include <tilebook/error.hpp>

#include "runner/launch/library.hpp"

namespace tilebook {
namespace {

// Declared here because CUDA toolkits often lack nvml.h. Each gives 0 on success.
struct Nvml {
  int (*init)();
  int (*driver_version)(char* text, unsigned size);
  int (*find_device)(const char* pci_bus_id, void** device);
  int (*throttle_reasons)(void* device, unsigned long long* reasons);
  int (*clock)(void* device, int kind, unsigned* mhz);
  int (*processes)(void* device, unsigned* count, void* list);
};

const std::optional<Nvml>& nvml() {
  static const std::optional<Nvml> loaded = []() -> std::optional<Nvml> {
    Nvml api{};
    try {
      const Library library = Library::find({"libnvidia-ml.so.1"});
      library.bind(api.init, "nvmlInit_v2");
      library.bind(api.driver_version, "nvmlSystemGetDriverVersion");
      library.bind(api.find_device, "nvmlDeviceGetHandleByPciBusId_v2");
      library.bind(api.throttle_reasons, "nvmlDeviceGetCurrentClocksThrottleReasons");
      library.bind(api.clock, "nvmlDeviceGetClockInfo");
      library.bind(api.processes, "nvmlDeviceGetComputeRunningProcesses_v3");
    } catch (const Error&) {
      return std::nullopt;
    }
    return api.init() == 0 ? std::optional(api) : std::nullopt;
  }();
  return loaded;
}

}  // namespace

std::string nvidia_driver_version() {
  std::array<char, 96> text{};
  return nvml() && nvml()->driver_version(text.data(), text.size()) == 0 ? text.data() : "";
}

DeviceHealth nvidia_health(const std::string& pci_bus_id) {
  constexpr std::pair<unsigned, const char*> kReasons[] = {{0x04, "power cap"},
                                                           {0x08, "hardware slowdown"},
                                                           {0x20, "heat"},
                                                           {0x40, "overheating"},
                                                           {0x80, "power brake"}};
  constexpr int kSmClock = 1;
  DeviceHealth health;
  void* device = nullptr;
  if (!nvml() || nvml()->find_device(pci_bus_id.c_str(), &device) != 0) return health;

  unsigned long long reasons = 0;
  nvml()->throttle_reasons(device, &reasons);
  for (const auto& [bit, name] : kReasons) {
    if ((reasons & bit) != 0) health.throttling += std::string(health.throttling.empty() ? "" : ", ") + name;
  }
  unsigned mhz = 0;
  nvml()->clock(device, kSmClock, &mhz);
  health.clock_mhz = static_cast<int>(mhz);
  unsigned count = 0;  // with no room for the list, the call fails and leaves its length here
  nvml()->processes(device, &count, nullptr);
  health.other_processes = count > 1 ? static_cast<int>(count) - 1 : 0;
  return health;
}

}  // namespace tilebook

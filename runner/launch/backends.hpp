#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "runner/launch/device.hpp"

namespace tilebook {

/// A kind of device. Both functions throw if its driver is missing.
struct Backend {
  std::string_view prefix;  // of `--device`
  std::vector<DeviceInfo> (*list)();
  std::unique_ptr<Device> (*open)(std::string_view suffix);  // what follows the colon
};

/// Adds a back end that this library does not hold. Call it before any device is opened.
void add_backend(const Backend& backend);

Backend cpu_backend();
Backend cuda_backend();
Backend hip_backend();

std::vector<DeviceInfo> describe_each(int count, DeviceInfo (*describe)(int index));

/// The N of `cuda:N`, checked against the number of devices.
int device_index(std::string_view prefix, std::string_view suffix, int count);

}  // namespace tilebook

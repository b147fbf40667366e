// Where ROCm is, and what AMD's kernel driver reports.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runner/launch/device.hpp"
#include "runner/launch/library.hpp"

namespace tilebook {

/// $ROCM_PATH, else $HIP_PATH, else /opt/rocm. It need not exist.
std::filesystem::path rocm_folder();

/// The first of these libraries, such as "amdhip64", that loads. One that the process holds already comes
/// first, because PyTorch brings its own. The system's are passed over if the environment names a folder.
Library find_rocm_library(const std::vector<std::string>& names);

/// The card's clock and its other users, for a process that has a queue on it. Throttling is not known.
DeviceHealth amd_health(const std::string& pci_bus_id, const std::filesystem::path& sysfs = "/sys");

}  // namespace tilebook

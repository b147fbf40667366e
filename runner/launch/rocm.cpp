#include "runner/launch/rocm.hpp"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;

const char* named_folder() {
  for (const char* variable : {"ROCM_PATH", "HIP_PATH"}) {
    if (const char* folder = std::getenv(variable); folder != nullptr && *folder != 0) return folder;
  }
  return nullptr;
}

// Processes come and go while their folders are read, so nothing here is an error.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator at(folder, error); !error && at != fs::directory_iterator();
       at.increment(error))
    entries.push_back(at->path());
  return entries;
}

// The number after `key` in a file of such pairs, or the file's only one; -1 if there is none.
std::int64_t read_number(const fs::path& path, const std::string& key = "") {
  std::ifstream file(path);
  std::string word;
  while (word != key && file >> word) {
  }
  return file >> word ? parse_integer(word).value_or(-1) : -1;
}

// The driver's own number for the GPU at DOMAIN:BUS:DEVICE.FUNCTION.
std::int64_t gpu_id_at(std::string pci_bus_id, const fs::path& driver) {
  std::ranges::replace(pci_bus_id, '.', ':');
  const std::vector<std::string_view> parts = split(pci_bus_id, ':');
  if (parts.size() != 4) return -1;
  const auto part = [&](std::size_t index) { return parse_integer(parts[index], 16).value_or(0); };
  for (const fs::path& node : entries_of(driver / "topology/nodes")) {
    if (read_number(node / "properties", "domain") == part(0) &&
        read_number(node / "properties", "location_id") == (part(1) << 8 | part(2) << 3 | part(3)))
      return read_number(node / "gpu_id");
  }
  return -1;
}

}  // namespace

fs::path rocm_folder() {
  const char* named = named_folder();
  return named != nullptr ? named : "/opt/rocm";
}

Library find_rocm_library(const std::vector<std::string>& names) {
  std::vector<std::string> files;
  for (const std::string& name : names) {
    for (const char* release : {"", ".7", ".6", ".5"}) files.push_back("lib" + name + ".so" + release);
  }
  if (std::optional<Library> held = Library::loaded(files)) return std::move(*held);
  std::vector<std::string> paths(files.size());
  std::ranges::transform(files, paths.begin(),
                         [](const std::string& file) { return rocm_folder() / "lib" / file; });
  if (named_folder() == nullptr) paths.insert(paths.end(), files.begin(), files.end());
  return Library::find(paths);
}

DeviceHealth amd_health(const std::string& pci_bus_id, const fs::path& sysfs) {
  DeviceHealth health;
  for (const fs::path& monitor : entries_of(sysfs / "bus/pci/devices" / pci_bus_id / "hwmon"))
    health.clock_mhz = static_cast<int>(read_number(monitor / "freq1_input") / 1'000'000);

  const fs::path driver = sysfs / "class/kfd/kfd";
  const std::int64_t gpu = gpu_id_at(pci_bus_id, driver);
  if (gpu <= 0) return health;
  const auto users = std::ranges::count_if(entries_of(driver / "proc"), [&](const fs::path& process) {
    return std::ranges::any_of(entries_of(process / "queues"),
                               [&](const fs::path& queue) { return read_number(queue / "gpuid") == gpu; });
  });
  health.other_processes = std::max(static_cast<int>(users) - 1, 0);
  return health;
}

}  // namespace tilebook

#include <fmt/core.h>

#include "runner/measure/worker.hpp"
#include "tuner/commands/command.hpp"
#include "tuner/output.hpp"

namespace tilebook {
namespace {

int run(const Arguments& arguments) {
  const DeviceList list = find_devices();
  std::vector<std::vector<std::string>> rows = {{"device", "name", "arch", ">memory", "driver"}};
  std::vector<JsonObject> objects;
  for (const DeviceInfo& info : list.devices) {
    rows.push_back({info.id, info.name, info.target.arch,
                    fmt::format("{:.0f} GiB", static_cast<double>(info.memory) / (1 << 30)), info.driver});
    JsonObject limits;
    for (std::size_t i = 0; i < kLimitNames.size(); ++i)
      limits.integer(kLimitNames[i], info.target.limits[i]);
    objects.emplace_back()
        .text("id", info.id)
        .text("device", info.name)
        .text("backend", info.target.backend)
        .text("arch", info.target.arch)
        .text("driver", info.driver)
        .integer("memory", info.memory)
        .raw("limits", limits.str());
  }
  for (const std::string& note : list.notes) fmt::print(stderr, "{}\n", note);
  fmt::print("{}", arguments.has("json") ? json_array(objects) : format_table(rows));
  return kDone;
}

const Registration kCommand({"devices", "list the devices that kernels can run on", "[--json]", "--json",
                             common_options({"json"}), run});

}  // namespace
}  // namespace tilebook

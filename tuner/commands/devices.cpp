#include <fmt/core.h>

#include "runner/measure/worker.hpp"
#include "tuner/commands/command.hpp"
#include "tuner/text/output.hpp"

namespace tilebook {
namespace {

int run(const Arguments& arguments) {
  const DeviceList list = find_devices();
  std::vector<std::vector<std::string>> rows = {{"device", "name", "arch", ">memory", "driver"}};
  Json objects = Json::array();
  for (const DeviceInfo& info : list.devices) {
    rows.push_back({info.id, info.name, info.target.arch,
                    fmt::format("{:.0f} GiB", static_cast<double>(info.memory) / (1 << 30)), info.driver});
    Json limits;
    for (std::size_t i = 0; i < kLimitNames.size(); ++i)
      limits[std::string(kLimitNames[i])] = info.target.limits[i];
    objects.push_back({{"id", info.id},
                       {"device", info.name},
                       {"backend", info.target.backend},
                       {"arch", info.target.arch},
                       {"driver", info.driver},
                       {"memory", info.memory},
                       {"limits", limits}});
  }
  for (const std::string& note : list.notes) fmt::print(stderr, "{}\n", note);
  fmt::print("{}", arguments.has("json") ? format_json(objects) : format_table(rows));
  return kDone;
}

const Registration kCommand({"devices", "list the devices that kernels can run on", "[--json]", "--json",
                             common_options({"json"}), run});

}  // namespace
}  // namespace tilebook

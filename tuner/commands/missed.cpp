#include "tuner/commands/missed.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "db/lookup/misses.hpp"
#include "runner/measure/worker.hpp"
#include "tuner/commands/command_table.hpp"
#include "variants/core/text.hpp"
#include "variants/files.hpp"

namespace tilebook {
namespace {

using detail::Miss;

// The file may come from a machine that is a little different, so other devices' rows count if this one has
// none.
void keep_own_device(const Arguments& arguments, std::vector<Miss>& misses) {
  const std::string wanted = arguments.text("device");
  const std::string name = Worker(wanted == "all" ? "" : wanted.substr(0, wanted.find(','))).info().name;
  if (std::ranges::count(misses, name, &Miss::device) != 0) {
    std::erase_if(misses, [&](const Miss& miss) { return miss.device != name; });
  } else if (!misses.empty()) {
    fmt::print(stderr, "these shapes were missed on {}, and are tuned for {}\n", quote(misses.front().device),
               name);
  }
}

// A program may ask for anything, and one such shape must not keep the others from being tuned.
void drop_impossible(const Arguments& arguments, std::vector<Miss>& misses) {
  const auto registry = load_registry(arguments);
  if (arguments.has("op")) registry->op(arguments.text("op"));
  std::erase_if(misses, [&](const Miss& miss) {
    if (miss.op != arguments.text("op", miss.op)) return true;
    const std::string objection = registry->op(miss.op).objection(miss.shape);
    if (!objection.empty())
      fmt::print(stderr, "left out {} of {}: {}\n", format_shape(miss.shape), miss.op, objection);
    return !objection.empty();
  });
}

}  // namespace

int sweep_missed(const Arguments& arguments) {
  constexpr std::uintmax_t kLargestFile = 256 << 20;
  for (const char* other : {"shape", "shapes", "suite", "recheck"}) {
    if (arguments.has(other))
      throw Error(fmt::format("--missed gives the shapes, so --{} does not go with it", other));
  }
  const std::string path = arguments.text("missed");
  std::vector<Miss> misses = detail::parse_misses(read_text(path, kLargestFile), path);
  drop_impossible(arguments, misses);
  keep_own_device(arguments, misses);
  if (misses.empty()) fmt::print(stderr, "{} has no shape to tune\n", path);

  const Command& sweep = find_command("sweep");
  std::map<std::string, std::vector<std::string>> part;
  for (const Option& option : sweep.options) {
    if (arguments.has(option.name) && option.name != "missed") part[option.name] = arguments.all(option.name);
  }
  int status = kDone;
  const auto all = static_cast<double>(misses.size());
  while (!misses.empty()) {
    const Miss first = misses.front();
    std::vector<std::string> shapes;
    std::erase_if(misses, [&](const Miss& miss) {
      const bool alike = miss.op == first.op && (arguments.has("layout") || miss.layout == first.layout) &&
                         (arguments.has("cache") || miss.cache == first.cache);
      if (alike) shapes.push_back(format_shape(miss.shape));
      return alike;
    });
    if (arguments.has("time-limit")) {
      const double share = static_cast<double>(shapes.size()) / all;
      part["time-limit"] = {fmt::format("{}", arguments.positive("time-limit", 0) * share)};
    }
    part["op"] = {first.op};
    part["shape"] = shapes;
    part["layout"] = {arguments.text("layout", first.layout)};
    part["cache"] = {arguments.text("cache", first.cache)};
    status = std::max(status, sweep.run(Arguments(part)));
  }
  return status;
}

}  // namespace tilebook

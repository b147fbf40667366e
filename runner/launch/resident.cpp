#include "runner/launch/resident.hpp"

#include <mutex>
#include <tilebook/error.hpp>
#include <tuple>

#include "variants/core/fork.hpp"

namespace tilebook::detail {
namespace {

struct Residents {
  std::mutex mutex;
  std::map<std::string, std::unique_ptr<Device>> devices;  // by their own id
  std::map<std::string, Device*, std::less<>> aliases;     // by the id as it was given
  std::map<std::tuple<Device*, std::string, std::int64_t>, Program> programs;
};

// Never destroyed: at exit a driver may be gone already, and other threads may still be launching.
Residents& residents() {
  static auto* const all = new Residents;
  return *all;
}

}  // namespace

Device& resident_device(std::string_view id) {
  const ForkGuard guard;
  Residents& all = residents();
  const std::scoped_lock lock(all.mutex);
  if (const auto known = all.aliases.find(id); known != all.aliases.end()) return *known->second;
  std::unique_ptr<Device> opened =
      open_device(id.empty() ? list_devices().devices.front().id : std::string(id));
  std::unique_ptr<Device>& kept = all.devices[opened->info().id];
  if (!kept) kept = std::move(opened);
  all.aliases.emplace(id, kept.get());
  return *kept;
}

const Program& resident_program(Device& device, const ProgramRow& row, std::int64_t threads) {
  if (!row.is_intact()) throw Error("the book is damaged: a program does not match its hash");
  const ForkGuard guard;
  Residents& all = residents();
  const std::scoped_lock lock(all.mutex);
  const std::tuple key(&device, row.hash, threads);
  if (const auto known = all.programs.find(key); known != all.programs.end()) return known->second;

  ProgramImage image{Recipe::parse(row.recipe), std::string(row.binary), std::string(row.host_binary),
                     row.needs};
  if (threads < device.info().target[Limit::threads]) {
    for (Step& step : image.recipe.steps) {
      step.threads =
          Expr::apply(Expr::Op::min, Expr::apply(Expr::Op::logical_or, step.threads, threads), threads);
    }
  }
  return all.programs.try_emplace(key, device, image).first->second;
}

}  // namespace tilebook::detail

#include "runner/measure/spaces.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"
#include "variants/space/selection.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

// The fewest folders that `--kernels` must name for this op.
std::string own_folders(const Registry& registry, const Op& op, const fs::path& book) {
  std::set<fs::path> all = {op.manifest.parent_path()};
  for (const Family* family : registry.families(op)) all.insert(family->manifest.parent_path());
  std::vector<fs::path> covered = {builtin_kernels()};
  std::vector<std::string> folders;
  for (const fs::path& folder : all) {
    if (std::ranges::any_of(covered, [&](const fs::path& outer) { return is_within(folder, outer); }))
      continue;
    covered.push_back(folder);
    folders.push_back(fs::proximate(folder, book.parent_path()));
  }
  return join(folders, "\n");
}

std::string settings_of(const Family& family) {
  std::string settings = ",";
  for (const Axis& axis : family.axes) {
    for (const std::string& value : axis.texts) settings += axis.name + "=" + value + ",";
  }
  return settings;
}

}  // namespace

void record_spaces(Store& store, const Workload& workload, const Registry& registry, const Target& target,
                   std::span<const Space> counted) {
  constexpr double kMost = 1e15;  // so that sums stay exact, also in a page's JavaScript
  const Op& op = registry.op(workload.op);
  const Shape shape = parse_shape(workload.shape);
  const std::string folders = own_folders(registry, op, store.database().path());
  std::vector<FamilySpace> spaces;
  for (const Family* family : registry.families(op)) {
    if (family->role != Role::candidate || !family->runs_on(target)) continue;
    const auto known = std::ranges::find(counted, family, [](const Space& space) { return &space.family(); });
    // A family that a sweep leaves out unless it is named does not make the others' results partial.
    if (known == counted.end() && family->by_default.evaluate(target.limits) == 0) continue;
    try {
      const double size = known != counted.end() ? known->size() : Space(*family, target, shape).size();
      const std::int64_t variants = std::llround(std::min(size, kMost));
      spaces.push_back({family->name, family->layout->name, variants, settings_of(*family), folders});
    } catch (const Error&) {
      continue;  // a family that cannot be counted must not stop a sweep of the others
    }
  }
  store.set_spaces(workload, spaces);
}

}  // namespace tilebook

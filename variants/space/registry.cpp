#include "variants/space/registry.hpp"

#include <fmt/core.h>

#include <ranges>
#include <set>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"
#include "variants/manifest/field.hpp"
#include "variants/manifest/manifest.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;

// Canonical paths, so that a folder given twice or reached through a link counts once.
void find_manifests(const fs::path& folder, std::set<fs::path>& visited, std::set<fs::path>& found) {
  if (!visited.insert(fs::canonical(folder)).second) return;
  for (const auto& entry : fs::directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    const std::string name = entry.path().filename();
    std::error_code unreadable;
    if (name == "op.toml" || name == "family.toml") {
      found.insert(fs::canonical(folder) / name);
    } else if (!name.starts_with('.') && entry.is_directory(unreadable)) {
      find_manifests(entry.path(), visited, found);
    }
  }
}

template <class Entries, class Entry>
void add(Entries& entries, const Entry& entry) {
  const auto [place, added] = entries.try_emplace(entry.name, entry);
  if (!added)
    throw Error(fmt::format("{} is already defined by {}", entry.name, place->second.manifest.string()));
}

template <class Entries>
const auto& find(const Entries& entries, std::string_view kind, std::string_view name) {
  if (const auto found = entries.find(name); found != entries.end()) return found->second;
  throw Error(
      fmt::format("unknown {} {}; there are {}", kind, quote(name), join(std::views::keys(entries), ", ")));
}

}  // namespace

fs::path data_folder() {
  return fs::canonical("/proc/self/exe").parent_path().parent_path() / "share/tilebook";
}

fs::path builtin_kernels() {
  std::error_code error;
  fs::path folder = fs::canonical(data_folder() / "kernels", error);
  if (error)
    throw Error(
        fmt::format("cannot find the built-in kernels in {}: {}", data_folder().string(), error.message()));
  return folder;
}

Registry::Registry(const std::vector<fs::path>& folders) {
  std::set<fs::path> manifests;
  for (const fs::path& folder : folders) {
    std::set<fs::path> visited;
    std::set<fs::path> found;
    try {
      find_manifests(folder, visited, found);
    } catch (const fs::filesystem_error& error) {
      throw Error(
          fmt::format("cannot read kernels from {}: {}", error.path1().string(), error.code().message()));
    }
    if (found.empty())
      throw Error(fmt::format("there is no op.toml or family.toml below {}", folder.string()));
    manifests.merge(found);
  }
  for (const fs::path& file : manifests) {
    if (file.filename() != "op.toml") continue;
    const Op read = read_op(file);
    Field::load(file)["name"].blame([&] { add(ops_, read); });
  }
  for (const fs::path& file : manifests) {
    if (file.filename() != "family.toml") continue;
    read_families(
        file, [this](std::string_view name) -> const Op& { return op(name); },
        [this](const Family& family) { add(families_, family); });
  }
}

Registry::Registry(const Registry& other, const Op& op, std::string_view traits) : ops_(other.ops_) {
  ops_.at(op.name) = read_op(op.manifest, traits);
  std::set<fs::path> manifests;
  for (const Family* family : other.families(op)) manifests.insert(family->manifest);
  for (const fs::path& file : manifests) {
    read_families(
        file, [this](std::string_view name) -> const Op& { return ops_.find(name)->second; },
        [this](const Family& family) { add(families_, family); });
  }
}

const Op& Registry::op(std::string_view name) const { return find(ops_, "op", name); }

const Family& Registry::family(std::string_view name) const { return find(families_, "family", name); }

std::vector<const Family*> Registry::families(const Op& op) const {
  std::vector<const Family*> found;
  for (const auto& [name, family] : families_) {
    if (family.op == &op) found.push_back(&family);
  }
  return found;
}

Variant Registry::variant(std::string_view name) const {
  const std::size_t colon = name.find(':');
  const Family& found = family(trim(name.substr(0, colon)));
  return {&found, parse_params(found, colon == std::string_view::npos ? "" : trim(name.substr(colon + 1)))};
}

}  // namespace tilebook

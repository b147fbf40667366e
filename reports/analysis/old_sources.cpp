#include "reports/analysis/old_sources.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <vector>

#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

struct SourceHistory {
  std::int64_t last = 0;
  std::string last_params;
  std::vector<std::pair<std::size_t, std::int64_t>> uses;  // a hash of the variant, and when
};
using FamilyHistory = std::map<std::string, SourceHistory, std::less<>>;  // by source hash

std::set<std::string_view> axes_in(std::string_view params) {
  std::set<std::string_view> axes;
  for (const std::string_view setting : split(params, ',')) axes.insert(setting.substr(0, setting.find('=')));
  return axes;
}

std::vector<std::string> old_hashes(const FamilyHistory& family) {
  if (family.size() < 2) return {};
  std::unordered_map<std::size_t, std::int64_t> last_built;
  for (const auto& [hash, source] : family) {
    for (const auto& [variant, when] : source.uses) last_built[variant] = std::max(last_built[variant], when);
  }
  const SourceHistory& newest =
      std::ranges::max_element(family, {}, [](const auto& entry) { return entry.second.last; })->second;
  std::vector<std::string> old;
  for (const auto& entry : family) {
    const SourceHistory& source = entry.second;
    if (axes_in(source.last_params) != axes_in(newest.last_params) ||
        std::ranges::any_of(source.uses,
                            [&](const auto& use) { return last_built[use.first] > source.last; }))
      old.push_back(entry.first);
  }
  return old;
}

}  // namespace

OldSources::OldSources(Store& book) {
  using Name = std::tuple<std::string, std::string, std::string>;
  std::map<Name, FamilyHistory, std::less<>> families;
  book.for_each_source_use([&](const SourceUse& use) {
    auto family = families.find(std::tuple(use.op, use.device, use.family));
    if (family == families.end()) family = families.try_emplace(Name(use.op, use.device, use.family)).first;
    auto place = family->second.find(use.source_hash);
    if (place == family->second.end()) place = family->second.try_emplace(std::string(use.source_hash)).first;
    SourceHistory& source = place->second;
    source.uses.emplace_back(std::hash<std::string_view>()(use.params), use.created);
    if (use.created < source.last) return;
    source.last = use.created;
    source.last_params = use.params;
  });
  for (const auto& [name, family] : families) {
    for (const std::string& hash : old_hashes(family)) old_.insert(std::tuple_cat(name, std::tuple(hash)));
  }
}

}  // namespace tilebook::reports

#include "reports/analysis/scope.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <set>
#include <tilebook/error.hpp>
#include <tuple>

#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

std::vector<Workload> all_keys(Store& book) {
  std::vector<Workload> keys = book.keys();
  std::ranges::sort(keys, [](const Workload& a, const Workload& b) {
    if (const auto order = group_of(a) <=> group_of(b); order != 0) return order < 0;
    return a.shape == b.shape ? a.layout < b.layout : strverscmp(a.shape.c_str(), b.shape.c_str()) < 0;
  });
  return keys;
}

using Field = std::function<std::string(const Workload&)>;

Field field_of(std::string Workload::* member) {
  return [member](const Workload& key) { return key.*member; };
}

[[noreturn]] void refuse(const std::vector<Workload>& keys, std::string_view what, const std::string& wanted,
                         const Field& field) {
  constexpr std::size_t kMostListed = 8;
  std::set<std::string> present;
  for (const Workload& key : keys) present.insert(quote(field(key)));
  std::vector<std::string> listed(present.begin(), present.end());
  if (listed.size() > kMostListed) {
    listed.resize(kMostListed);
    listed.push_back(fmt::format("and {} more", present.size() - kMostListed));
  }
  throw Error(fmt::format("no result has the {} {}; there are {}", what, quote(wanted), join(listed, ", ")));
}

void require_any(const std::vector<Workload>& keys, std::string_view what,
                 const std::vector<std::string>& wanted, const Field& field) {
  const std::set<std::string> values(wanted.begin(), wanted.end());
  if (std::ranges::none_of(keys, [&](const Workload& key) { return values.contains(field(key)); }))
    refuse(keys, what, wanted.front(), field);
}

void keep(std::vector<Workload>& keys, std::string_view what, const std::vector<std::string>& wanted,
          const Field& field, IfNone if_none) {
  if (wanted.empty() || wanted.front().empty()) return;
  if (if_none == IfNone::refuse) require_any(keys, what, wanted, field);
  const std::set<std::string> values(wanted.begin(), wanted.end());
  std::erase_if(keys, [&](const Workload& key) { return !values.contains(field(key)); });
}

void keep_trait(std::vector<Workload>& keys, const std::string& setting, IfNone if_none) {
  const auto matches = [&](const Workload& key) {
    return std::ranges::count(split(key.traits, ','), setting) > 0;
  };
  if (if_none == IfNone::refuse && std::ranges::none_of(keys, matches))
    refuse(keys, "trait", setting, field_of(&Workload::traits));
  std::erase_if(keys, std::not_fn(matches));
}

void keep_device(std::vector<Workload>& keys, const std::string& wanted, IfNone if_none) {
  const std::function<bool(const Workload&)> readings[] = {
      [&](const Workload& key) { return key.device == wanted; },
      [&](const Workload& key) { return key.backend == wanted.substr(0, wanted.find(':')); },
      [&](const Workload& key) { return strcasestr(key.device.c_str(), wanted.c_str()) != nullptr; }};
  for (const auto& matches : readings) {
    if (std::ranges::none_of(keys, matches)) continue;
    std::erase_if(keys, std::not_fn(matches));
    return;
  }
  if (if_none == IfNone::refuse) refuse(keys, "device", wanted, field_of(&Workload::device));
  keys.clear();
}

}  // namespace

std::vector<Workload> select_keys(Store& book, const Scope& scope, IfNone if_none) {
  std::vector<Workload> keys = all_keys(book);
  if (keys.empty()) return keys;
  keep(keys, "op", {scope.op}, field_of(&Workload::op), if_none);
  if (!scope.device.empty()) keep_device(keys, scope.device, if_none);
  keep(keys, "cache mode", {scope.cache}, field_of(&Workload::cache), if_none);
  for (const std::string& setting : scope.traits) keep_trait(keys, setting, if_none);
  keep(keys, "input set", {scope.inputs}, field_of(&Workload::inputs), if_none);
  std::vector<std::string> shapes;
  for (const std::vector<std::string>& range : scope.shapes) {
    if (if_none == IfNone::refuse) require_any(keys, "shape", range, field_of(&Workload::shape));
    shapes.insert(shapes.end(), range.begin(), range.end());
  }
  keep(keys, "shape", shapes, field_of(&Workload::shape), if_none);
  keep(keys, "layout", {scope.layout}, &Workload::layout, if_none);
  return keys;
}

}  // namespace tilebook::reports

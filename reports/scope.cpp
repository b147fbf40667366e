#include "reports/scope.hpp"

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

std::vector<Key> all_keys(sql::Database& book) {
  std::vector<Key> keys;
  sql::Statement row = book.query(
      "SELECT id, op, shape, device, cache, dims, dynamic, backend, arch, flops, bytes, layout FROM keys");
  while (row.next()) {
    keys.push_back({row.integer(0),
                    {row.text(1), row.text(2), row.text(3), row.text(4), row.text(5), row.integer(6),
                     row.text(7), row.text(8), row.integer(9), row.integer(10)},
                    row.text(11)});
  }
  std::ranges::sort(keys, [](const Key& left, const Key& right) {
    const Subject& a = left.subject;
    const Subject& b = right.subject;
    const auto order = std::tie(a.device, a.op, a.cache) <=> std::tie(b.device, b.op, b.cache);
    if (order != 0) return order < 0;
    return a.shape == b.shape ? left.layout < right.layout : strverscmp(a.shape.c_str(), b.shape.c_str()) < 0;
  });
  return keys;
}

using Field = std::function<std::string(const Key&)>;

Field field_of(std::string Subject::* member) {
  return [member](const Key& key) { return key.subject.*member; };
}

[[noreturn]] void refuse(const std::vector<Key>& keys, std::string_view what, const std::string& wanted,
                         const Field& field) {
  constexpr std::size_t kMostListed = 8;
  std::set<std::string> present;
  for (const Key& key : keys) present.insert(quote(field(key)));
  std::vector<std::string> listed(present.begin(), present.end());
  if (listed.size() > kMostListed) {
    listed.resize(kMostListed);
    listed.push_back(fmt::format("and {} more", present.size() - kMostListed));
  }
  throw Error(fmt::format("no result has the {} {}; there are {}", what, quote(wanted), join(listed, ", ")));
}

void keep(std::vector<Key>& keys, std::string_view what, const std::vector<std::string>& wanted,
          const Field& field, IfNone if_none) {
  if (wanted.empty() || wanted.front().empty()) return;
  for (const std::string& value : wanted) {
    if (if_none == IfNone::refuse && std::ranges::find(keys, value, field) == keys.end())
      refuse(keys, what, value, field);
  }
  std::erase_if(keys, [&](const Key& key) { return std::ranges::find(wanted, field(key)) == wanted.end(); });
}

void keep_device(std::vector<Key>& keys, const std::string& wanted, IfNone if_none) {
  const std::function<bool(const Key&)> readings[] = {
      [&](const Key& key) { return key.subject.device == wanted; },
      [&](const Key& key) { return key.subject.backend == wanted.substr(0, wanted.find(':')); },
      [&](const Key& key) { return strcasestr(key.subject.device.c_str(), wanted.c_str()) != nullptr; }};
  for (const auto& matches : readings) {
    if (std::ranges::none_of(keys, matches)) continue;
    std::erase_if(keys, std::not_fn(matches));
    return;
  }
  if (if_none == IfNone::refuse) refuse(keys, "device", wanted, field_of(&Subject::device));
  keys.clear();
}

}  // namespace

std::vector<Key> select_keys(sql::Database& book, const Scope& scope, IfNone if_none) {
  std::vector<Key> keys = all_keys(book);
  if (keys.empty()) return keys;
  keep(keys, "op", {scope.op}, field_of(&Subject::op), if_none);
  if (!scope.device.empty()) keep_device(keys, scope.device, if_none);
  keep(keys, "cache mode", {scope.cache}, field_of(&Subject::cache), if_none);
  keep(keys, "shape", scope.shapes, field_of(&Subject::shape), if_none);
  keep(keys, "layout", {scope.layout}, &Key::layout, if_none);
  return keys;
}

}  // namespace tilebook::reports

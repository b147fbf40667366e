// Which part of a book a report covers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "db/store/store.hpp"

namespace tilebook::reports {

/// An empty member lets everything through.
struct Scope {
  std::string op;
  std::vector<std::vector<std::string>> shapes;  // ranges, of which a book need hold only a part
  std::string device;  // a name in the book, a back end such as `cpu` or `cuda:0`, or a part of a name
  std::string layout;
  std::string cache;
  std::vector<std::string> traits;  // each `NAME=VALUE`, and a key must have them all
  std::string inputs;
};

/// What the keys of one report section have in common: all but the shape and the layout.
inline auto group_of(const Key& key) {
  return std::tuple(key.device, key.op, key.cache, key.calls, key.traits, key.inputs);
}

/// What a filter that matches no key does.
enum class IfNone { refuse, allow };

/// The keys in scope, by device, op, cache mode, shape (in numeric order) and layout.
/// A refusal says what the book has; an empty book refuses nothing.
std::vector<Workload> select_keys(Store& book, const Scope& scope, IfNone if_none = IfNone::refuse);

}  // namespace tilebook::reports

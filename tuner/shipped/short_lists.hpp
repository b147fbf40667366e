// The winners that Tilebook ships: text that `scripts/ship` writes from a book, and the book that the build
// makes of it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "db/store.hpp"
#include "variants/registry.hpp"

namespace tilebook {

struct ShippedEntry {
  std::string place;  // file:line
  Subject subject;    // its op, shape, device and arch
  Measurement measurement;
  bool any_size = false;
};

/// Each short list in its order, the winner first, then the baselines and floors.
std::vector<ShippedEntry> read_short_lists(const std::filesystem::path& file);

/// Throws, with the entry's place, unless its variant still exists and is valid for its shape.
Variant variant_of(const ShippedEntry& entry, const Registry& registry);

/// Adds them as finals, with binaries if their compiler is here. An entry whose variant is gone is left out.
void ship(const std::vector<ShippedEntry>& entries, const Registry& registry, Store& store);

}  // namespace tilebook

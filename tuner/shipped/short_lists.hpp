// The winners that Tilebook ships: text that `scripts/ship` writes from a book, and the book that the build
// makes of it.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "db/store/store.hpp"
#include "variants/space/registry.hpp"

namespace tilebook {

struct ShippedEntry {
  std::string place;  // file:line
  Workload workload;  // its op, shape, traits, inputs, device and arch
  Measurement measurement;
  bool any_size = false;
  std::string varied;     // the dimensions that it was verified along on the card, joined by commas
  std::string code_hash;  // BuildPlan::code_hash of what was timed
  std::map<std::string, double> typical_us;
};

/// Each short list in its order, the winner first, then the baselines and floors.
std::vector<ShippedEntry> read_short_lists(const std::filesystem::path& file);

/// Throws, with the entry's place, unless its variant still exists and is valid for its shape. The
/// registry must have been read for the entry's traits.
Variant variant_of(const ShippedEntry& entry, const Registry& registry);

/// Adds them as finals, with binaries if their compiler is here. An entry whose variant is gone is left out,
/// and one whose code has changed since it was timed is marked stale.
void ship(const std::vector<ShippedEntry>& entries, const Registry& registry, Store& store);

/// The text of a book's cold short lists. The book must be of one device, and of today's source.
std::string format_short_lists(Store& store, const Registry& registry);

}  // namespace tilebook

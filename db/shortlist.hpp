// Decides who stands for a key, from its finals and measurements alone.
#pragma once

#include <span>
#include <string>

#include "db/lookup/sqlite.hpp"
#include "db/records.hpp"

namespace tilebook {

/// The variants that a final timed, or that were measured by the time `until`, as a sorted array of 64-bit
/// hashes.
std::string seen_variants(sql::Database& book, std::int64_t key, std::string_view final_id,
                          std::int64_t until);

/// Rewrites the key's short list.
void settle(sql::Database& book, std::int64_t key);

/// False if `settle` would come to the same list after these new measurements.
bool may_change_shortlist(sql::Database& book, std::int64_t key, std::span<const Measurement* const> added);

}  // namespace tilebook

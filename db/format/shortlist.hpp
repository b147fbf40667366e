// The tables `shortlist` and `withdrawals` and the views. They follow from a book's other tables alone, so
// that the order of merging does not matter.
#pragma once

#include <string>
#include <string_view>

#include "db/format/sqlite.hpp"
#include "variants/core/variant_name.hpp"

namespace tilebook {

/// `kind` is "TEMP" for a book that must not be changed, and else empty.
void create_derived_tables(sql::Database& book, std::string_view kind);

/// Rewrites their rows for each key that a query gives the id of.
void update_shortlists(sql::Database& book, sql::Statement keys);

std::int64_t variant_hash(const VariantName& name);

/// In SQL, KeyHistory::Result::source of the measurement `m`.
inline constexpr const char* kSourceOfM = "fnv(m.family || ':' || m.params || m.source_hash || m.compiler)";

/// Whether variants of these two programs can share a table: they take the same tensors, packed in the same
/// way. Each is a hash in `programs`, or empty.
bool can_share_table(sql::Database& book, std::string_view program, std::string_view packer,
                     std::string_view other_program, std::string_view other_packer);

}  // namespace tilebook

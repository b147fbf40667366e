#pragma once

#include <string>

#include "db/lookup/sqlite.hpp"
#include "variants/core/program.hpp"

namespace tilebook {

inline constexpr std::int64_t kApplicationId = 0x544C424B;  // "TLBK"
inline constexpr std::int64_t kFormatVersion = 1;

/// Opens a book. A missing, foreign or newer file is refused, untouched.
sql::Database open_book(const std::string& path, bool writable);

/// A stored variant or packer, by its hash in the `programs` table.
ProgramImage read_program(sql::Database& book, std::string_view hash);

}  // namespace tilebook

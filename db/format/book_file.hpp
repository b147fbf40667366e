#pragma once

#include <string>

#include "db/format/sqlite.hpp"

namespace tilebook {

inline constexpr std::int64_t kApplicationId = 0x544C424B;  // "TLBK"
inline constexpr std::int64_t kFormatVersion = 2;

/// Opens a book of any format up to today's, as it is. A missing, foreign or newer file is refused,
/// untouched.
sql::Database open_book_file(const std::string& path, bool writable);

/// Opens a book for reading. One of an older format is left untouched, and looks like one of today's.
sql::Database open_book(const std::string& path);

}  // namespace tilebook

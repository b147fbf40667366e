#pragma once

#include <string>

#include "db/format/sqlite.hpp"

namespace tilebook {

/// Opens a book for writing. It is made if it is missing or an empty file. One of an older format is upgraded
/// in one transaction, with a line on standard error.
sql::Database open_or_create_book(const std::string& path);

/// Adds what the tables whose names start with `from` hold, in the given format, and gives the number of new
/// measurements. It needs a transaction around it.
std::int64_t merge_tables(sql::Database& book, const std::string& from, std::int64_t format);

}  // namespace tilebook

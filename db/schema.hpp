#pragma once

#include <string>

#include "db/lookup/sqlite.hpp"

namespace tilebook {

/// Opens a book for writing. It is made if it is missing or an empty file.
sql::Database open_or_create_book(const std::string& path);

}  // namespace tilebook

#pragma once

#include <string>

#include "db/format/sqlite.hpp"

namespace tilebook {

/// Makes a temporary view in today's format of each stored table of a format 1 book. `from` is what stands
/// before the names of its tables, such as "main.", and `to` before those of the views.
void view_format_1(sql::Database& book, const std::string& from, const std::string& to);

}  // namespace tilebook

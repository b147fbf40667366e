#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilebook::reports {

/// Refuses paths that would overwrite a book, a book's journal or each other. `-` is standard output.
/// Call it before opening a book: it opens the files, and closing one drops the process's locks on it.
void check_destinations(const std::vector<std::string>& paths);

/// Replaces the file in one step, or writes to standard output for `-`.
void deliver(const std::string& path, std::string_view text);

}  // namespace tilebook::reports

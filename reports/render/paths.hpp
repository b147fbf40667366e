// A report is made to be sent on, so it holds no absolute path.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tilebook::reports {

/// Text with each absolute path cut down to `…/` and its last name.
std::string without_folders(std::string_view text);

/// The way there from the current folder, or only its last name if that way would spell out the whole path.
std::string shareable_path(const std::filesystem::path& path);

}  // namespace tilebook::reports

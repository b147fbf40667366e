#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace tilebook {

/// A manifest that cannot be read, with the names that its text still shows.
struct BrokenManifest {
  using Names = std::set<std::string, std::less<>>;

  std::filesystem::path file;
  std::string error;  // with its place
  Names ops;          // that it defines, or has a family of
  Names families;     // and perhaps other names, such as a workspace's
};

/// Looks for the names without parsing the file, which need not be TOML any more. It follows a `base`.
BrokenManifest skim_manifest(const std::filesystem::path& file, std::string error);

}  // namespace tilebook

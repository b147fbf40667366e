// Binaries on disk, by a hash of all that shapes them. Processes may share the folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "runner/compile/compiler.hpp"

namespace tilebook {

/// $TILEBOOK_CACHE, else $XDG_CACHE_HOME/tilebook, else ~/.cache/tilebook.
std::filesystem::path cache_folder();

/// Nothing if the entry is missing or damaged.
std::optional<Binary> load_cached(const std::string& key);

/// Does nothing if the folder cannot be written: the cache only saves time.
void store_cached(const std::string& key, const Binary& binary);

/// A new folder for a compiler's files, removed with this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace tilebook

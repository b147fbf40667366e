#include "runner/compile/cache.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "variants/core/hash.hpp"
#include "variants/source/files.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;

fs::path from_environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

fs::path entry_path(const std::string& key) { return cache_folder() / key.substr(0, 2) / key.substr(2); }

constexpr const char* kScratchPrefix = "tilebook-scratch-";

// A killed process leaves its folder behind. No compiler runs for a day.
void remove_abandoned(const fs::path& parent) {
  const auto limit = fs::file_time_type::clock::now() - std::chrono::hours(24);
  std::error_code failed;
  for (fs::directory_iterator entry(parent, failed), end; entry != end; entry.increment(failed)) {
    if (entry->path().filename().string().starts_with(kScratchPrefix) &&
        entry->last_write_time(failed) < limit && !failed)
      fs::remove_all(*entry, failed);
  }
}

}  // namespace

fs::path cache_folder() {
  if (const fs::path own = from_environment("TILEBOOK_CACHE"); !own.empty()) return fs::absolute(own);
  if (const fs::path shared = from_environment("XDG_CACHE_HOME"); !shared.empty()) return shared / "tilebook";
  if (const fs::path home = from_environment("HOME"); !home.empty()) return home / ".cache/tilebook";
  return fs::absolute(".tilebook-cache");
}

// An entry is a hash of the key and the body, then the body.
std::optional<Binary> load_cached(const std::string& key) {
  try {
    const std::string entry = read_file(entry_path(key));
    const std::string_view body = std::string_view(entry).substr(std::min(entry.size(), key.size()));
    if (entry.starts_with(hash_of({key, body}))) return from_wire<Binary>(body);
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

void store_cached(const std::string& key, const Binary& binary) {
  std::error_code ignored;
  fs::create_directories(entry_path(key).parent_path(), ignored);
  const std::string body = to_wire(binary);
  try {
    write_file(entry_path(key), hash_of({key, body}) + body);
  } catch (const Error&) {
    return;
  }
}

ScratchFolder::ScratchFolder() {
  const fs::path given = from_environment("TMPDIR");
  const fs::path parent = given.empty() ? "/tmp" : given;
  static std::once_flag tidied;
  std::call_once(tidied, remove_abandoned, parent);
  std::string name = (parent / kScratchPrefix).string() + "XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw Error(fmt::format("cannot make the folder {}: {}", name, std::strerror(errno)));
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace tilebook

#include "reports/render/destination.hpp"

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <set>
#include <tilebook/error.hpp>

#include "variants/source/files.hpp"

namespace tilebook::reports {
namespace {

namespace fs = std::filesystem;

bool is_database(const std::string& path) {
  constexpr std::string_view kMagic = "SQLite format 3";
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return false;
  std::string start(kMagic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == kMagic;
}

}  // namespace

void check_destinations(const std::vector<std::string>& paths) {
  constexpr std::string_view kJournal = "-journal";
  std::set<fs::path> taken;
  for (const std::string& path : paths) {
    if (path.empty()) throw Error("a report needs a file's name, or - for standard output");
    if (is_database(path) ||
        (path.ends_with(kJournal) && is_database(path.substr(0, path.size() - kJournal.size())))) {
      throw Error("will not overwrite " + path + ": it holds a database");
    }
    std::error_code error;
    const fs::path place = fs::weakly_canonical(fs::absolute(path), error);
    if (!taken.insert(error ? fs::path(path) : place).second)
      throw Error("two reports cannot both go to " + path);
  }
}

void deliver(const std::string& path, std::string_view text) {
  if (path != "-") return write_file(path, text);
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) {
    throw Error("cannot write to standard output");
  }
}

}  // namespace tilebook::reports

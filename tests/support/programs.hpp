// Command lines that several tests of the runtime library run.
#pragma once

#include "support/sandbox.hpp"
#include "variants/core/text.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {

/// The compiler and its options, as a source export's own comment gives them.
inline Words compiler_of(const std::string& file) {
  const std::string text = read_file(file);
  const std::size_t end = text.find(" -c THIS_FILE");
  const std::size_t begin = text.rfind("//", end) + 2;
  const std::vector<std::string_view> words =
      split(trim(std::string_view(text).substr(begin, end - begin)), ' ');
  return {words.begin(), words.end()};
}

inline const std::string kRaceFinder = TILEBOOK_BUILD_DIR "/bin/race_finder";

inline bool has_race_finder() { return std::filesystem::exists(kRaceFinder); }

/// On tilebook.db. GCC 12's ThreadSanitizer cannot start where a new kernel spreads the address space.
inline Words race_finder(const Words& arguments) {
  return Words{"env",        "TILEBOOK_MISSES=misses.tsv", "TILEBOOK_THREADS=4",
               "setarch",    "--addr-no-randomize",        kRaceFinder,
               "tilebook.db"} +
         arguments;
}

}  // namespace tilebook::test

// A compiler's options, as far as they tell the preprocessor something.
#pragma once

#include <string>
#include <vector>

namespace tilebook {

struct Flag {
  /// The folders are in the order in which a compiler searches them.
  enum class Kind {
    other,
    define,
    undefine,
    include,
    macros,
    quote_folder,
    folder,
    system_folder,
    last_folder
  };

  Kind kind = Kind::other;
  std::string value;               // the macro, file or folder
  std::vector<std::string> words;  // as GCC spells it; those of any other option are as they were given

  bool is_folder() const { return kind >= Kind::quote_folder; }
  bool has_path() const { return kind >= Kind::include; }
  bool operator==(const Flag&) const = default;
};

/// Reads the spellings of GCC, clang, nvcc and NVRTC, and keeps each option together with its value. For
/// `nvcc`, commas divide several paths.
std::vector<Flag> parse_flags(const std::vector<std::string>& words, bool nvcc = false);

std::vector<std::string> flag_words(const std::vector<Flag>& flags);

}  // namespace tilebook

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runner/compile/source_files.hpp"
#include "variants/source/flags.hpp"

namespace tilebook {

/// A source with every header that it includes from its user's folders or Tilebook's. Conditions are not
/// evaluated, so it may hold more than a compiler reads, and it leaves out the system's headers.
struct SourceTree {
  struct File {
    std::string path;
    std::string hash;
  };

  std::vector<File> files;
  std::string hash;       // of the contents alone, so that a moved folder is not stale
  std::string code_hash;  // the same, without comments, white space, #include lines and the files' order
  std::string own_hash;   // as `code_hash`, and without Tilebook's own headers, which change with its version
  /// One text, with each of those headers written out where it first appears. It is empty if that would be
  /// too long, which costs only the source export.
  std::string flattened;
  std::vector<std::string> needed_folders;  // for `flattened`, if it leaves a very large library out
  bool intrinsics = false;                  // it includes <immintrin.h>
  bool macro_includes = false;              // a macro names one of its headers
  std::string complaint;  // a preprocessor condition that tests one of `axes`, with its place
};

/// An #include that a compiler carried out.
struct Inclusion {
  std::string from;
  int line = 0;  // the last one of the directive
  std::string file;
};

/// Where a source's headers come from, apart from the system's and the toolkit's.
struct HeaderSearch {
  std::vector<Flag> flags;                           // the forced headers, then the folders in their order
  std::optional<std::vector<Inclusion>> inclusions;  // these tell which headers the macros name
};

/// `include` comes after the -I options among `flags`, and before the folders of CPATH.
HeaderSearch header_search(const std::vector<Flag>& flags, const std::vector<std::string>& include);

/// Whether a folder of headers is the system's or a GPU toolkit's.
bool is_system_folder(const std::filesystem::path& folder);

SourceTree read_source_tree(const std::filesystem::path& source, const HeaderSearch& search,
                            const std::vector<std::string>& axes, SourceFiles& files);
SourceTree read_source_tree(const std::filesystem::path& source, const HeaderSearch& search,
                            const std::vector<std::string>& axes);

}  // namespace tilebook

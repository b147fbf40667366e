#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tilebook {

/// A source with every header that it includes from its own folders or Tilebook's. Conditions are not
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
  std::string flattened;  // one text, with each of those headers written out where it first appears
  bool intrinsics = false;  // it includes <immintrin.h>
  std::string complaint;    // a preprocessor condition that tests one of `axes`, with its place
};

SourceTree read_source_tree(const std::filesystem::path& source,
                            const std::vector<std::filesystem::path>& include,
                            const std::vector<std::string>& axes);

}  // namespace tilebook

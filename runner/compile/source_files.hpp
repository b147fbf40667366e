#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "variants/source/directives.hpp"

namespace tilebook {

inline constexpr std::size_t kLargestSource = 64 << 20;

struct SourceFile {
  std::string path;
  std::string folder;  // where its quoted includes are looked for first
  std::string hash;    // of its bytes
  std::string text;
  std::string code;  // the text without its comments
  std::vector<Directive> directives;
};

/// The headers that a condition asks for with `__has_include`, each with its marks.
std::vector<std::string_view> tested_headers(const Directive& condition);

/// Sources and headers, each looked for and read once.
class SourceFiles {
 public:
  /// Null if there is no such file. An absolute name needs no folder.
  const SourceFile* find(const std::string& folder, std::string_view name);

  /// Throws if there is no such file.
  const SourceFile& read(const std::string& path);

  /// A header that exists only as text.
  const SourceFile& from_text(const std::string& text);

 private:
  std::unordered_map<std::string, const SourceFile*> by_spelling_;
  std::unordered_map<std::string, std::string> real_folders_;
  std::map<std::string, SourceFile> by_path_, by_text_;
};

}  // namespace tilebook

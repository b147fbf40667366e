#include "runner/compile/source_files.hpp"

#include <filesystem>

#include "variants/core/hash.hpp"
#include "variants/source/files.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;

void parse(SourceFile& file, std::string text) {
  file.text = std::move(text);
  file.code = without_comments(file.text);
  file.directives = directives_of(file.code);
}

}  // namespace

std::vector<std::string_view> tested_headers(const Directive& condition) {
  std::vector<std::string_view> names;
  const std::string_view text = condition.rest;
  for (std::size_t at = 0; (at = text.find("__has_include", at)) != std::string_view::npos; ++at) {
    const std::size_t open = text.find_first_not_of("_abcdefghijklmnopqrstuvwxyz \t", at);
    if (open == std::string_view::npos || text[open] != '(') continue;
    if (const std::string_view name = header_name(text.substr(open + 1)); !name.empty())
      names.push_back(name);
  }
  return names;
}

const SourceFile* SourceFiles::find(const std::string& folder, std::string_view name) {
  const auto [entry, added] =
      by_spelling_.try_emplace((name.starts_with('/') ? "" : folder + '/').append(name), nullptr);
  std::error_code missing;
  if (added && fs::is_regular_file(entry->first, missing)) entry->second = &read(entry->first);
  return entry->second;
}

const SourceFile& SourceFiles::read(const std::string& path) {
  // Only the folder's links are followed, because a compiler looks beside a linked file, not its target.
  const fs::path spelled = fs::absolute(path);
  std::string& folder = real_folders_[spelled.parent_path()];
  if (folder.empty()) folder = fs::weakly_canonical(spelled.parent_path());
  const std::string real = folder / spelled.filename();
  if (const auto known = by_path_.find(real); known != by_path_.end()) return known->second;

  std::string bytes = read_file(path, kLargestSource);
  SourceFile& file = by_path_[real] = {real, folder, hash_of({bytes})};
  // The system's headers are megabytes of plain text, which need no decoding.
  const bool plain = bytes.find('\r') == std::string::npos && bytes.find('\0') == std::string::npos &&
                     !bytes.starts_with("\xEF\xBB\xBF");
  parse(file, plain ? std::move(bytes) : read_text(path, kLargestSource));
  return file;
}

const SourceFile& SourceFiles::from_text(const std::string& text) {
  const auto [entry, added] = by_text_.try_emplace(text, SourceFile{.hash = hash_of({text})});
  if (added) parse(entry->second, text);
  return entry->second;
}

}  // namespace tilebook

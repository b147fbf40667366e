#include "variants/space/broken_manifest.hpp"

#include <tilebook/error.hpp>
#include <vector>

#include "variants/core/text.hpp"
#include "variants/source/directives.hpp"
#include "variants/source/files.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;

// An empty text stands for a file that cannot be read at all.
std::string text_of(const fs::path& file) try { return read_text(file, 1 << 20); } catch (const Error&) {
  return "";
}

// What follows each `key` and `mark` outside comments, up to the next quote, space or bracket.
std::vector<std::string> values_of(std::string_view text, std::string_view key, char mark) {
  std::vector<std::string> values;
  for (std::string_view line : split(text, '\n')) {
    line = line.substr(0, line.find('#'));
    for (const std::string_view word : words_of(line)) {
      if (word != key) continue;
      std::string_view rest = trim(line.substr(word.data() + word.size() - line.data()));
      if (!rest.starts_with(mark)) continue;
      rest = trim(rest.substr(1));
      if (rest.starts_with('"') || rest.starts_with('\'')) rest.remove_prefix(1);
      values.emplace_back(rest.substr(0, rest.find_first_of(mark == '.' ? "\"' ]." : "\"' ,}")));
    }
  }
  return values;
}

void skim_family(const fs::path& file, std::set<fs::path>& visited, BrokenManifest& broken) {
  std::error_code missing;
  const fs::path real = fs::canonical(file, missing);
  if (!fs::is_regular_file(real, missing) || !visited.insert(real).second) return;
  const std::string text = text_of(file);
  for (const std::string& name : values_of(text, "op", '=')) broken.ops.insert(name);
  for (const std::string& name : values_of(text, "name", '=')) broken.families.insert(name);
  for (const std::string& name : values_of(text, "family", '.')) broken.families.insert(name);
  for (const std::string& base : values_of(text, "base", '='))
    skim_family(file.parent_path() / base, visited, broken);
}

}  // namespace

BrokenManifest skim_manifest(const fs::path& file, std::string error) {
  BrokenManifest broken{file, std::move(error)};
  if (file.filename() == "family.toml") {
    std::set<fs::path> visited;
    skim_family(file, visited, broken);
  } else if (const auto names = values_of(text_of(file), "name", '='); !names.empty()) {
    broken.ops.insert(names.front());
  }
  return broken;
}

}  // namespace tilebook

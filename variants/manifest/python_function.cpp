#include "variants/manifest/python_function.hpp"

#include <algorithm>
#include <set>

#include "variants/core/text.hpp"
#include "variants/manifest/field.hpp"
#include "variants/source/files.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLargestSource = 64 << 20;

void add_code(std::string_view source, const fs::path& folder, std::set<fs::path>& seen, std::string& code) {
  for (const std::string_view line : split(source, '\n')) {
    const std::string_view statement = trim(line);
    if (statement.empty() || statement.starts_with('#')) continue;
    code.append(line).append("\n");
    if (!statement.starts_with("import ") && !statement.starts_with("from ")) continue;
    std::string words(statement);
    std::ranges::replace(words, ',', ' ');
    std::ranges::replace(words, '.', '/');
    for (const std::string_view word : split(words, ' ')) {
      const fs::path module = folder / (std::string(word) + ".py");
      std::error_code absent;
      if (!word.starts_with('/') && fs::is_regular_file(module, absent) && seen.insert(module).second)
        add_code(read_text(module, kLargestSource), folder, seen, code);
    }
  }
}

}  // namespace

std::string PythonFunction::code() const {
  std::string text = name;
  std::set<fs::path> seen = {file};
  add_code(source, fs::path(file).parent_path(), seen, text);
  return text;
}

PythonFunction read_python_function(const Field& field) {
  const std::string& text = field.text();
  const std::size_t colon = text.rfind(':');
  if (colon == std::string::npos || !is_identifier(text.substr(colon + 1)))
    field.fail("names a file and a function in it, as in \"reference.py:forward\"");
  PythonFunction function;
  function.file = field.path_of(text.substr(0, colon));
  function.name = text.substr(colon + 1);
  field.blame([&] { function.source = read_text(function.file, kLargestSource); });
  return function;
}

}  // namespace tilebook

#include "variants/source/flags.hpp"

#include <algorithm>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

using Kind = Flag::Kind;

struct Spelling {
  std::string_view name;
  Kind kind;
};

// The first of each kind is GCC's usual one.
constexpr Spelling kSpellings[] = {{"-D", Kind::define},
                                   {"-U", Kind::undefine},
                                   {"-I", Kind::folder},
                                   {"-include", Kind::include},
                                   {"-imacros", Kind::macros},
                                   {"-iquote", Kind::quote_folder},
                                   {"-isystem", Kind::system_folder},
                                   {"-idirafter", Kind::last_folder},
                                   {"--define-macro", Kind::define},
                                   {"--undefine-macro", Kind::undefine},
                                   {"--include", Kind::include},
                                   {"--pre-include", Kind::include},
                                   {"--imacros", Kind::macros},
                                   {"--include-path", Kind::folder},
                                   {"--include-directory", Kind::folder},
                                   {"--system-include", Kind::system_folder},
                                   {"--include-directory-after", Kind::last_folder}};

const Spelling* spelling_of(std::string_view word) {
  if (word == "-include-pch" || word == "-isystem-after") return nullptr;
  const auto* found = std::ranges::find_if(kSpellings, [&](const Spelling& spelling) {
    return spelling.name.starts_with("--") ? word.substr(0, word.find('=')) == spelling.name
                                           : word.starts_with(spelling.name);
  });
  return found == std::end(kSpellings) ? nullptr : found;
}

Flag make_flag(Kind kind, std::string_view value) {
  const std::string name(std::ranges::find(kSpellings, kind, &Spelling::kind)->name);
  Flag flag{kind, std::string(value), {name}};
  if (name.size() == 2) {
    flag.words[0] += value;
  } else {
    flag.words.emplace_back(value);
  }
  return flag;
}

// These hand the next word to another tool, so that word may look like an option itself.
bool passes_on(std::string_view word) {
  return (word.starts_with("-X") && word.find('=') == std::string_view::npos) || word == "-mllvm" ||
         (word.starts_with("--") && word.ends_with("-options"));
}

}  // namespace

std::vector<Flag> parse_flags(const std::vector<std::string>& words, bool nvcc) {
  std::vector<Flag> flags;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const bool last = i + 1 == words.size();
    const Spelling* spelling = spelling_of(word);
    if (spelling == nullptr || (last && word == spelling->name)) {
      flags.push_back({.words = {word}});
      if (!last && (passes_on(word) || words[i + 1].find_first_of("-@") != 0))
        flags.back().words.push_back(words[++i]);
      continue;
    }
    std::string_view value = std::string_view(word).substr(spelling->name.size());
    if (value.empty()) value = words[++i];
    if (value.starts_with('=')) value.remove_prefix(1);
    const bool several = nvcc && spelling->kind >= Kind::include;
    for (const std::string_view each : split(value, several ? ',' : '\0'))
      flags.push_back(make_flag(spelling->kind, each));
  }
  return flags;
}

std::vector<std::string> flag_words(const std::vector<Flag>& flags) {
  std::vector<std::string> words;
  for (const Flag& flag : flags) words.insert(words.end(), flag.words.begin(), flag.words.end());
  return words;
}

}  // namespace tilebook

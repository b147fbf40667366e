#include "runner/compile/plain_macros.hpp"

#include <fmt/core.h>

#include "variants/core/text.hpp"
#include "variants/source/directives.hpp"

namespace tilebook {

std::string with_plain_macros(std::string prelude, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    // The value is copied, because <tilebook/gpu.hpp> gives TB_UNROLL another meaning.
    const std::string definition = "#define TB_" + name + ' ';
    const std::size_t start = prelude.find(definition) + definition.size();
    prelude += fmt::format("#define {} {}\n", name, prelude.substr(start, prelude.find('\n', start) - start));
  }
  return prelude;
}

std::string shield_from_macros(const std::string& epilogue, const std::vector<std::string>& names) {
  std::string before;
  std::string after;
  for (const std::string& name : names) {
    before += fmt::format("#pragma push_macro(\"{0}\")\n#undef {0}\n", name);
    after += fmt::format("#pragma pop_macro(\"{}\")\n", name);
  }
  return before + std::string(epilogue).insert(epilogue.find('\n') + 1, after);
}

std::string plain_macro_links(std::string_view prelude) {
  std::string links;
  for (const std::string_view line : split(prelude, '\n')) {
    if (line.starts_with("#define ") && !line.starts_with("#define TB_"))
      links += fmt::format("#define {0} TB_{0}\n", words_of(line).at(1));
  }
  return links;
}

}  // namespace tilebook

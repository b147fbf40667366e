#include "runner/compile/plain_macros.hpp"

#include <fmt/core.h>

#include "variants/core/text.hpp"
#include "variants/source/directives.hpp"

namespace tilebook {
namespace {

// Fills in `pattern` with each one's name, and with the line that defines it.
std::string rewrite_plain_macros(std::string_view prelude, std::string_view pattern) {
  std::string text;
  for (const std::string_view line : split(prelude, '\n')) {
    if (line.starts_with("#define ") && !line.starts_with("#define TB_"))
      text += fmt::format(fmt::runtime(pattern), words_of(line).at(1), line);
  }
  return text;
}

}  // namespace

std::string with_plain_macros(std::string prelude, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    // The value is copied, because <tilebook/gpu.hpp> gives TB_UNROLL another meaning.
    const std::string definition = "#define TB_" + name + ' ';
    const std::size_t start = prelude.find(definition) + definition.size();
    prelude += fmt::format("#define {} {}\n", name, prelude.substr(start, prelude.find('\n', start) - start));
  }
  return prelude;
}

// NVRTC has no `#pragma push_macro`.
std::string shield_from_macros(const std::string& epilogue, std::string_view prelude) {
  return rewrite_plain_macros(prelude, "#undef {0}\n") +
         std::string(epilogue).insert(epilogue.find('\n') + 1, rewrite_plain_macros(prelude, "{1}\n"));
}

std::string plain_macro_links(std::string_view prelude) {
  return rewrite_plain_macros(prelude, "#define {0} TB_{0}\n");
}

}  // namespace tilebook

#include "reports/export_embed.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

bool in_name(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

std::string_view first_word(std::string_view text) {
  return {text.begin(), std::ranges::find_if_not(text, in_name)};
}

// What follows `#name`, or nothing if the line is not that directive.
std::string_view after_directive(std::string_view line, std::string_view name) {
  line = trim(line);
  if (!line.starts_with('#')) return {};
  line = trim(line.substr(1));
  return first_word(line) == name ? trim(line.substr(name.size())) : std::string_view();
}

// In a namespace, `::tilebook` must mean that namespace's copy, and kernels with C names would collide. A
// mere declaration is some library's function, and keeps its name.
std::string made_local(std::string line) {
  for (std::size_t at = 0; (at = line.find("::tilebook::", at)) != std::string::npos; at += 2) {
    if (at == 0 || !in_name(line[at - 1])) line.erase(at, 2);
  }
  const std::size_t at = line.find("extern \"C\"");
  if (at != std::string::npos && line.find(';', at) >= line.find('{', at))
    line.insert(line.find('C', at) + 1, "++");
  return line;
}

std::string defines_of(std::string_view options) {
  std::string text;
  for (const std::string_view option : split(options, '\n')) {
    if (!option.starts_with("-D")) continue;
    const std::size_t equals = option.find('=');
    text += fmt::format("#define {} {}\n", option.substr(2, equals - 2),
                        equals == std::string_view::npos ? "1" : option.substr(equals + 1));
  }
  return text;
}

}  // namespace

void Embedder::append(Unit& unit, std::string_view source) {
  for (const std::string_view line : split(source, '\n')) {
    if (const std::string_view header = after_directive(line, "include");
        header.starts_with('<') || header.starts_with('"')) {
      const std::string name(header.substr(0, header.find_first_of(">\"", 1) + 1));
      if (std::ranges::count(headers_, name) == 0) headers_.push_back(name);
      continue;
    }
    if (const std::string_view macro = first_word(after_directive(line, "define")); !macro.empty())
      unit.macros.emplace(macro);
    unit.text += made_local(std::string(line)) + '\n';
  }
}

std::vector<std::string> Embedder::add(const detail::ProgramRow& program, const Recipe& recipe) {
  const std::string defines = defines_of(program.options);
  const auto [place, added] =
      places_.try_emplace(defines + program.prelude + std::string(program.source), units_.size());
  if (added) {
    // The source begins with <tilebook/kernel.hpp>, which the axes need and which must not see them.
    constexpr std::string_view kEnd = "}  // namespace tilebook\n";
    const std::size_t last = program.source.find(kEnd, program.source.find("struct Name {"));
    const std::size_t cut = last == std::string_view::npos ? 0 : last + kEnd.size();
    append(units_.emplace_back(), defines + std::string(program.source.substr(0, cut)) + program.prelude +
                                      std::string(program.source.substr(cut)));
  }
  std::vector<std::string>& kernels = units_[place->second].kernels;
  std::vector<std::string> names;
  for (const Step& step : recipe.steps) {
    const auto index = static_cast<std::size_t>(std::ranges::find(kernels, step.name) - kernels.begin());
    if (step.kind == Step::Kind::kernel && index == kernels.size()) kernels.push_back(step.name);
    names.push_back(fmt::format("tb_source_{}::tb_kernel_{}()", place->second, index));
  }
  return names;
}

std::string Embedder::includes() const {
  std::string text;
  for (const std::string& header : headers_)
    text += fmt::format("#if __has_include({0})\n#include {0}\n#endif\n", header);
  return text;
}

std::string Embedder::sources() const {
  std::string text;
  for (std::size_t i = 0; i < units_.size(); ++i) {
    const Unit& unit = units_[i];
    text += fmt::format("namespace tb_source_{} {{\n{}", i, unit.text);
    for (std::size_t k = 0; k < unit.kernels.size(); ++k)
      text += fmt::format("static auto tb_kernel_{}() {{ return &{}; }}\n", k, unit.kernels[k]);
    for (const std::string& macro : unit.macros) text += "#undef " + macro + '\n';
    text += fmt::format("}}  // namespace tb_source_{}\n\n", i);
  }
  return text;
}

}  // namespace tilebook::reports

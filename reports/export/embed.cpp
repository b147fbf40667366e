#include "reports/export/embed.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <set>

#include "variants/core/hash.hpp"
#include "variants/core/text.hpp"
#include "variants/source/directives.hpp"
#include "variants/source/files.hpp"

namespace tilebook::reports {
namespace {

namespace fs = std::filesystem;

bool in_name(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

// In a namespace, `::tilebook` must mean that namespace's copy, and kernels with C names would collide. A
// mere declaration is some library's function, and keeps its name.
std::string made_local(std::string_view text) {
  std::vector<std::string> lines;
  for (const std::string_view given : split(text, '\n')) {
    std::string& line = lines.emplace_back(given);
    for (std::size_t at = 0; (at = line.find("::tilebook::", at)) != std::string::npos; at += 2) {
      if (at == 0 || !in_name(line[at - 1])) line.erase(at, 2);
    }
    const std::size_t at = line.find("extern \"C\"");
    if (at != std::string::npos && line.find(';', at) >= line.find('{', at))
      line.insert(line.find('C', at) + 1, "++");
  }
  return join(lines, "\n");
}

// The headers of C, C++, the CPU and CUDA's language. Only NDEBUG and names that start with `_` set them up.
bool is_standard(std::string_view header) {
  constexpr std::string_view kNames =
      " assert complex ctype dlfcn errno fenv float inttypes limits math omp pthread sched signal stdarg "
      "stdbool "
      "stddef stdint stdio stdlib string time unistd arm_neon cooperative_groups cuda mma ";
  const std::string_view name = header.substr(1, header.size() - 2);
  return (header[0] == '<' && name.find_first_of("./") == std::string_view::npos) ||
         name.ends_with("intrin.h") || name.starts_with("cuda_") || name.starts_with("sys/") ||
         name.starts_with("hip/") ||
         (name.ends_with(".h") &&
          kNames.find(fmt::format(" {} ", name.substr(0, name.size() - 2))) != std::string_view::npos);
}

// Whether a header in one of these folders, or one that it includes, names an axis's macro.
bool reads_axes(std::string_view header, const std::vector<Flag>& folders, const fs::path& here,
                std::set<fs::path>& seen) {
  std::vector<fs::path> places = {here};
  for (const Flag& folder : folders) places.emplace_back(folder.value);
  return !header.empty() && std::ranges::any_of(places, [&](const fs::path& place) {
    std::error_code missing;
    const fs::path file = fs::canonical(place / header.substr(1, header.size() - 2), missing);
    if (!fs::is_regular_file(file, missing) || !seen.insert(file).second) return false;
    const std::string code = without_comments(read_file(file));
    return std::ranges::any_of(words_of(code), [](auto word) { return word.starts_with("TB_"); }) ||
           std::ranges::any_of(directives_of(code), [&](const Directive& each) {
             return each.includes() && reads_axes(header_name(each.rest), folders, file.parent_path(), seen);
           });
  });
}

// The braces that `code` opens, less those that it closes.
int braces_opened(std::string_view code) {
  int opened = 0;
  for (std::size_t at = 0; at < code.size(); ++at) {
    const char mark = code[at];
    opened += mark == '{' ? 1 : mark == '}' ? -1 : 0;
    if (mark != '"' && (mark != '\'' || (at > 0 && in_name(code[at - 1])))) continue;
    ++at;
    while (at < code.size() && code[at] != mark && code[at] != '\n') at += code[at] == '\\' ? 2 : 1;
  }
  return opened;
}

// How the macros stood when a source included a header. A header is read once for the whole file, so every
// source must set it up alike.
struct HeaderSetup {
  std::string header;
  std::map<std::string, std::string> macros;
  std::string program;
};

// Writes one source into its namespace. A header cannot stand in a namespace, and must see the macros and
// conditions above it, so the namespace is closed for each #include and opened again after it.
class UnitWriter {
 public:
  UnitWriter(std::string space, const TunedFlags& own, const TunedFlags& file)
      : space_(std::move(space)), own_(own), file_(file) {}

  // `ending` goes after the source, while its macros still hold.
  std::string write(std::string source, const std::string& ending) {
    const bool openmp = source.find("_OPENMP") != std::string::npos && !own_.has_openmp();
    // CUDA's kernels have `assert` without including it.
    source = (openmp ? "#undef _OPENMP\n" : "") + own_.directives +
             (own_.directives.find("NDEBUG") != std::string::npos ? "#include <cassert>\n" : "") + source;
    const std::string code = without_comments(source);
    const std::vector<Directive> directives = directives_of(code);
    std::size_t done = 0;
    for (const Directive& directive : directives) {
      depth_ += braces_opened(std::string_view(code).substr(done, directive.start - done));
      text_ += made_local(source.substr(done, directive.start - done));
      take(directive, source.substr(directive.start, directive.end - directive.start));
      done = directive.end;
    }
    text_ += made_local(source.substr(done)) + '\n' + ending;

    for (const auto& [macro, history] : macros_) {
      text_ +=
          is_tilebooks(macro)
              ? "#undef " + macro + '\n'
              : fmt::format("#ifdef TB_KEPT_{0}\n#undef TB_KEPT_{0}\n#pragma pop_macro(\"{0}\")\n#endif\n",
                            macro);
    }
    return with_own_options(fmt::format("{}namespace {} {{\n{}}}  // namespace {}\n{}", early_includes_,
                                        space_, text_, space_,
                                        macros_.contains("NDEBUG") ? "#include <cassert>\n" : ""));
  }

  // Of the standard headers, and of all others, as at the last one that it included.
  const std::map<bool, HeaderSetup>& setups() const { return setups_; }

 private:
  struct Condition {
    std::string text;
    int depth = 0;
  };

  static bool is_tilebooks(std::string_view macro) { return macro.starts_with("TB_"); }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw Error(fmt::format("{} {}; use --format header or tilebook::launch for it", own_.name, reason));
  }

  void take(const Directive& directive, const std::string& line) {
    if (directive.opens() || directive.branches() || directive.closes()) follow_condition(directive);
    if (!directive.macro().empty()) note_macro(directive);
    const std::vector<std::string_view> words = words_of(directive.rest);
    const std::string_view pragma = directive.name == "pragma" && !words.empty() ? words[0] : "";
    sets_options_ = sets_options_ || pragma == "GCC";
    packs_ = packs_ || pragma == "pack";
    if (directive.includes()) {
      include(directive);
    } else if (pragma != "omp" || own_.has_openmp()) {  // without the option, the compiler passed over it
      text_ += made_local(line);
    }
  }

  void follow_condition(const Directive& directive) {
    if (directive.opens()) conditions_.push_back({"", depth_});
    if (conditions_.empty()) return;
    conditions_.back().text += fmt::format("#{} {}\n", directive.name, directive.rest);
    if (directive.branches()) depth_ = conditions_.back().depth;
    if (directive.closes()) conditions_.pop_back();
    if (std::ranges::is_permutation(own_.instructions, file_.instructions) || own_.instructions.empty())
      return;
    for (const std::string_view word : words_of(directive.rest)) {
      for (const std::string_view start :
           split("__SSE __SSSE __AVX __FMA __F16C __BMI __GFNI __AMX __POPCNT __LZCNT", ' ')) {
        if (word.starts_with(start))
          refuse(fmt::format("tests {}, and was tuned with other -m options than the rest of the file needs",
                             word));
      }
    }
  }

  // A macro's history holds all that decides its value: its definitions, their conditions, and the histories
  // of the macros in both.
  void note_macro(const Directive& directive) {
    const std::string name(directive.macro());
    std::string entry;
    for (const Condition& condition : conditions_) entry += condition.text;
    if (trim(directive.rest) == name && !conditions_.empty() &&
        trim(conditions_.back().text) == "#ifndef " + name &&
        (name.ends_with("_H") || name.ends_with("_") || name.ends_with("_HPP")))
      guards_.insert(name);
    entry += fmt::format("#{} {}\n", directive.name, directive.rest);
    std::string history = macros_[name] + entry;
    for (const std::string_view word : words_of(entry)) {
      if (const auto other = macros_.find(word); other != macros_.end()) history += other->second;
    }
    macros_[name] = hash_of({history});
    if (!is_tilebooks(name))
      text_ += fmt::format("#ifndef TB_KEPT_{0}\n#define TB_KEPT_{0}\n#pragma push_macro(\"{0}\")\n#endif\n",
                           name);
  }

  void include(const Directive& directive) {
    const std::string header(header_name(directive.rest));
    if (header.empty())
      refuse(fmt::format("includes {} by a macro, and the book does not hold that header",
                         quote(trim(directive.rest))));
    if (header == "<hip/hip_runtime.h>") return;  // under NVRTC it was empty
    const bool standard = is_standard(header);
    std::set<fs::path> seen;
    sees_axes_ = sees_axes_ || (!standard && reads_axes(header, own_.folders, ".", seen));
    HeaderSetup setup{header, {}, own_.name};
    for (const auto& [macro, history] : macros_) {
      const bool seen_there =
          standard ? macro.starts_with('_') && macro != "_OPENMP" : sees_axes_ || !is_tilebooks(macro);
      if (seen_there && !guards_.contains(macro)) setup.macros.emplace(macro, history);
    }
    if (depth_ == 0) {
      text_ += fmt::format("}}\n#include {}\nnamespace {} {{", header, space_);
    } else if (standard && setup.macros.empty() &&
               (header.find("assert") == std::string::npos || !macros_.contains("NDEBUG"))) {
      // It means the same anywhere. C headers often include these inside extern "C".
      early_includes_ += fmt::format("#if __has_include({0})\n#include {0}\n#endif\n", header);
    } else {
      refuse(fmt::format("includes {} inside braces, and the book does not hold that header", header));
    }
    if (header.find("assert") == std::string::npos) setups_[standard] = std::move(setup);
  }

  // A pragma would last into the next source. And a kernel that was tuned without fused multiply-add would
  // round differently with it.
  std::string with_own_options(std::string text) const {
    const bool unfused = !own_.has_fma() && file_.has_fma();
    if (packs_) text = "#pragma pack(push)\n" + text + "#pragma pack(pop)\n";
    if (!unfused && !sets_options_) return text;
    return fmt::format(
        "#ifdef __clang__\n#pragma float_control(push)\n{}#else\n#pragma GCC push_options\n{}#endif\n{}"
        "#ifdef __clang__\n#pragma float_control(pop)\n#else\n#pragma GCC pop_options\n#endif\n",
        unfused ? "#pragma clang fp contract(off)\n" : "",
        unfused ? "#pragma GCC optimize(\"fp-contract=off\")\n" : "", text);
  }

  std::string space_;
  const TunedFlags& own_;
  const TunedFlags& file_;
  std::string early_includes_;
  std::string text_;
  int depth_ = 0;  // of braces
  std::vector<Condition> conditions_;
  std::map<std::string, std::string, std::less<>> macros_;  // a hash of each one's history
  std::set<std::string> guards_;                            // of headers that the source holds
  std::map<bool, HeaderSetup> setups_;
  bool sees_axes_ = false;
  bool sets_options_ = false;
  bool packs_ = false;
};

void require_alike(const HeaderSetup& first, const HeaderSetup& next) {
  std::vector<std::pair<std::string, std::string>> differing;
  std::ranges::set_symmetric_difference(first.macros, next.macros, std::back_inserter(differing));
  if (differing.empty()) return;
  throw Error(fmt::format(
      "{} includes {} and {} includes {}, with the macro {} set differently, but one file reads a "
      "header once; use --max-variants 1, --format header or tilebook::launch",
      first.program, first.header, next.program, next.header, differing[0].first));
}

}  // namespace

std::vector<std::string> Embedder::add(const detail::ProgramRow& program, const Recipe& recipe,
                                       const TunedFlags& flags) {
  const auto [place, added] =
      places_.try_emplace(program.options + program.prelude + std::string(program.source), units_.size());
  if (added) {
    // The source begins with <tilebook/kernel.hpp>, which the axes need and which must not see them.
    constexpr std::string_view kEnd = "}  // namespace tilebook\n";
    const std::size_t last = program.source.find(kEnd, program.source.find("struct Name {"));
    const std::size_t cut = last == std::string_view::npos ? 0 : last + kEnd.size();
    units_.push_back({std::string(program.source.substr(0, cut)) + program.prelude +
                          std::string(program.source.substr(cut)),
                      flags});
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

bool Embedder::includes_a_library(const detail::ProgramRow& program, const TunedFlags& flags) {
  const std::string code = without_comments(flags.directives + std::string(program.source));
  return std::ranges::any_of(directives_of(code), [](const Directive& directive) {
    const std::string_view header = directive.includes() ? header_name(directive.rest) : "";
    return !header.empty() && !is_standard(header);
  });
}

std::string Embedder::sources(const std::string& space, const TunedFlags& flags) const {
  std::string text;
  std::map<bool, HeaderSetup> first_setups;
  for (std::size_t i = 0; i < units_.size(); ++i) {
    const Unit& unit = units_[i];
    std::string getters;
    for (std::size_t k = 0; k < unit.kernels.size(); ++k)
      getters += fmt::format("static auto tb_kernel_{}() {{ return &{}; }}\n", k, unit.kernels[k]);
    UnitWriter writer(fmt::format("{}::tb_source_{}", space, i), unit.flags, flags);
    text += writer.write(unit.text, getters) + '\n';
    for (const auto& [standard, setup] : writer.setups())
      require_alike(first_setups.try_emplace(standard, setup).first->second, setup);
  }
  return text;
}

}  // namespace tilebook::reports

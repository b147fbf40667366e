#include "reports/export/flags.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

// Each has all the instructions of those before it, on a machine where they all ran.
constexpr std::string_view kLevels[] = {"-march=x86-64", "-march=x86-64-v2", "-march=x86-64-v3",
                                        "-march=x86-64-v4", "-march=native"};

bool starts_with_any(const Flag& flag, std::string_view starts) {
  return std::ranges::any_of(split(starts, ' '),
                             [&](auto start) { return flag.words[0].starts_with(start); });
}

std::ptrdiff_t level_of(const Flag& flag) { return std::ranges::find(kLevels, flag.words[0]) - kLevels; }
bool is_level(const Flag& flag) { return level_of(flag) < std::ssize(kLevels); }

bool allows_instructions(const Flag& flag) {
  return is_level(flag) ||
         starts_with_any(
             flag, "-msse -mssse -mavx -mfma -mf16c -mbmi -mgfni -mamx -mpopcnt -mlzcnt -mtune= -mprefer-");
}

// Warnings, debug information and the linker's folders have no part in the code.
bool is_idle(const Flag& flag) {
  const std::string& word = flag.words[0];
  return flag.words.size() == 1 &&
         ((word.starts_with("-W") && word.find(',') == std::string::npos) || word == "-w" || word == "-g" ||
          word == "-lineinfo" || word.starts_with("-L"));
}

[[noreturn]] void refuse(const TunedFlags& one, const TunedFlags& other,
                         std::vector<Flag> TunedFlags::* part) {
  const auto with = [&](const TunedFlags& flags) {
    return (flags.*part).empty() ? "without" : "with " + join(flag_words(flags.*part), " ");
  };
  throw Error(
      fmt::format("{} was tuned {} and {} {}, but one file has one set of options; use --max-variants 1, "
                  "--format header or tilebook::launch",
                  one.name, with(one), other.name, with(other)));
}

}  // namespace

TunedFlags::TunedFlags(std::string program, std::string_view options, bool cpu) : name(std::move(program)) {
  const std::vector<std::string_view> words = split(options, '\n');
  std::string forced;
  for (const Flag& flag : parse_flags({words.begin(), words.end()})) {
    if (flag.kind == Flag::Kind::define) {
      const std::size_t equals = flag.value.find('=');
      directives += fmt::format("#define {} {}\n", flag.value.substr(0, equals),
                                equals == std::string::npos ? "1" : flag.value.substr(equals + 1));
    } else if (flag.kind == Flag::Kind::undefine) {
      directives += "#undef " + flag.value + '\n';
    } else if (flag.kind == Flag::Kind::include) {
      forced += "#include \"" + flag.value + "\"\n";
    } else if (flag.kind == Flag::Kind::macros) {
      throw Error(
          fmt::format("{} was tuned with -imacros, which an export cannot repeat; use -include", name));
    } else if (flag.is_folder()) {
      folders.push_back(flag);
    } else if (cpu && allows_instructions(flag)) {
      instructions.push_back(flag);
    } else if (!is_idle(flag) && (!others.empty() || (flag.words != std::vector<std::string>{"-O3"} &&
                                                      flag.words[0] != "-std=c++20"))) {
      others.push_back(flag);
    }
  }
  directives += forced;
  if (cpu && options.find("-march=") == std::string_view::npos)
    instructions.push_back({.words = {"-march=native"}});
}

bool TunedFlags::has_fma() const {
  return std::ranges::none_of(instructions, is_level) ||
         std::ranges::any_of(instructions, [](const Flag& flag) {
           return starts_with_any(flag, "-mfma -mavx512 -march=x86-64-v3 -march=x86-64-v4 -march=native");
         });
}

bool TunedFlags::has_openmp() const {
  return std::ranges::any_of(others, [](const Flag& flag) { return starts_with_any(flag, "-fopenmp"); });
}

TunedFlags merge_flags(const std::vector<TunedFlags>& programs) {
  TunedFlags merged = programs.at(0);
  const TunedFlags* with_folders = nullptr;
  for (const TunedFlags& program : programs) {
    if (program.others != merged.others) refuse(programs[0], program, &TunedFlags::others);
    if (!program.folders.empty()) {
      if (with_folders != nullptr && program.folders != merged.folders)
        refuse(*with_folders, program, &TunedFlags::folders);
      with_folders = &program;
      merged.folders = program.folders;
    }
    for (const Flag& flag : program.instructions) {
      if (std::ranges::count(merged.instructions, flag) == 0) merged.instructions.push_back(flag);
    }
  }
  // Of several -march options, the last one counts.
  std::ranges::stable_sort(merged.instructions, {}, level_of);
  return merged;
}

}  // namespace tilebook::reports

// Compiling through NVRTC or hipRTC, which have the same calls under other names.
#pragma once

#include <dlfcn.h>
#include <fmt/core.h>

#include <filesystem>
#include <memory>
#include <set>

#include "runner/compile/cache.hpp"
#include "runner/compile/external.hpp"
#include "variants/core/text.hpp"
#include "variants/source/files.hpp"

// Calls X(member, function) for each. The two libraries have different words for the binary.
// clang-format off
#define TILEBOOK_RTC_FUNCTIONS(X, prefix, code) \
  X(version, prefix##Version) X(describe, prefix##GetErrorString) X(create, prefix##CreateProgram) \
  X(destroy, prefix##DestroyProgram) X(add_name, prefix##AddNameExpression) X(compile, prefix##CompileProgram) \
  X(log_size, prefix##GetProgramLogSize) X(log, prefix##GetProgramLog) X(binary_size, prefix##Get##code##Size) \
  X(binary, prefix##Get##code) X(lowered_name, prefix##GetLoweredName)
// clang-format on
#define TILEBOOK_RTC_MEMBER(member, name) \
  decltype(&::name) member = nullptr;  // NOLINT(bugprone-macro-parentheses)
#define TILEBOOK_RTC_BIND(member, name) library.bind(api.member, #name);

namespace tilebook {

/// Headers that a compiler is given as text.
class StandInHeaders {
 public:
  /// The first of `names`, which spaces divide, has this text, and the others include it.
  void add(std::string_view names, const std::string& text) {
    const std::vector<std::string_view> all = split(names, ' ');
    for (const std::string_view name : all) {
      names_.emplace_back(name);
      texts_.push_back("#pragma once\n" + (name == all[0] ? text : fmt::format("#include <{}>\n", all[0])));
    }
  }

  const std::vector<std::string>& names() const { return names_; }
  const std::vector<std::string>& texts() const { return texts_; }

 private:
  std::vector<std::string> names_, texts_;
};

/// Neither library lists the files that it reads, so the host's preprocessor stands in, with the library's
/// `macros` (NAME=VALUE) in place of its own, and the same headers. `folders` are those that every job gets.
inline HeaderTrace trace_on_host(const CompileJob& job, const std::vector<std::string>& macros,
                                 const StandInHeaders& headers, const std::vector<std::string>& folders) {
  HeaderTrace trace{folders, {}, headers.names(), headers.texts()};
  if (job.source.empty()) return trace;
  const ScratchFolder scratch;
  for (std::size_t i = 0; i < headers.names().size(); ++i) {
    const std::filesystem::path file = scratch.path() / headers.names()[i];
    std::filesystem::create_directories(file.parent_path());
    write_file(file, headers.texts()[i]);
  }
  std::vector<std::string> command = {host_program(), "-std=c++20", "-undef", "-I" + scratch.path().string()};
  for (const std::string& macro : macros) command.push_back("-D" + macro);
  for (const Flag& flag : parse_flags(job.flags)) {
    if (flag.kind != Flag::Kind::other || flag.words[0].starts_with("-std=c++"))
      command.insert(command.end(), flag.words.begin(), flag.words.end());
  }
  std::vector<std::string> after;
  for (const std::string& folder : folders) after.insert(after.end(), {"-isystem", folder});
  trace.inclusions = trace_with(command, job, ".cpp", after).inclusions;
  return trace;
}

/// The library that a function was loaded from.
template <class Function>
std::filesystem::path file_of(Function* function) {
  Dl_info where{};
  dladdr(reinterpret_cast<void*>(function), &where);
  return where.dli_fname;
}

inline std::vector<const char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& each : strings) pointers.push_back(each.c_str());
  return pointers;
}

/// `Rtc` has the members of TILEBOOK_RTC_FUNCTIONS, the type `Program`, `kName`, `kSource`,
/// `kBadSource` and `kBadOption`.
template <class Rtc>
Binary compile_through(const Rtc& api, const CompileJob& job, std::vector<std::string> options,
                       const StandInHeaders& headers) {
  const auto check = [&](auto result) {
    if (result != 0) throw Error(fmt::format("{}: {}", Rtc::kName, api.describe(result)));
  };
  for (const std::string& folder : job.include) options.push_back("-I" + folder);

  typename Rtc::Program program = nullptr;
  check(api.create(&program, job.text().c_str(), Rtc::kSource, static_cast<int>(headers.names().size()),
                   c_strings(headers.texts()).data(), c_strings(headers.names()).data()));
  const std::unique_ptr<typename Rtc::Program, decltype(api.destroy)> owner(&program, api.destroy);
  for (const std::string& entry :
       std::set(job.entries.begin(), job.entries.end()))  // hipRTC takes each only once
    check(api.add_name(program, entry.c_str()));
  const auto result = api.compile(program, static_cast<int>(options.size()), c_strings(options).data());

  Binary binary{.ok = result == 0,
                .transient = result != 0 && result != Rtc::kBadSource && result != Rtc::kBadOption};
  std::size_t size = 0;
  check(api.log_size(program, &size));
  binary.log.resize(size);
  if (size != 0) check(api.log(program, binary.log.data()));
  std::erase(binary.log, '\0');
  if (!binary.ok) {
    if (binary.log.empty()) binary.log = api.describe(result);
    return binary;
  }
  check(api.binary_size(program, &size));
  binary.bytes.resize(size);
  check(api.binary(program, binary.bytes.data()));
  for (const std::string& entry : job.entries) {
    const char* symbol = nullptr;
    check(api.lowered_name(program, entry.c_str(), &symbol));
    binary.symbols.emplace_back(symbol);
  }
  return binary;
}

}  // namespace tilebook

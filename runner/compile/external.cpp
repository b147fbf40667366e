#include "runner/compile/external.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "runner/compile/cache.hpp"
#include "runner/process/system.hpp"
#include "variants/core/hash.hpp"
#include "variants/core/text.hpp"
#include "variants/source/files.hpp"

namespace tilebook {
namespace {

std::vector<std::string> listed_folders(std::string_view log) {
  std::vector<std::string> folders;
  bool listing = false;
  // The words around the list are in the user's language, but for "#include".
  for (const std::string_view line : split(log, '\n')) {
    if (listing && line.starts_with(' ')) folders.emplace_back(trim(line));
    listing = line.find("#include ") != std::string_view::npos || (listing && line.starts_with(' '));
  }
  return folders;
}

// Clang writes each byte beyond ASCII in octal.
std::string unescaped(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto byte = text[at] == '\\' ? parse_integer(text.substr(++at, 3), 8) : std::nullopt;
    plain += byte ? static_cast<char>(*byte) : text[at];
    if (byte) at += 2;
  }
  return plain;
}

// The preprocessor writes `# 1 "FILE" 1` where it enters a file, and `# NEXT_LINE "FILE" 2` where it returns.
std::vector<Inclusion> read_line_markers(const std::filesystem::path& output) {
  std::vector<Inclusion> inclusions;
  std::vector<std::size_t> open;
  std::ifstream text(output);
  for (std::string line; std::getline(text, line);) {
    const std::size_t first = line.find(" \"");
    const std::size_t last = line.rfind("\" ");
    if (!line.starts_with("# ") || last == std::string::npos || first >= last) continue;
    const auto number = parse_integer(line.substr(2, first - 2));
    if (number && line[last + 2] == '1') {
      inclusions.push_back({open.empty() ? "" : inclusions[open.back()].file, 0,
                            unescaped(line.substr(first + 2, last - first - 2))});
      open.push_back(inclusions.size() - 1);
    } else if (number && line[last + 2] == '2' && !open.empty()) {
      inclusions[open.back()].line = static_cast<int>(*number) - 1;
      open.pop_back();
    }
  }
  return inclusions;
}

}  // namespace

HeaderTrace trace_with(std::vector<std::string> command, const CompileJob& job, const std::string& extension,
                       const std::vector<std::string>& after) {
  const ScratchFolder scratch;
  const std::string input = scratch.path() / ("headers" + extension);
  write_file(input, job.text());
  for (const std::string& folder : job.include) command.push_back("-I" + folder);
  command.insert(command.end(), {"-E", input});
  command.insert(command.end(), after.begin(), after.end());

  // With -o, an error in the source would remove the output. It is for the compile to report.
  const auto create = [&](const char* name) {
    return Descriptor(open((scratch.path() / name).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  };
  const pid_t pid = spawn(command, {create("output").get(), create("log").get()}, false);
  while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
  }
  return {listed_folders(read_file(scratch.path() / "log")), read_line_markers(scratch.path() / "output")};
}

std::string program_version(const std::string& program) {
  const CommandResult result = run_command({program, "--version"});
  if (result.status != 0) throw Error(program + " --version " + describe_exit(result.status));
  for (const std::string_view line : split(result.output, '\n')) {
    if (line.find_first_of("0123456789") != std::string_view::npos &&
        line.find('.') != std::string_view::npos) {
      return std::string(trim(line));
    }
  }
  return program;
}

std::string dialect_hash(std::span<const char* const> flags, const std::filesystem::path& headers) {
  namespace fs = std::filesystem;
  std::string hash;
  for (const char* flag : flags) hash += flag;
  for (const fs::path& path : std::set<fs::path>(fs::recursive_directory_iterator(headers), {})) {
    if (fs::is_regular_file(path)) hash = hash_of({hash, read_file(path)});
  }
  return hash.substr(0, 8);
}

std::string cpu_features_of(const std::string& bytes) {
  constexpr std::string_view kMark = "tilebook needs:";
  const std::size_t at = bytes.find(kMark);
  return at == std::string::npos ? "" : std::string(trim(bytes.c_str() + at + kMark.size()));
}

Binary compile_with(std::vector<std::string> command, const CompileJob& job, const std::string& extension,
                    const std::vector<std::string>& after) {
  const ScratchFolder scratch;
  const std::string input = scratch.path() / ("variant" + extension);
  const std::string output = scratch.path() / "variant.out";
  write_file(input, job.text());
  for (const std::string& folder : job.include) command.push_back("-I" + folder);
  command.insert(command.end(), {input, "-o", output});
  command.insert(command.end(), after.begin(), after.end());

  const CommandResult result = run_command(command);
  if (result.status == 0) {
    // The folder differs for each compile, which would make the same warning look like another.
    std::string log = result.output;
    const std::string folder = scratch.path() / "";
    for (std::size_t at = 0; (at = log.find(folder, at)) != std::string::npos;) log.erase(at, folder.size());
    return {.ok = true, .log = log, .bytes = read_file(output), .symbols = job.entries};
  }
  // A full disk is the machine's failure, and must not be recorded as the variant's.
  for (const char* cause : {"No space left on device", "Disk quota exceeded"}) {
    if (result.output.find(cause) != std::string::npos)
      throw Error(command[0] + " cannot write its files: " + cause);
  }
  // A shell that stands between reports a signal, or a program that it cannot start, as a status from 126 up.
  const bool killed = WIFSIGNALED(result.status) || WEXITSTATUS(result.status) >= 126 ||
                      result.output.find("signal terminated program") != std::string::npos;
  const bool explained = !WIFSIGNALED(result.status) && !trim(result.output).empty();
  return {.transient = killed || !explained,
          .log = result.output + (explained ? "" : command[0] + " " + describe_exit(result.status))};
}

}  // namespace tilebook

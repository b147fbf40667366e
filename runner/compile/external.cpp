#include "runner/compile/external.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <set>

#include "runner/compile/cache.hpp"
#include "runner/process/system.hpp"
#include "variants/core/text.hpp"
#include "variants/files.hpp"
#include "variants/hash.hpp"

namespace tilebook {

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
  if (result.status == 0)
    return {.ok = true, .log = result.output, .bytes = read_file(output), .symbols = job.entries};
  // A full disk is the machine's failure, and must not be recorded as the variant's.
  for (const char* cause : {"No space left on device", "Disk quota exceeded"}) {
    if (result.output.find(cause) != std::string::npos)
      throw Error(command[0] + " cannot write its files: " + cause);
  }
  const bool killed =
      WIFSIGNALED(result.status) || result.output.find("signal terminated program") != std::string::npos;
  const bool explained = !WIFSIGNALED(result.status) && !trim(result.output).empty();
  return {.transient = killed,
          .log = result.output + (explained ? "" : command[0] + " " + describe_exit(result.status))};
}

}  // namespace tilebook

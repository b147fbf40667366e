#include "support/sandbox.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <map>

#include "db/format/book_file.hpp"
#include "runner/compile/compile_pool.hpp"
#include "runner/measure/worker.hpp"
#include "runner/process/system.hpp"
#include "variants/source/files.hpp"
#include "variants/space/registry.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;

// What each running program writes to standard output and error.
std::map<pid_t, std::pair<Descriptor, Descriptor>> outputs;

std::string contents(const Descriptor& file) {
  return read_file("/proc/self/fd/" + std::to_string(file.get()));
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Ran& ran) {
  return stream << "exit " << ran.status << "\n--- out\n" << ran.out << "--- err\n" << ran.err;
}

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Sandbox::Sandbox() { fs::current_path(folder_.path()); }

Sandbox::~Sandbox() { fs::current_path(home_); }

void Sandbox::write(const fs::path& file, std::string_view text) {
  fs::create_directories(fs::absolute(file).parent_path());
  write_file(file, text);
}

void Sandbox::edit(const fs::path& file, const std::string& from, const std::string& to) {
  std::string text = read_file(file);
  ASSERT_THAT(text, testing::HasSubstr(from));
  write_file(file, text.replace(text.find(from), from.size(), to));
}

std::string Sandbox::tuner_path() { return fs::canonical("/proc/self/exe").parent_path() / "tuner"; }

Ran Sandbox::tuner(const Words& arguments) { return run(Words{tuner_path()} + arguments); }

Ran Sandbox::run(const Words& command) { return finish(start(command)); }

pid_t Sandbox::start(const Words& command) {
  Descriptor out(memfd_create("out", MFD_CLOEXEC));
  Descriptor err(memfd_create("err", MFD_CLOEXEC));
  const pid_t pid = spawn(command, {out.get(), err.get()}, false);
  outputs[pid] = {std::move(out), std::move(err)};
  return pid;
}

Ran Sandbox::finish(pid_t pid) {
  int status = 0;
  waitpid(pid, &status, 0);
  const auto files = outputs.extract(pid);
  return {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), contents(files.mapped().first),
          contents(files.mapped().second)};
}

Words Sandbox::rows(const std::string& query, const std::string& book) {
  sql::Database database = open_book(book);
  Words found;
  for (sql::Statement row = database.query(query); row.next();) {
    std::string& line = found.emplace_back();
    for (int column = 0; column < row.columns(); ++column)
      line += (column == 0 ? "" : "|") + row.text(column);
  }
  return found;
}

bool Sandbox::has_gpu() { return find_devices().devices.front().target.backend == "cuda"; }

bool Sandbox::has_nvrtc() {
  try {
    return !CompilePool(0).version("nvrtc").empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace tilebook::test

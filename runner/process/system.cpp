#include "runner/process/system.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <tilebook/error.hpp>

namespace tilebook {
namespace {

std::atomic<int> stop_signal{0};

}  // namespace

Descriptor::Descriptor(int number) : number_(number < 0 ? -1 : fcntl(number, F_DUPFD_CLOEXEC, 8)) {
  const int cause = errno;
  if (number >= 0) close(number);
  if (number_ < 0) throw Error(fmt::format("cannot open a file descriptor: {}", std::strerror(cause)));
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::pair<Descriptor, Descriptor> make_pipe() {
  std::array<int, 2> ends{-1, -1};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw Error(fmt::format("cannot make a pipe: {}", std::strerror(errno)));
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

pid_t spawn(const std::vector<std::string>& command, const std::vector<int>& inherited, bool own_group) {
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (const std::string& word : command) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);

  // Google Benchmark takes its flags from these, and would shuffle a worker's samples or write over a file.
  std::vector<char*> variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("BENCHMARK_")) variables.push_back(*variable);
  }
  variables.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0);
  for (std::size_t i = 0; i < inherited.size(); ++i)
    posix_spawn_file_actions_adddup2(&actions, inherited[i], static_cast<int>(i) + 1);
  if (own_group) posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  pid_t pid = 0;
  const int code = posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), variables.data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (code != 0) throw Error(fmt::format("cannot start {}: {}", command[0], std::strerror(code)));
  return pid;
}

std::string describe_exit(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  const char* name = sigabbrev_np(WTERMSIG(status));
  return fmt::format("was killed by SIG{} ({})", name != nullptr ? name : "NAL", strsignal(WTERMSIG(status)));
}

CommandResult run_command(const std::vector<std::string>& command) {
  constexpr std::size_t kKept = 1 << 16;
  auto [reader, writer] = make_pipe();
  const pid_t pid = spawn(command, {writer.get(), writer.get()}, false);
  writer = {};
  CommandResult result;
  std::array<char, 4096> piece{};
  for (ssize_t count = 1; count > 0 || (count < 0 && errno == EINTR);) {
    count = read(reader.get(), piece.data(), piece.size());
    if (count > 0 && result.output.size() < kKept) result.output.append(piece.data(), count);
  }
  while (waitpid(pid, &result.status, 0) < 0 && errno == EINTR) {
  }
  return result;
}

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { stop_signal = signal; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // the work matters more than whoever stopped reading its progress
}

int interrupt_signal() { return stop_signal; }

}  // namespace tilebook

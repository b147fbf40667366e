#include "runner/process/python.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <nlohmann/json.hpp>

#include "runner/process/wire.hpp"

namespace tilebook {
namespace {

using nlohmann::json;

std::string interpreter() {
  const char* named = std::getenv("TILEBOOK_PYTHON");
  return named != nullptr && *named != 0 ? named : "python3";
}

}  // namespace

void PythonService::start() {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  std::vector<std::string> command = {interpreter(), "-B"};
  command.insert(command.end(), arguments_.begin(), arguments_.end());
  try {
    pid_ = spawn(command, {STDERR_FILENO, STDERR_FILENO, theirs.get()}, false);
  } catch (const Error& error) {
    throw Error(
        fmt::format("{} needs Python: {}; TILEBOOK_PYTHON names the interpreter", subject_, error.what()));
  }
}

int PythonService::stop() {
  int status = 0;
  if (pid_ == 0) return status;
  kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), &status, 0);
  return status;
}

// The socket closes a moment before the process has ended, and its own status says more than a kill's.
void PythonService::fail() {
  siginfo_t ended{};
  for (int tries = 0;
       tries < 200 && waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && ended.si_pid == 0;
       ++tries)
    usleep(10'000);
  throw Error(fmt::format("{} ended its process: {} {}", subject_, interpreter(), describe_exit(stop())));
}

void PythonService::send(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) fail();
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

std::string PythonService::receive(std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t had = 0; had < size;) {
    const ssize_t count = recv(socket_.get(), &bytes[had], size - had, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) fail();
    had += std::max<ssize_t>(count, 0);
  }
  return bytes;
}

json PythonService::ask(const std::string& subject, const json& request,
                        const std::vector<std::string_view>& bytes) {
  subject_ = subject;
  if (pid_ == 0) start();
  send(to_wire(request.dump(-1, ' ', false, json::error_handler_t::replace)));
  for (const std::string_view piece : bytes) send(piece);
  return json::parse(receive(from_wire<std::uint64_t>(receive(sizeof(std::uint64_t)))));
}

}  // namespace tilebook

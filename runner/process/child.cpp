#include "runner/process/child.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <thread>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

constexpr int kSocket = 3;
constexpr int kVitals = 4;
constexpr int kWatchMs = 20;
constexpr std::size_t kKeptOutput = 1000;
constexpr int kOutsideSignals[] = {SIGKILL, SIGTERM, SIGHUP, SIGINT, SIGXCPU};

struct Header {
  std::uint64_t size = 0;
  std::uint64_t is_error = 0;
};

std::int64_t steady_ns() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool is_stopped(pid_t pid) {
  siginfo_t info{};
  return waitid(P_PID, pid, &info, WSTOPPED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
}

Vitals* map_vitals(int file) {
  void* page = mmap(nullptr, sizeof(Vitals), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (page == MAP_FAILED)
    throw Error(fmt::format("cannot share memory with a worker: {}", std::strerror(errno)));
  return static_cast<Vitals*>(page);
}

// A failure shows when the answer does not come.
void send_message(int socket, std::string_view body, bool is_error) {
  const Header header{body.size(), is_error ? 1U : 0U};
  const std::string message = std::string(reinterpret_cast<const char*>(&header), sizeof header).append(body);
  for (std::size_t sent = 0; sent < message.size();) {
    const ssize_t count = send(socket, &message[sent], message.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    sent += std::max<ssize_t>(count, 0);
  }
}

[[noreturn]] void end_group() {
  if (getpgrp() == getpid()) kill(0, SIGKILL);
  _exit(0);
}

void receive_or_end(void* target, std::size_t size) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = recv(kSocket, static_cast<char*>(target) + done, size - done, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) end_group();
    done += std::max<ssize_t>(count, 0);
  }
}

}  // namespace

void Vitals::allow(double seconds) {
  deadline_ns = steady_ns() + static_cast<std::int64_t>(std::min(seconds, 1e9) * 1e9);
}

std::int64_t resident_bytes(pid_t pid) {
  std::int64_t mapped = 0;
  std::int64_t resident = 0;
  std::ifstream(fmt::format("/proc/{}/statm", pid)) >> mapped >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

Child::Child(const std::string& role, const std::atomic<bool>* cancel, Listener listener)
    : cancel_(cancel), listener_(std::move(listener)) {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  auto [reader, writer] = make_pipe();
  output_ = std::move(reader);
  fcntl(output_.get(), F_SETFL, O_NONBLOCK);
  const Descriptor page(memfd_create("vitals", MFD_CLOEXEC));
  if (ftruncate(page.get(), sizeof(Vitals)) != 0)
    throw Error(fmt::format("cannot share memory with a worker: {}", std::strerror(errno)));
  vitals_ = map_vitals(page.get());
  // A group of its own keeps Ctrl-C for the parent, and lets one signal end it with its compilers.
  // The link, unlike a path, still leads to this program after a rebuild has replaced it.
  pid_ = spawn({"/proc/self/exe", std::string(kChildFlag), role},
               {writer.get(), writer.get(), theirs.get(), page.get()}, true);
}

Child::~Child() {
  stop();
  munmap(vitals_, sizeof(Vitals));
}

int Child::stop() {
  int status = 0;
  if (pid_ == 0) return status;
  kill(-pid_, SIGKILL);
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  return status;
}

void Child::drain_output() {
  std::array<char, 1 << 16> piece;
  const ssize_t count = read(output_.get(), piece.data(), piece.size());
  if (count == 0) output_ = {};
  if (count > 0 && listener_) listener_({piece.data(), static_cast<std::size_t>(count)});
  printed_.append(piece.data(), std::max<ssize_t>(count, 0));
  if (printed_.size() > kKeptOutput) printed_.erase(0, printed_.size() - kKeptOutput);
}

void Child::fail(const std::string& cause, bool timed_out) {
  const int status = stop();
  const bool killed =
      cause.empty() && WIFSIGNALED(status) && std::ranges::count(kOutsideSignals, WTERMSIG(status)) != 0;
  drain_output();
  const std::string_view last = trim(printed_);
  throw ChildDied(fmt::format("{}{}{}", cause.empty() ? describe_exit(status) : cause,
                              last.empty() ? "" : "; it printed: ", last),
                  timed_out, killed, vitals_->item);
}

void Child::watch() {
  if (interrupt_signal() != 0 || (cancel_ != nullptr && *cancel_)) throw Interrupted{};
  // Time does not count while the child is suspended, or while this process is, which it sees as a long gap.
  const std::int64_t now = steady_ns();
  const std::int64_t gap = now - std::exchange(watched_ns_, now);
  if (std::int64_t deadline = vitals_->deadline_ns; deadline != 0) {
    if (gap > 10LL * kWatchMs * 1'000'000 || is_stopped(pid_)) {
      vitals_->deadline_ns.compare_exchange_strong(deadline, deadline + gap);
    } else if (now > deadline) {
      fail("did not finish in time", true);
    }
  }
  if (const std::int64_t limit = vitals_->memory_limit; limit != 0 && resident_bytes(pid_) > limit) {
    fail(fmt::format("took more than {} MiB of memory", limit >> 20), false);
  }
}

std::string Child::receive(std::size_t size) {
  std::string bytes;
  while (bytes.size() < size) {
    std::array<pollfd, 2> waits{{{socket_.get(), POLLIN, 0}, {output_.get(), POLLIN, 0}}};
    poll(waits.data(), waits.size(), kWatchMs);
    if (waits[1].revents != 0) drain_output();
    if (waits[0].revents == 0) {
      watch();
      continue;
    }
    const std::size_t had = bytes.size();
    bytes.resize(std::min<std::size_t>(size, had + (1 << 18)));
    const ssize_t count = recv(socket_.get(), &bytes[had], bytes.size() - had, 0);
    if (count <= 0) fail("", false);
    bytes.resize(had + count);
  }
  return bytes;
}

std::string Child::ask(std::string_view request) {
  drain_output();
  printed_.clear();
  watched_ns_ = steady_ns();
  send_message(socket_.get(), request, false);
  Header header;
  std::memcpy(&header, receive(sizeof header).data(), sizeof header);
  std::string answer = receive(header.size);
  drain_output();  // the pipe holds no more than one read takes
  if (header.is_error != 0) throw Error(answer);
  return answer;
}

void serve_parent(const std::function<std::string(std::string_view, Vitals&)>& answer) {
  prctl(PR_SET_NAME, "tuner-worker");
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  fcntl(kSocket, F_SETFD, FD_CLOEXEC);
  Vitals& vitals = *map_vitals(kVitals);
  close(kVitals);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // so that a crash does not lose what a kernel has printed
  // The socket closes however the parent ends, also by SIGKILL, and this thread sees it even while a kernel
  // hangs.
  std::thread([] {
    pollfd wait{kSocket, POLLRDHUP, 0};
    while (poll(&wait, 1, -1) <= 0) {
    }
    end_group();
  }).detach();

  for (;;) {
    Header header;
    receive_or_end(&header, sizeof header);
    std::string message(header.size, '\0');
    receive_or_end(message.data(), message.size());
    bool failed = false;
    try {
      message = answer(message, vitals);
    } catch (const Error& error) {
      message = error.what();
      failed = true;
    }
    std::fflush(stdout);
    vitals.deadline_ns = 0;
    vitals.memory_limit = 0;
    send_message(kSocket, message, failed);
  }
}

}  // namespace tilebook

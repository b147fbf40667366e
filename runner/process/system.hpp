// Descriptors, processes and interruption.
#pragma once

#include <sys/types.h>

#include <string>
#include <utility>
#include <vector>

namespace tilebook {

/// Owns a file descriptor. It is moved above the few numbers that children inherit, so that those are always
/// free.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number);  // throws if that is the -1 of a failed call
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_ = -1;
};

/// The reading end, then the writing end.
std::pair<Descriptor, Descriptor> make_pipe();

/// Starts a program, found on PATH, without a shell. Its descriptors from 1 up are `inherited`; its input is
/// empty. It gets no BENCHMARK_* variable.
pid_t spawn(const std::vector<std::string>& command, const std::vector<int>& inherited, bool own_group);

/// What `waitpid` reported, in words: "was killed by SIGSEGV (Segmentation fault)".
std::string describe_exit(int status);

struct CommandResult {
  int status = 0;      // from waitpid: 0 for success
  std::string output;  // the start of its standard output and error
};

CommandResult run_command(const std::vector<std::string>& command);

/// Thrown by anything that waits, after SIGINT or SIGTERM.
struct Interrupted {};

/// From now on the first such signal only asks for a stop, and the second ends the process.
void catch_interrupts();

/// The signal that asked for a stop, or 0.
int interrupt_signal();

}  // namespace tilebook

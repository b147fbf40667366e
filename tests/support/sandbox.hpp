#pragma once

#include <gmock/gmock.h>
#include <sys/types.h>

#include <filesystem>
#include <string>
#include <vector>

#include "runner/compile/cache.hpp"

namespace tilebook::test {

using Words = std::vector<std::string>;

struct Ran {
  int status = 0;  // the exit status, or 128 plus the signal
  std::string out;
  std::string err;
};

std::ostream& operator<<(std::ostream& stream, const Ran& ran);

/// `EXPECT_THAT(tuner({...}), Exits(0))` prints all that the program said if it fails.
MATCHER_P(Exits, status, "") { return arg.status == status; }

/// Exit 2, nothing on standard output, and one line on standard error that has this text.
MATCHER_P(Refuses, text, "") {
  return arg.status == 2 && arg.out.empty() && arg.err.find('\n') + 1 == arg.err.size() &&
         arg.err.find(text) != std::string::npos;
}

/// A test that runs in an empty folder of its own.
class Sandbox : public testing::Test {
 public:
  /// Runs any program. `start` and `finish` are its two halves.
  static Ran run(const Words& command);
  static pid_t start(const Words& command);
  static Ran finish(pid_t pid);

 protected:
  Sandbox();
  ~Sandbox() override;

  /// Makes the folders above it too.
  static void write(const std::filesystem::path& file, std::string_view text);

  /// Replaces text in a file, where it must occur.
  static void edit(const std::filesystem::path& file, const std::string& from, const std::string& to);

  static std::string tuner_path();
  static Ran tuner(const Words& arguments);

  /// The rows of a query on a book, each with its columns joined by `|`.
  static Words rows(const std::string& query, const std::string& book = "tilebook.db");

  static bool has_gpu();

  /// Whether CUDA kernels can be compiled here, which needs no GPU.
  static bool has_nvrtc();

 private:
  ScratchFolder folder_;
  std::filesystem::path home_ = std::filesystem::current_path();
};

Words operator+(Words first, const Words& second);

}  // namespace tilebook::test

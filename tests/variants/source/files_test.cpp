#include "variants/source/files.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <tilebook/error.hpp>

#include "support/sandbox.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

class Files : public Sandbox {};

TEST_F(Files, TextReadsTheSameHoweverItWasSaved) {
  for (const std::string_view saved : {"a\n\U0001F600"sv,
                                       "\xEF\xBB\xBF"
                                       "a\r\n\U0001F600"sv,
                                       "\xFF\xFE"
                                       "a\0\r\0\n\0\x3D\xD8\x00\xDE"sv,
                                       "\xFE\xFF\0a\0\r\xD8\x3D\xDE\x00"sv}) {
    write_file("a.txt", saved);
    EXPECT_EQ(read_text("a.txt", 99), "a\n\U0001F600");
  }
  write_file("a.txt",
             "\xFF\xFE"
             "1\0"
             "2"sv);
  EXPECT_THROW(read_text("a.txt", 99), Error);
}

TEST_F(Files, KeepTheirModeAndTheirLinks) {
  write("out/real", "old");
  fs::create_symlink("real", "out/near");
  fs::create_symlink("out/near", "far");
  for (const auto mode : {fs::perms(0600), fs::perms(0775)}) {
    for (const char* path : {"out/real", "far"}) {
      fs::permissions("out/real", mode);
      write_file(path, path);
      EXPECT_EQ(read_file("out/real"), path);
      EXPECT_EQ(fs::status("out/real").permissions(), mode);
    }
  }
  fs::remove("out/real");
  write_file("far", "new");
  EXPECT_EQ(read_file("out/real"), "new");
  EXPECT_TRUE(fs::is_symlink("far") && fs::is_symlink("out/near"));
  fs::create_symlink("loop", "loop");
  EXPECT_THROW(write_file("loop", ""), Error);
}

TEST_F(Files, AFailedWriteThroughALinkLeavesTheOldFile) {
  write("out/real", "old");
  fs::create_symlink("out/real", "link");
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full = {16, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &full);
  EXPECT_THROW(write_file("link", std::string(99, 'x')), Error);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(read_file("link"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator("out"), {}), 1);
}

TEST_F(Files, PipesAndOpenFilesAreWrittenThrough) {
  ASSERT_EQ(mkfifo("pipe", 0600), 0);
  write("redirected", "");
  for (const std::string name : {"pipe", "redirected"}) {
    const int file = open(name.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    write_file(name == "pipe" ? name : "/dev/fd/" + std::to_string(file), "text");
    std::string text(4, '\0');
    EXPECT_EQ(read(file, text.data(), text.size()), 4);
    EXPECT_EQ(text, "text");
    close(file);
  }
}

}  // namespace
}  // namespace tilebook::test

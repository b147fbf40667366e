// The installation, used from other programs.
#include "support/books.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

using Package = Sandbox;

TEST_F(Package, AMovedInstallationSweepsAndBuildsTheExamples) {
  ASSERT_THAT(run({"cmake", "--install", TILEBOOK_BUILD_DIR, "--prefix", fs::absolute("first")}), Exits(0));
  fs::rename("first", "moved");
  const std::string prefix = fs::absolute("moved");
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(prefix + "/share"))
    EXPECT_FALSE(entry.is_symlink()) << entry;
  ASSERT_THAT(run({prefix + "/bin/tuner", "sweep", "--op", "mxfp4_gemm", "--shape", "4x64x256", "--device",
                   "cpu", "--budget", "1"}),
              Exits(0));

  const std::string examples = prefix + "/share/doc/tilebook/examples/";
  ASSERT_THAT(run({"cmake", "-S", examples + "launch", "-B", "launch", "-G", "Ninja",
                   "-DCMAKE_PREFIX_PATH=" + prefix}),
              Exits(0));
  ASSERT_THAT(run({"cmake", "--build", "launch"}), Exits(0));
  EXPECT_THAT(run({"launch/launch_example", "tilebook.db", "64", "256"}).out,
              HasSubstr("M=23: the last element is 256\n"));

  for (const Words& build : {Words{"tilebook-lookup", "c++", "-std=c++20", examples + "lookup/main.cpp"},
                             Words{"tilebook", "cc", examples + "c/main.c"}}) {
    const Ran flags = run({"env", "PKG_CONFIG_PATH=" + prefix + "/lib/pkgconfig", "pkg-config", "--cflags",
                           "--libs", build[0]});
    const std::vector<std::string_view> words = split(trim(flags.out), ' ');
    ASSERT_THAT(run(Words(build.begin() + 1, build.end()) + Words(words.begin(), words.end())), Exits(0));
    const Ran found = run({"env", "CUDA_VISIBLE_DEVICES=", "LD_LIBRARY_PATH=" + prefix + "/lib", "./a.out",
                           "tilebook.db", "mxfp4_gemm", "5", "64", "256"});
    EXPECT_THAT(found.out, HasSubstr("us (estimated)")) << found;
  }
}

// Only configured: the parts that it would build are those that the other tests link.
TEST_F(Package, FetchContentNeedsOnlySqlite) {
  write("app/CMakeLists.txt", fmt::format(R"(cmake_minimum_required(VERSION 3.22)
    project(app LANGUAGES CXX)
    include(FetchContent)
    FetchContent_Declare(tilebook SOURCE_DIR "{0}")
    FetchContent_MakeAvailable(tilebook)
    add_executable(app "{0}/examples/lookup/main.cpp")
    target_link_libraries(app PRIVATE tilebook::lookup))",
                                          TILEBOOK_SOURCE_DIR));
  ASSERT_THAT(run({"cmake", "-S", "app", "-B", "out", "-G", "Ninja"}), Exits(0));
  const std::string cache = read_file("out/CMakeCache.txt");
  for (const char* other : {"Boost", "CUDA", "fmt_DIR", "XXHASH", "GTest"})
    EXPECT_THAT(cache, testing::Not(HasSubstr(other)));
  EXPECT_THAT(
      run({"ninja", "-C", "out", "CMakeFiles/app.dir" TILEBOOK_SOURCE_DIR "/examples/lookup/main.cpp.o"}),
      Exits(0));
}

}  // namespace
}  // namespace tilebook::test

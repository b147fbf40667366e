// examples/leaderboard: each submission compiles for its chip, and is right on the instruction model.
#include "support/books.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

const std::string kExample = TILEBOOK_SOURCE_DIR "/examples/leaderboard";

class Submission : public Sandbox {
 protected:
  static Ran make(const Words& arguments, const std::string& folder = kExample) {
    return run(Words{"env", "TILEBOOK_TUNER=" + tuner_path(), folder + "/make_submission.py"} + arguments);
  }

  // A preset with one setting changed.
  static std::string changed(const std::string& preset, const std::string& from, const std::string& to) {
    const Registry registry({builtin_kernels()});
    std::string name = registry.variant(preset).name();
    return name.replace(name.find(from), from.size(), to);
  }
};

class CalledSubmission : public Submission {
 protected:
  void SetUp() override {
    if (!fs::exists(TILEBOOK_BUILD_DIR "/lib/libmodel_runtime.so"))
      GTEST_SKIP() << "built without CUDA's headers";
    for (const char* python : {TILEBOOK_SOURCE_DIR "/.tools/torch/bin/python3", "python3"}) {
      python_ = python;
      if (run({"env", python, "-c", "import importlib.util as u; assert u.find_spec('torch')"}).status == 0)
        return;
    }
    GTEST_SKIP() << "there is no PyTorch; `scripts/setup test` fetches it with conda";
  }

  // Makes NAME.py from a book of these winners, and gives its case for call_submission.py.
  static std::string submit(const std::string& name, const std::string& op, const std::string& arch,
                            const std::vector<std::pair<Shape, std::string>>& winners, bool packs = false) {
    add_winners(winners, arch, kGpu, name + ".db");
    Words shapes;
    for (const auto& [shape, variant] : winners) shapes.push_back(format_shape(shape));
    const Ran ran = make(Words{op, "--db", name + ".db", "--out", name + ".py", "--shape"} + shapes);
    EXPECT_THAT(ran, Exits(0));
    EXPECT_EQ(ran.err.find("each call packs them") != std::string::npos, packs) << ran;
    EXPECT_THAT(ran.err, testing::Not(HasSubstr("the leaderboards")));
    EXPECT_THAT(read_file(name + ".py"), testing::Not(testing::ContainsRegex("[Ss]tream|STREAM")));
    return op + ":" + name + ".py:" + join(shapes, ",");
  }

  Ran call(const Words& arguments) const {
    const std::string script = TILEBOOK_SOURCE_DIR "/tests/examples/leaderboard/call_submission.py";
    return run(Words{"env", python_, "-B", script, TILEBOOK_BUILD_DIR} + arguments);
  }

 private:
  std::string python_;
};

// The winners have two sets of options, a first step, a reduce step and a clear step among them.
TEST_F(CalledSubmission, ForAnMi355x) {
  const std::string shuffled =
      submit("shuffled", "mxfp4_gemm", "gfx950",
             {{{4, 144, 512}, "gfx950_registers:entry1_4x2880x512"},
              {{17, 80, 1856}, "gfx950_staged:entry2_256x3072x1536"},
              {{5, 48, 2048}, "gfx950_registers:entry1_16x2112x7168"},
              {{16, 48, 1024}, changed("gfx950_registers:entry1_16x2112x7168", "by_split", "atomic")}});
  const std::string row_major = submit("row_major", "mxfp4_gemm", "gfx950",
                                       {{{4, 48, 512}, "gfx950_staged_rowmajor:entry3_4x2880x512"}});
  const Ran ran = call({"gfx950", find_clang(), shuffled, row_major});
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.out, AllOf(HasSubstr("shuffled.py: right, from 2 build(s) in the layout aiter\n"),
                             HasSubstr("row_major.py: right, from 1 build(s) in the layout aiter_scales\n")));
  EXPECT_THAT(read_file("shuffled.py"), testing::StartsWith("#!POPCORN leaderboard amd-mxfp4-mm\n"));
}

TEST_F(CalledSubmission, ForAB200) {
  const Words folders = cuda_program_folders();
  if (folders.empty() || !fs::exists(folders[0] + "/nvcc")) GTEST_SKIP() << "there is no nvcc";
  const std::string blocked = submit("blocked", "nvfp4_dual_gemm", "sm_100a",
                                     {{{256, 128, 512}, "sm100_dual:entry_256x4096x7168"},
                                      {{130, 256, 256}, "sm100_dual:entry_512x4096x7168"}});
  const Ran ran = call({"sm_100a", folders[0] + "/nvcc", blocked});
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.out, HasSubstr("blocked.py: right, from 1 build(s) in the layout blocked\n"));
}

TEST_F(CalledSubmission, InALayoutThatTheTaskLacks) {
  const std::string axes = ":TILE_M=4,COLUMNS=1,LANES_K=4";
  EXPECT_THAT(
      call(
          {"gfx942", find_clang(),
           submit("mxfp4", "mxfp4_gemm", "gfx942", {{{3, 48, 320}, "hip_mxfp4_portable" + axes}}, true),
           submit("dual", "nvfp4_dual_gemm", "gfx942", {{{3, 128, 256}, "hip_dual_portable" + axes}}, true)}),
      Exits(0));
}

// The winner's K is compiled in, so it serves only those of the task's tests that have the same.
TEST_F(Submission, NamesTheSweepThatABookLacks) {
  EXPECT_THAT(make({"mxfp4_gemm"}), Refuses("cannot read the book tilebook.db"));
  add_winners({{{16, 2112, 7168}, "gfx950_registers:entry1_16x2112x7168"}}, "gfx950", kGpu);
  EXPECT_THAT(make({"nvfp4_dual_gemm"}), Refuses("has no winner of nvfp4_dual_gemm"));
  EXPECT_THAT(make({"mxfp4_gemm", "--device", "abacus"}),
              Refuses("for " + kGpu + "; name one with --device"));
  EXPECT_THAT(
      make({"mxfp4_gemm"}),
      Refuses(
          "--layout aiter --cache cold --budget 16 --shape 4x2880x512 32x4096x512 32x2880x512 64x7168x2048 "
          "256x3072x1536 16x3072x1536 64x3072x1536 256x2880x512`"));
  EXPECT_FALSE(fs::exists("submission.py"));
}

TEST_F(Submission, SweepsWhatTheBookLacksIfItsDeviceIsHere) {
  fs::copy(kExample, "copy");
  edit("copy/make_submission.py", "BUDGET = 16", "BUDGET = 1");
  ASSERT_THAT(tuner({"sweep", "--device", "cpu", "--op", "mxfp4_gemm", "--shape", "1x32x64", "--budget", "1",
                     "--cache", "warm"}),
              Exits(0));
  const Ran ran = make({"mxfp4_gemm", "--shape", "1x32x64", "2x32x64"}, "copy");
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.err, HasSubstr("2 tuned shapes"));
  EXPECT_THAT(read_file("submission.py"), HasSubstr("def custom_kernel(data"));
}

TEST_F(Submission, TheTasksRankTheOpsOwnSuites) {
  const Registry registry({builtin_kernels()});
  for (const char* op : {"mxfp4_gemm", "nvfp4_dual_gemm"}) {
    Words shapes;
    for (const Shape& shape : registry.op(op).suites.at("leaderboard")) shapes.push_back(format_shape(shape));
    EXPECT_THAT(read_file(kExample + "/tasks.json"),
                HasSubstr("\"shapes\": [\"" + join(shapes, "\", \"") + "\"]"));
  }
}

}  // namespace
}  // namespace tilebook::test

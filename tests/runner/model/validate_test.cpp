// scripts/validate, with the CPU standing in for a GPU.
#include "support/sandbox.hpp"
#include "variants/core/text.hpp"
#include "variants/source/files.hpp"
#include "variants/space/registry.hpp"

namespace tilebook::test {
namespace {

using testing::HasSubstr;

class Validate : public Sandbox {
 protected:
  static Ran validate(const Words& options) {
    return run(Words{"env", "TILEBOOK_TUNER=" + tuner_path(), TILEBOOK_SOURCE_DIR "/scripts/validate"} +
               options);
  }
};

TEST_F(Validate, ChecksTimesAndWritesAReportAndASubmission) {
  const Ran ran = validate({"--device", "cpu", "--op", "mxfp4_gemm", "--shape", "4x2880x512", "--sample", "1",
                            "--time-limit", "1"});
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.out, testing::ContainsRegex("4x2880x512 +8.198 +- +[0-9]+\\.[0-9]+ +[a-z0-9_]+:"));
  EXPECT_THAT(ran.out, HasSubstr("\n0 failures\n"));
  ASSERT_THAT(run({"python3", "-m", "zipfile", "-e", "tilebook-validation.zip", "sent"}), Exits(0));
  EXPECT_EQ(read_file("sent/report.txt"), ran.out);
  EXPECT_THAT(read_file("sent/results.json"), HasSubstr("\"mean_us\""));
  EXPECT_THAT(read_file("tilebook-validation-mxfp4_gemm.py"), HasSubstr("def custom_kernel(data"));
  EXPECT_EQ(read_file("sent/tilebook-validation-mxfp4_gemm.py"),
            read_file("tilebook-validation-mxfp4_gemm.py"));
  EXPECT_EQ(rows("SELECT DISTINCT cache FROM winners", "sent/tilebook.db"), Words{"flush"});
}

TEST_F(Validate, KnowsEveryPreset) {
  const std::string boards = read_file(TILEBOOK_SOURCE_DIR "/examples/leaderboard/tasks.json");
  const Registry registry({builtin_kernels()});
  std::ptrdiff_t presets = 0;
  for (const auto& [name, op] : registry.ops()) {
    for (const Family* family : registry.families(op)) {
      if (family->is_triton()) continue;  // a submission cannot hold it
      for (const auto& [preset, point] : family->presets) {
        EXPECT_THAT(boards, HasSubstr('"' + family->name + ":" + preset + '"'));
        ++presets;
      }
    }
  }
  EXPECT_EQ(std::ranges::count_if(split(boards, ':'),
                                  [](std::string_view rest) { return rest.starts_with("entry"); }),
            presets);
}

TEST_F(Validate, ARefusedShapeIsAFailureInTheReport) {
  const Ran ran = validate({"--device", "cpu", "--op", "mxfp4_gemm", "--shape", "4x7x7"});
  EXPECT_THAT(ran, Exits(1));
  EXPECT_THAT(ran.out, HasSubstr("ended with status 2"));
}

TEST_F(Validate, KeepsAnEarlierFileAndNamesTheDevices) {
  write("tilebook-validation.zip", "earlier");
  EXPECT_THAT(validate({"--device", "cpu"}), Exits(2));
  EXPECT_EQ(read_file("tilebook-validation.zip"), "earlier");
  write("other-nvfp4_dual_gemm.py", "earlier");
  EXPECT_THAT(validate({"--device", "cpu", "--out", "other.zip"}).err,
              HasSubstr("other-nvfp4_dual_gemm.py exists"));
  EXPECT_THAT(validate({"--device", "abacus"}).err, HasSubstr("there is no device 'abacus'; --device takes"));
}

}  // namespace
}  // namespace tilebook::test

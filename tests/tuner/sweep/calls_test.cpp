// Traits, scalars, strides and optional tensors, through the commands and over a book's life.
#include <cstring>

#include "support/scale.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class Calls : public Scale {
 protected:
  static Ran best(const Words& more) {
    return command("best", Words{"--device", "cpu", "--cache", "warm"} + more);
  }
};

TEST_F(Calls, AnIgnoredStrideOrTraitAndABuiltInScalarAreCaught) {
  edit("k/fast/family.toml", "[0]", "[0, 1, 2, 3, 4, 5, 6]");
  ASSERT_THAT(sweep({"--trait", "T=bf16", "fused=True"}), Exits(0));
  EXPECT_THAT(rows("SELECT params, traits FROM results WHERE latest AND status = 'ok'"),
              ElementsAre("FAULT=0|T=bf16,fused=true"));
  EXPECT_THAT(rows("SELECT message FROM results WHERE status = 'wrong' ORDER BY params"),
              ElementsAre(HasSubstr("x.stride(0) = 40"), HasSubstr("between the rows of y"),
                          HasSubstr("alpha = 0.9375"), HasSubstr("eps = 0.359375"), HasSubstr("(launch 1,"),
                          HasSubstr("between the rows of y")));
}

TEST_F(Calls, EachValueOfATraitHasItsOwnWinnerAndAnEditReachesThemAll) {
  ASSERT_THAT(sweep(), Exits(0));
  ASSERT_THAT(sweep({"--trait", "fused=true"}), Exits(0));
  EXPECT_THAT(best({"--shape", "4x32"}).out, HasSubstr("traits  T=f32,fused=false"));
  EXPECT_THAT(best({"--shape", "9x32", "--trait", "fused=1"}).out,
              AllOf(HasSubstr("fused=true"), HasSubstr("not exact")));
  EXPECT_THAT(best({"--shape", "4x32", "--trait", "T=f16"}), Exits(1));
  EXPECT_THAT(best({"--shape", "4x32", "--trait", "T=f64"}),
              Refuses("T of scale is one of f32, bf16, f16, not 'f64'"));
  EXPECT_THAT(sweep({"--trait", "causal=true"}), Refuses("there is no trait 'causal'"));
  EXPECT_THAT(sweep({"--recheck"}), Exits(0));

  edit("k/fast/kernel.cpp", "fault != 5", "fault == 5");
  EXPECT_THAT(sweep(), Exits(1));
  EXPECT_THAT(rows("SELECT traits FROM winners"), ElementsAre("T=f32,fused=false"));
  EXPECT_THAT(best({"--shape", "9x32"}), Exits(0));
}

TEST_F(Calls, ATraitOfDtypesThatTypesLeavesOutIsAName) {
  edit("k/op.toml", "dims =", "types = [\"fused\"]\ndims =");
  EXPECT_THAT(sweep(), Refuses("'fused' is no trait of dtypes"));
  edit("k/op.toml", "[\"fused\"]", "[]");
  write("k/fast/kernel.cpp", R"(static_assert(T == "f16" && TB_T_f16);
TB_KERNEL(scale, const void*, int, const void*, void*, int, float, double, int, int, int) {}
)");
  EXPECT_THAT(
      command("compile", {"--arch", "cpu", "--shape", "4x32", "--trait", "T=f16", "--family", "fast"}),
      Exits(0));
}

TEST_F(Calls, TheBookFollowsTheOpsTraitsAsTheyChange) {
  ASSERT_THAT(sweep(), Exits(0));
  ASSERT_THAT(sweep({"--trait", "fused=true"}), Exits(0));
  edit("k/op.toml", "[false, true]", "[true, false]");
  ASSERT_THAT(sweep(), Exits(0));
  ASSERT_THAT(tuner({"merge", "merged.db", "tilebook.db"}), Exits(0));
  EXPECT_THAT(best({"--shape", "4x32", "--db", "merged.db"}).out, HasSubstr("fused=true"));
  EXPECT_THAT(best({"--shape", "4x32", "--db", "merged.db", "--trait", "fused=false"}), Exits(0));

  edit("k/op.toml", "[true, false]", "[true]");
  EXPECT_THAT(sweep().err, HasSubstr("no longer has the traits T=f32,fused=false"));
  EXPECT_THAT(rows("SELECT traits FROM winners"), ElementsAre("T=f32,fused=true"));
}

TEST_F(Calls, AnOutputMayHaveItsOwnTolerance) {
  edit("k/fast/kernel.cpp", "float(eps)", "float(eps) + 1e-3F");
  const Words check = {"--device", "cpu", "--shape", "4x32"};
  EXPECT_THAT(command("check", check), Exits(1));
  edit("k/op.toml", "tolerance = [", R"(tolerance = [{ output = "y", atol = 2e-3 }, )");
  EXPECT_THAT(command("check", check), Exits(0));
}

TEST_F(Calls, RunTakesScalarsAndDenseFiles) {
  const std::vector<float> x = {1, 2, 3, 4, 5, 6};
  write("in/x.bin", {reinterpret_cast<const char*>(x.data()), 24});
  ASSERT_THAT(command("run", {"--device", "cpu", "--shape", "2x3", "--variant", "fast", "--in", "in", "--out",
                              "out", "--scalar", "alpha=-2", "eps=1"}),
              Exits(0));
  std::vector<float> y(6);
  std::memcpy(y.data(), read_file("out/y.bin").data(), 24);
  EXPECT_THAT(y, ElementsAre(-1, -3, -5, -7, -9, -11));
}

TEST_F(Calls, ExportsThatLaunchRefuseScalarsAndStridesByName) {
  ASSERT_THAT(sweep(), Exits(0));
  const Words words = {"export", "--device", "cpu", "--cache", "warm", "--out", "out.hpp", "--format"};
  for (const char* format : {"source", "torch"})
    EXPECT_THAT(tuner(words + Words{format}),
                Refuses("the scalar alpha, the scalar eps, the strides of x, the strides of y"));
  EXPECT_THAT(tuner(words + Words{"header"}), Exits(0));
}

TEST_F(Calls, TheSameKernelIsRightOnTheModelOfAGpu) {
  edit("k/fast/family.toml", R"("cpu")", R"("cuda")");
  edit("k/fast/family.toml", "[0]", "[0, 1]");
  const Ran ran = command("check", {"--device", "model:sm_90a", "--shape", "3x24", "--trait", "T=f16"});
  EXPECT_THAT(ran.out, AllOf(HasSubstr("ok  fast:FAULT=0"), HasSubstr("wrong  fast:FAULT=1"))) << ran;
}

TEST_F(Calls, MistakesInAManifestAreNamed) {
  const auto complaint = [](const char* file, const std::string& from, const std::string& to) {
    edit(file, from, to);
    const Ran ran = command("variants", {"--arch", "cpu", "--shape", "4x32"});
    edit(file, to, from);
    return ran;
  };
  EXPECT_THAT(complaint("k/op.toml", R"(when = "fused")", R"(when = "M > 1")"), Refuses("not on dimensions"));
  EXPECT_THAT(complaint("k/op.toml", R"("eps", dtype)",
                        R"("residual", dtype = "f32", value = 1 }, { name = "e", dtype)"),
              Refuses("already taken"));
  EXPECT_THAT(complaint("k/op.toml", R"("f32", value)", R"("bf16", value)"),
              Refuses("a scalar is an integer"));
  EXPECT_THAT(complaint("k/fast/family.toml", "x.stride(0)", "x.stride(1)"),
              Refuses("'x.stride(1)' is unknown"));
  EXPECT_THAT(complaint("k/fast/family.toml", R"(items = "M * K")", R"x(items = "y.stride(0)")x"),
              Refuses("is unknown here"));
}

}  // namespace
}  // namespace tilebook::test

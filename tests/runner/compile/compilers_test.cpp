// Toolkits that are too old, and compilers that fail through no fault of the source.
#include "runner/compile/builder.hpp"
#include "runner/compile/toolkit.hpp"
#include "support/toy.hpp"
#include "support/variable.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

using Toolkit = Toy;

TEST_F(Toolkit, ANewArchitectureNamesTheReleaseToInstall) {
  EXPECT_NO_THROW(require_toolkit_for("sm_90a", "NVRTC 12.0 (1 bytes)"));
  EXPECT_NO_THROW(require_toolkit_for("sm_103a", "NVRTC 12.10 (1 bytes)"));
  EXPECT_THAT([] { require_toolkit_for("sm_103a", "Cuda compilation tools, release 12.8, V12.8.93"); },
              ThrowsMessage<Error>(HasSubstr("sm_103a needs CUDA 12.9 or later, and the toolkit is 12.8")));
}

TEST_F(Toolkit, TheKeyIsAReleaseOfCuda) {
  family("f", "1", "", "toolkit = '12.4'");
  const Words list = command("variants", {"--shape", "8"});
  EXPECT_THAT(tuner(list), Refuses("is for CUDA families"));
  edit("k/f/family.toml", "\"cpu\"", "\"cuda\"");
  edit("k/f/family.toml", "'12.4'", "12.4");
  EXPECT_THAT(tuner(list), Refuses("in quotes"));
}

TEST_F(Toolkit, TheOldestCompilesEveryFamilyThatItKeeps) {
  const std::string oldest = TILEBOOK_SOURCE_DIR "/.tools/cuda-oldest";
  if (!has_nvrtc() || !fs::exists(oldest))
    GTEST_SKIP() << "`scripts/setup test` fetches NVRTC 12.0 with conda";
  const Variable home("CUDA_HOME", oldest);
  const Registry registry({builtin_kernels()});
  const Target hopper = target_for_arch("sm_90a");
  const Shape shape = {16, 2048, 7168};
  const Filter filter{.buildable = toolkit_filter()};
  Builder builder;
  testing::internal::CaptureStderr();
  for (const char* op : {"mxfp4_gemm", "mxfp4_gemm", "nvfp4_dual_gemm", "mxfp4_linear", "nvfp4_linear"}) {
    const Selection selection(registry, registry.op(op), hopper, filter);
    for (const auto& spaces : {selection.chosen(shape), selection.in_role(Role::reference, shape),
                               selection.in_role(Role::floor, shape)}) {
      EXPECT_FALSE(spaces.empty());
      builder.build_each(list_variants(spaces, 2 * spaces.size()), hopper, shape,
                         [&](const Variant& variant, const BuildPlan& plan, const Built& built) {
                           EXPECT_THAT(plan.compiler, HasSubstr("NVRTC 12.0"));
                           EXPECT_EQ(built.error, "") << variant.name();
                           const BuildPlan packer = builder.plan(variant.family->layout->packer, hopper);
                           EXPECT_EQ(builder.build({&packer})[0].error, "");
                         });
    }
  }
  const std::string said = testing::internal::GetCapturedStderr();
  const std::string line =
      "sm90_mxfp4_int8 is left out: it needs CUDA 12.4 or later, and the toolkit is 12.0\n";
  EXPECT_THAT(said, HasSubstr(line));
  EXPECT_EQ(said.find(line), said.rfind(line));

  // A variant that is named outright fails, until the toolkit is newer.
  const Selection unfiltered(registry, registry.op("mxfp4_gemm"), hopper, {{"sm90_mxfp4_wgmma"}});
  const BuildPlan plan = builder.plan(list_variants(unfiltered.chosen(shape), 1).at(0), hopper, shape);
  const Built built = builder.build({&plan})[0];
  EXPECT_THAT(built.error, HasSubstr("needs CUDA 12.1"));
  EXPECT_TRUE(built.transient);

  EXPECT_THAT(tuner({"compile", "--op", "nvfp4_dual_gemm", "--shape", "256x4096x7168", "--arch", "sm_100a",
                     "--sample", "1"}),
              Refuses("sm_100a needs CUDA 12.8 or later"));
}

class CompileFailure : public Toy {
 protected:
  static Built build(const std::string& code, const std::string& keys = "") {
    family("f", "1", code, keys);
    const Registry registry({"k"});
    Builder builder;
    const BuildPlan plan = builder.plan({&registry.family("f"), {0}}, target_for_arch("cpu"), Shape{8});
    return builder.build({&plan})[0];
  }

  // A compiler that runs `action` in place of compiling with -DODD.
  static Built build_with(const std::string& action) {
    write("cxx", "#!/bin/sh\ncase \"$*\" in *-DODD*) " + action + ";; esac\nexec c++ \"$@\"\n");
    fs::permissions("cxx", fs::perms::owner_all);
    const Variable compiler("TILEBOOK_CXX", "./cxx");
    return build("", "options = ['-DODD']");
  }
};

TEST_F(CompileFailure, IsTheSourcesOnlyIfTheMachineCannotBeAtFault) {
  for (const Built& built : {build("#include <not_installed.h>"), build("", "libraries = ['not_installed']"),
                             build_with("kill -KILL $$"), build_with("exit 1"),
                             build_with("echo 'cc1plus: out of memory allocating 8 bytes'; exit 1")}) {
    EXPECT_NE(built.error, "");
    EXPECT_TRUE(built.transient) << built.error;
  }
  const Built wrong = build("static_assert(false);");
  EXPECT_THAT(wrong.error, HasSubstr("static assertion"));
  EXPECT_FALSE(wrong.transient);
}

TEST_F(CompileFailure, AStalledCompilerIsNamedAndStopped) {
  const Variable limit("TILEBOOK_COMPILE_TIMEOUT", "1");
  testing::internal::CaptureStderr();
  const Built built = build_with("sleep 600");
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("f:V=1: the compiler has run for"));
  EXPECT_THAT(built.error, AllOf(HasSubstr("did not finish in 1 s"), Not(HasSubstr("SIG"))));
  EXPECT_TRUE(built.transient);
}

TEST_F(CompileFailure, TheLimitFollowsTheSlowestSibling) {
  EXPECT_EQ(compile_seconds_allowed(0), 900);
  EXPECT_EQ(compile_seconds_allowed(1), 60);
  EXPECT_EQ(compile_seconds_allowed(10), 200);
  EXPECT_EQ(compile_seconds_allowed(180), 900);
}

}  // namespace
}  // namespace tilebook::test

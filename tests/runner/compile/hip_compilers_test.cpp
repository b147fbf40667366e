// HIP source through each real compiler, with no GPU.
#include <cstdlib>

#include "runner/launch/rocm.hpp"
#include "support/sandbox.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class HipCompilers : public Sandbox {
 protected:
  static Ran compile(const fs::path& rocm, const std::string& arch, const Words& more) {
    return run(Words{"env", "ROCM_PATH=" + rocm.string(), tuner_path(), "compile", "--arch", arch} + more);
  }

  static void expect_builtin_families(const fs::path& rocm, const std::string& arch) {
    for (const auto& [op, stem] : {std::pair("mxfp4_gemm", "hip_mxfp4"),
                                   {"nvfp4_dual_gemm", "hip_dual"},
                                   {"mxfp4_linear", "hip_mxfp4_linear"},
                                   {"nvfp4_linear", "hip_nvfp4_linear"}}) {
      const std::string family = stem;
      const Ran ran = compile(rocm, arch,
                              {"--op", op, "--shape", "4x128x256", "--sample", "3", "--family",
                               family + "_portable", family + "_reference", family + "_floor"});
      EXPECT_THAT(ran, Exits(0));
      EXPECT_THAT(ran.out, testing::Not(testing::ContainsRegex("scratch_bytes=[1-9]")));
    }
  }

  // Gives the code object.
  static std::string expect_ordinary_source(const fs::path& rocm, const std::string& keys,
                                            const std::string& half) {
    EXPECT_THAT(tuner({"new", "mine"}), Exits(0));
    write("mine/hip/family.toml",
          "name = 'mine_hip'\nop = 'mine'\nbackend = 'hip'\nsource = 'kernel.hip'\n" + keys + R"(
      options = ["-O3"]
      axes = { T = ["float"] }
      step = [{ kernel = "sums::add<T, 3 - 2>", grid = ["M"], block = [64], args = ["x", "y", { type = "u64", value = "K" }] }])");
    write("mine/hip/kernel.hip", "#include <hip/hip_runtime.h>\n#include <cstdint>\n" + half + R"(
      namespace sums {
      template <class Value, int Step>
      __global__ void __launch_bounds__(64) add(const Value* __restrict__ x, Value* y, std::uint64_t k) {
        Value sum = 0;
        for (uint32_t i = threadIdx.x; i < k; i += 64 * Step) sum += fmaxf(x[blockIdx.x * k + i], -1e30F);
        for (int far = warpSize / 2; far > 0; far /= 2) sum += __shfl_xor(sum, far);
        asm volatile("s_nop 0");
        y[blockIdx.x] = sum;
      }
      })");
    const Words mine = {"--kernels", "mine", "--op", "mine", "--shape", "8x8", "--out", "out"};
    const Ran ran = compile(rocm, "gfx90a", mine);
    EXPECT_THAT(ran, Exits(0));
    EXPECT_THAT(ran.out, HasSubstr("vgprs="));
    edit("mine/hip/family.toml", R"("x", "y")", R"("x", "M")");
    EXPECT_THAT(compile(rocm, "gfx90a", mine).out, HasSubstr("do not match the parameters of sums::add"));
    return fs::exists("out") ? read_file(fs::directory_iterator("out")->path()) : "";
  }

  // A kernel that uses both 16-bit types, alone and in pairs.
  static constexpr const char* kNarrowFloats =
      "#include \"" TILEBOOK_SOURCE_DIR "/tests/runner/model/kernels/narrow_floats.hpp\"\n";
  static constexpr const char* kHalf = "#include <hip/hip_fp16.h>\nstatic_assert(sizeof(__half) == 2);\n";
};

TEST_F(HipCompilers, ClangNeedsNoRocm) {
  for (const char* arch : {"gfx90a", "gfx1201"}) expect_builtin_families("nowhere", arch);
  EXPECT_THAT(expect_ordinary_source("nowhere", "", kNarrowFloats),
              testing::Not(HasSubstr("__amdgcn_name_expr")));
}

TEST_F(HipCompilers, Hiprtc) {
  const fs::path rocm =
      fs::exists(rocm_folder() / "lib/libhiprtc.so") ? rocm_folder() : TILEBOOK_SOURCE_DIR "/.tools/rocm";
  if (!fs::exists(rocm / "lib/libhiprtc.so")) GTEST_SKIP() << "no hipRTC";
  expect_builtin_families(rocm, "gfx942");
  EXPECT_THAT(expect_ordinary_source(rocm, "", kNarrowFloats), HasSubstr("__amdgcn_name_expr"))
      << "hipRTC leaves that symbol";
  // Where it lacks this chip, clang takes over.
  EXPECT_THAT(compile(rocm, "gfx950",
                      {"--op", "mxfp4_gemm", "--shape", "4x2880x512", "--variant",
                       "gfx950_registers:entry1_4x2880x512"}),
              Exits(0));
}

TEST_F(HipCompilers, HipccTakesHostCode) {
  if (run({"env", "hipcc", "--version"}).status != 0) GTEST_SKIP() << "no hipcc";
  EXPECT_NE(
      expect_ordinary_source(fs::exists(rocm_folder()) ? rocm_folder() : "/usr", "compiler = 'hipcc'",
                             kHalf + std::string("#include <vector>\nstd::vector<hipStream_t> streams;\n")),
      "");
}

}  // namespace
}  // namespace tilebook::test

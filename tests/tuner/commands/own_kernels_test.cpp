// What a user with a kernel of their own does: the tutorial, the examples, input files and ordinary CUDA
// source.
#include <filesystem>

#include "runner/compile/compiler.hpp"
#include "support/sandbox.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

const Words kExamples = {"--kernels", TILEBOOK_SOURCE_DIR "/examples"};
const Words kMine = {"--kernels", "mine", "--op", "mine"};

bool has_nvcc() {
  return !cuda_program_folders().empty() && std::filesystem::exists(cuda_program_folders()[0] + "/nvcc");
}

class OwnKernels : public Sandbox {
 protected:
  static void follow_tutorial() {
    const Ran ran = run({TILEBOOK_SOURCE_DIR "/tests/tuner/commands/run_tutorial.sh",
                         std::filesystem::path(tuner_path()).parent_path()});
    ASSERT_THAT(ran, Exits(0));
    EXPECT_THAT(ran.out, AllOf(HasSubstr("caught"), HasSubstr("was \u00B5s"), HasSubstr("48x11008")));
    EXPECT_THAT(rows("SELECT count(*) FROM winners WHERE NOT provisional"), ElementsAre("7"));
    EXPECT_THAT(rows("SELECT DISTINCT status FROM results"), ElementsAre("ok"));
  }

  /// Ordinary CUDA in place of the new op's, with two instances of one template as its steps.
  static void write_ordinary_cuda(const std::string& keys) {
    ASSERT_THAT(tuner({"new", "mine"}), Exits(0));
    write("mine/cuda/family.toml",
          "name = 'mine_cuda'\nop = 'mine'\nbackend = 'cuda'\nsource = 'kernel.cu'\n" + keys + R"(
      options = ["-O3", "-Xptxas", "-O3", "--expt-relaxed-constexpr", "-std=c++17"]
      axes = { T = ["float"] }
      step = [{ kernel = "zero", grid = ["M"], block = [1], args = ["y"] },
              { kernel = "sums::add<T, 0>", grid = ["M"], block = [1], args = ["x", "y", { type = "u64", value = "K" }] },
              { kernel = "sums::add<T, 3 - 2>", grid = ["M"], block = [1], args = ["x", "y", { type = "u64", value = "K" }] }])");
    write("mine/cuda/kernel.cu", R"(
      #include <cuda.h>
      #include <cuda_fp16.h>
      #include <cuda_runtime.h>
      #include <stdio.h>
      #include <algorithm>
      #include <cfloat>
      #include <cmath>
      #include <cstdint>
      static_assert(sizeof(CUtensorMap) == 128);
      constexpr float lowest() { return -INFINITY; }
      extern "C" __global__ void zero(float* y) { y[blockIdx.x] = __half2float(__float2half(0)); }
      namespace sums {
      template <class Value, int First>
      __global__ void add(const Value* __restrict__ x, Value* y, std::uint64_t k) {
        uint32_t row;
        asm("mov.u32 %0, %%ctaid.x;" : "=r"(row));
        for (size_t i = First; i < k; i += 2) y[row] += std::fmin(std::max(x[row * k + i], lowest()), FLT_MAX);
      }
      })");
  }
};

TEST_F(OwnKernels, TheTutorialWorksWordForWord) {
  if (has_gpu()) GTEST_SKIP() << "it would use the GPU, as GpuOwnKernels does";
  follow_tutorial();
}

TEST_F(OwnKernels, NewOverwritesNothing) {
  write("mine/notes", "keep");
  EXPECT_THAT(tuner({"new", "mine"}), Refuses("exists already"));
  EXPECT_THAT(tuner({"new", "my op"}), Refuses("cannot name an op"));
  EXPECT_THAT(tuner({"new", "mxfp4_gemm"}), Refuses("built-in op"));
  EXPECT_FALSE(std::filesystem::exists("mine/op.toml"));
}

TEST_F(OwnKernels, TheExamplesRunOnTheCpu) {
  EXPECT_THAT(tuner(Words{"check", "--device", "cpu", "--op", "softmax", "--shape", "19x333"} + kExamples),
              Exits(0));
  // Rows of ones and twos, in FP16, make each element of the product 16.
  const auto repeat = [](const char* high, int count) {
    std::string bytes;
    while (count-- > 0) bytes += std::string(1, 0) + high;
    return bytes;
  };
  write("in/a.bin", repeat("\x3C", 8));
  write("in/b.bin", repeat("\x40", 64));
  ASSERT_THAT(tuner(Words{"run", "--device", "cpu", "--op", "hgemm", "--shape", "1x8x8", "--variant",
                          "hgemm_reference", "--in", "in", "--out", "out"} +
                    kExamples),
              Exits(0));
  EXPECT_EQ(read_file("out/c.bin"), repeat("\x4C", 8));
}

TEST_F(OwnKernels, GpuSourcesCompileWithoutAGpu) {
  if (cuda_include_folders().empty()) GTEST_SKIP() << "no CUDA toolkit";
  const Words compile = {"compile", "--arch", "sm_90a", "--sample", "2"};
  EXPECT_THAT(
      tuner(compile + kExamples + Words{"--op", "hgemm", "--shape", "64x64x64", "--family", "hgemm_wmma"}),
      Exits(0));
  if (std::filesystem::exists(cuda_include_folders()[0] + "/cublasLt.h")) {
    EXPECT_THAT(tuner(compile + kExamples +
                      Words{"--op", "hgemm", "--shape", "64x64x64", "--family", "hgemm_cublaslt"}),
                Exits(0));
  }
  ASSERT_THAT(tuner({"new", "fresh"}), Exits(0));
  EXPECT_THAT(tuner(compile + Words{"--kernels", "fresh", "--op", "fresh", "--shape", "8x8"}), Exits(0));

  write_ordinary_cuda("");
  EXPECT_THAT(tuner(compile + kMine + Words{"--shape", "8x8"}), Exits(0));
  edit("mine/cuda/kernel.cu", "<cfloat>", "<vector>");
  const Ran hosted = tuner(compile + kMine + Words{"--shape", "8x8"});
  EXPECT_THAT(hosted.out + hosted.err, HasSubstr("compiler = \"nvcc\""));
}

TEST_F(OwnKernels, NvccTakesHostCodeAndChecksArguments) {
  if (!has_nvcc()) GTEST_SKIP() << "no nvcc";
  const Words compile = {"compile", "--arch", "sm_90a", "--sample", "1", "--shape", "8x8"};
  EXPECT_THAT(tuner(compile + kExamples + Words{"--op", "softmax"}), Exits(0));
  write_ordinary_cuda("compiler = 'nvcc'");
  edit("mine/cuda/kernel.cu", "namespace sums",
       "void launch(float* y) { zero<<<1, 1>>>(y); }\nnamespace sums");
  EXPECT_THAT(tuner(compile + kMine), Exits(0));
  edit("mine/cuda/family.toml", R"(args = ["y"])", R"(args = ["M"])");
  const Ran mismatched = tuner(compile + kMine);
  EXPECT_THAT(mismatched.out + mismatched.err, HasSubstr("do not match the parameters of zero"));
  edit("mine/cuda/family.toml", "'nvcc'", "'hipcc'");
  EXPECT_THAT(tuner(compile + kMine), Refuses("compiler"));
}

std::string npy(const std::string& header, std::string_view data) {
  return std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) + '\0' + header +
         std::string(data);
}

TEST_F(OwnKernels, InputsComeFromNpyFiles) {
  write("copy/op.toml", R"(name = "copy"
    dims = ["M", "K"]
    tensor = [{ name = "x", dtype = "i16", shape = ["M", "K"], file = "x.npy" },
              { name = "y", dtype = "i16", shape = ["M", "K"], output = true }])");
  // The candidate ignores its input, so it is right only if the file's rows arrive, repeated.
  for (const std::string role : {"reference", "candidate"}) {
    write("copy/" + role + "/family.toml", "name = 'copy_" + role + "'\nrole = '" + role + R"('
      op = "copy"
      backend = "cpu"
      source = "k.cpp"
      step = [{ kernel = "copy", grid = ["M * K"], args = ["x", "y"] }])");
    write("copy/" + role + "/k.cpp", "void copy(tilebook::Block b, const short* x, short* y) { y[b.x] = " +
                                         std::string(role == "reference" ? "x[b.x]; }" : "b.x % 6 + 1; }"));
  }
  const auto check = [](const std::string& file, const char* shape = "5x3") {
    write("copy/x.npy", file);
    return tuner({"check", "--device", "cpu", "--kernels", "copy", "--op", "copy", "--shape", shape});
  };
  const std::string rows("\1\0\2\0\3\0\4\0\5\0\6\0", 12), big_columns("\0\1\0\4\0\2\0\5\0\3\0\6", 12);
  const std::string plain = "{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }  \n";
  EXPECT_THAT(check(npy(plain, rows)), Exits(0));
  EXPECT_THAT(check(npy(plain, rows), "1x3"), Exits(0));
  EXPECT_THAT(check(npy("{'shape':(2,3),'fortran_order':True,'descr':'>i2'}\n", big_columns)), Exits(0));
  EXPECT_THAT(check(npy(plain, big_columns)), Exits(1));
  EXPECT_THAT(check(npy(plain, rows), "2x4"), Refuses("x.npy holds 2x3 elements"));
  EXPECT_THAT(check(npy(plain, rows.substr(1))), Refuses("cut short"));
  EXPECT_THAT(check(npy("{'descr': '<f2', 'shape': (2, 3)}", rows)), Refuses("its elements are '<f2'"));
  EXPECT_THAT(check(npy("{'descr': '<i2', 'shape': (9999999999, 9999999999)}", rows)),
              Refuses("cannot fill"));
  EXPECT_THAT(check("1,2,3\n4,5,6\n7,8,9\n"), Refuses("not a .npy file"));
}

class GpuOwnKernels : public OwnKernels {
  void SetUp() override {
    if (!has_gpu()) GTEST_SKIP() << "no GPU";
  }
};

TEST_F(GpuOwnKernels, TheTutorialWorksWordForWord) { follow_tutorial(); }

TEST_F(GpuOwnKernels, TheGemmExamplesAreRight) {
  for (const char* family : {"hgemm_wmma", "hgemm_cublaslt"}) {
    EXPECT_THAT(
        tuner(Words{"check", "--op", "hgemm", "--shape", "77x264x328", "--family", family, "--sample", "8"} +
              kExamples),
        Exits(0));
  }
}

TEST_F(GpuOwnKernels, OrdinarySourceRunsThroughBothCompilers) {
  write_ordinary_cuda("compiler = 'nvrtc'");
  EXPECT_THAT(tuner(Words{"check", "--shape", "5x33"} + kMine), Exits(0));
  if (!has_nvcc()) GTEST_SKIP() << "no nvcc";
  edit("mine/cuda/family.toml", "nvrtc", "nvcc");
  EXPECT_THAT(tuner(Words{"check", "--shape", "5x33"} + kMine), Exits(0));
  EXPECT_THAT(tuner(Words{"check", "--op", "softmax", "--shape", "19x333"} + kExamples), Exits(0));
}

}  // namespace
}  // namespace tilebook::test

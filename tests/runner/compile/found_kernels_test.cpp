// Kernels that were not written for Tilebook: plain macros, host code that launches, and libraries of
// headers.
#include <cstdio>
#include <filesystem>

#include "runner/compile/builder.hpp"
#include "runner/launch/library.hpp"
#include "support/toy.hpp"
#include "variants/space/registry.hpp"

namespace tilebook::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class FoundKernels : public Toy {
 protected:
  static void found(const std::string& backend, const std::string& keys, const std::string& source) {
    write("k/f/family.toml", "name = 'f'\nop = 'twice'\nbackend = '" + backend + "'\n" + keys);
    write("k/f/kernel.cu", source);
  }

  static Ran compile(const std::string& arch, const Words& more = {}) {
    return tuner(Words{"compile", "--kernels", "k", "--op", "twice", "--shape", "256", "--arch", arch} +
                 more);
  }

  static bool has_nvcc() {
    return !cuda_program_folders().empty() && std::filesystem::exists(cuda_program_folders()[0] + "/nvcc");
  }

  static void write_host_step() {
    found("cuda", R"(compiler = "nvcc"
      host_source = "kernel.cu"
      options = ["--use_fast_math"]
      macros = true
      axes = { BLOCK = [64] }
      step = [{ host = "Twice", create = ["N"], args = ["x", "y"] }])",
          R"(#include <stdexcept>
      #ifndef BLOCK
      #error the axis is no macro
      #endif
      template <int THREADS>
      __global__ void twice(const float* x, float* y, int n) {
        const int i = blockIdx.x * THREADS + threadIdx.x;
        if (i < n) y[i] = 2 * x[i];
      }
      struct Twice {
        explicit Twice(int size) : n(size) {}
        void run(void* stream, const float* x, float* y) {
          twice<BLOCK><<<(n + BLOCK - 1) / BLOCK, BLOCK, 0, static_cast<cudaStream_t>(stream)>>>(x, y, n);
          if (const cudaError_t error = cudaGetLastError()) throw std::runtime_error(cudaGetErrorString(error));
        }
        int n;
      };)");
  }
};

// T is also a name in Tilebook's own headers, and TB_UNROLL a pragma in one.
constexpr const char* kMacroKeys = R"(source = "kernel.cu"
specialize = ["N"]
macros = ["UNROLL", "T", "FAST", "MODE", "N"]
axes = { UNROLL = [2, 4], T = ["float"], FAST = [false], MODE = ["doubled"] }
step = [{ kernel = "twice<UNROLL>", args = ["x", "y"] }]
)";

constexpr const char* kMacroSource = R"(#ifndef UNROLL
#define UNROLL 1
#endif
#if UNROLL != 2 * (UNROLL / 2) || !defined(T) || FAST || N != 256
#error the macros are wrong
#endif
TB_FN T doubled(T value) { return 2 * value; }
template <int STEP>
#if TB_GPU
__global__ void twice(const T* x, T* y) {
#else
void twice(tilebook::Block, const T* x, T* y) {
#endif
  for (int i = 0; i < N; ++i) y[i] = MODE(x[i]);
}
)";

TEST_F(FoundKernels, AxesArePlainMacrosOnRequest) {
  const std::string keys = kMacroKeys;
  found("cpu", keys, kMacroSource);
  ASSERT_THAT(sweep(), Measures(2));
  ASSERT_THAT(
      tuner({"export", "--format", "source", "--device", "cpu", "--cache", "warm", "--out", "out.cpp"}),
      Exits(0));
  EXPECT_THAT(run({"c++", "-std=c++20", "-fsyntax-only", "out.cpp"}), Exits(0));

  edit("k/f/family.toml", "[\"UNROLL\", ", "[");
  EXPECT_THAT(compile("cpu").out, HasSubstr("macros = [\"UNROLL\"]"));
  edit("k/f/family.toml", "specialize = [\"N\"]", "");
  EXPECT_THAT(compile("cpu"), Refuses("'N' is not compiled in"));

  if (!has_nvrtc()) GTEST_SKIP() << "there is no NVRTC";
  found("cuda", keys, std::string("#include <tilebook/gpu.hpp>\n") + kMacroSource);
  EXPECT_EQ(compile("sm_80").err, "2 of 2 compiled for sm_80\n");
}

TEST_F(FoundKernels, AHeaderThatAPlainMacroNamesIsHashed) {
  found("cpu", "source = 'kernel.cu'\nmacros = true\naxes = { V = [1, 2] }\nstep = [{ kernel = 'k' }]",
        "#define TEXT(name) #name\n#define JOIN(a, b) TEXT(a##b.h)\n#define OF(n) JOIN(v, n)\n#include "
        "OF(V)\n");
  const auto hash_of_second = [] {
    const Registry registry({"k"});
    Builder builder;
    builder.plan({&registry.family("f"), {0}}, target_for_arch("cpu"), Shape{8});
    return builder.plan({&registry.family("f"), {1}}, target_for_arch("cpu"), Shape{8}).hash;
  };
  for (const char* file : {"k/f/v1.h", "k/f/v2.h"}) write(file, "");
  const std::string before = hash_of_second();
  write("k/f/v2.h", "int edited;\n");
  EXPECT_NE(hash_of_second(), before);
}

TEST_F(FoundKernels, NvccBuildsAHostStepThatLaunchesItsOwnKernel) {
  if (!has_nvcc()) GTEST_SKIP() << "no nvcc";
  write_host_step();
  const Ran ran = compile("sm_90a");
  EXPECT_THAT(ran.out, ContainsRegex("^ok  f:BLOCK=64  registers=[1-9][0-9]* spill_bytes=0\n"));

  // It loads with no toolkit's library, and shows the process no function of its CUDA runtime.
  const Registry registry({"k"});
  Builder builder;
  const BuildPlan plan = builder.plan(registry.variant("f"), target_for_arch("sm_90a"), Shape{256});
  const std::string binary = builder.build({&plan})[0].image.host_binary;
  EXPECT_THAT(plan.units.at(0).job.flags, testing::Contains("--use_fast_math"));
  const Library library = Library::from_bytes(binary);
  EXPECT_NO_THROW(library.symbol("tb_host_0_run"));
  EXPECT_THROW(library.symbol("cudaGetLastError"), Error);

  edit("k/f/family.toml", "compiler = \"nvcc\"", "");
  EXPECT_THAT(compile("sm_90a").out, HasSubstr("compiler = \"nvcc\""));
}

TEST_F(FoundKernels, ACppFileBesideKernelsStaysWithTheHostsCompiler) {
  if (!has_nvcc()) GTEST_SKIP() << "no nvcc";
  write("k/f/host.cpp", "");
  found("cuda",
        "compiler = 'nvcc'\nsource = 'kernel.cu'\nhost_source = 'host.cpp'\nstep = [{ kernel = 'k' }, { host "
        "= 'H' }]",
        "");
  const Registry registry({"k"});
  EXPECT_EQ(
      Builder().plan(registry.variant("f"), target_for_arch("sm_80"), Shape{8}).units.at(1).job.compiler,
      "host");
}

TEST_F(FoundKernels, CompileGivesTheRegistersAndSpillsThatPtxasReports) {
  if (!has_nvrtc()) GTEST_SKIP() << "there is no NVRTC";
  found("cuda", R"(source = "kernel.cu"
    options = ["-Xptxas", "-v"]
    step = [{ kernel = "small", args = ["y"] }, { kernel = "large", args = ["y", "N"], when = "N == 256" }])",
        R"(__global__ void small(float* y) { y[0] = 0; }
    __global__ void __launch_bounds__(1024) large(float* y, int n) {
      float held[80];
      _Pragma("unroll") for (int i = 0; i < 80; ++i) held[i] = y[i * n + threadIdx.x];
      __syncthreads();
      _Pragma("unroll") for (int i = 0; i < 80; ++i) y[i * n + threadIdx.x] = held[79 - i] * held[i];
    })");
  const Ran ran = compile("sm_90a");
  int registers = 0;
  int bytes = 0;
  // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
  ASSERT_EQ(std::sscanf(ran.out.c_str(), "ok  f  registers=%d spill_bytes=%d", &registers, &bytes), 2) << ran;
  EXPECT_GT(bytes, 0);
  EXPECT_THAT(ran.err, AllOf(HasSubstr(fmt::format("Used {} registers", registers)),
                             HasSubstr(fmt::format(" {} bytes stack frame", bytes))));
  edit("k/f/family.toml", "N == 256", "N != 256");
  EXPECT_THAT(compile("sm_90a").out, HasSubstr("spill_bytes=0"));
}

TEST_F(FoundKernels, AnErrorInAHeaderNamesTheKeyThatHelps) {
  if (!has_nvrtc()) GTEST_SKIP() << "there is no NVRTC";
  const auto error_of = [](const std::string& top) {
    found("cuda", "source = 'kernel.cu'\ninclude = ['../../lib']\nstep = [{ kernel = 'k' }]",
          top + "\n__global__ void k() {}");
    return compile("sm_80").out;
  };
  write("lib/files.h", "inline FILE* log_file() { return stderr; }\n");
  EXPECT_THAT(error_of("#include <files.h>"), HasSubstr("compiler = \"nvcc\""));
  EXPECT_THAT(error_of("#include <iostream>\nvoid show() { std::cout << 1; }"),
              HasSubstr("compiler = \"nvcc\""));
  EXPECT_THAT(error_of("#include <elsewhere/gemm.h>"), HasSubstr("`include`"));
  EXPECT_THAT(error_of("int slip = ;"), AllOf(HasSubstr("error"), Not(HasSubstr("nvcc"))));
}

// Each header includes the next under two conditions, so that written out they double at each step.
TEST_F(FoundKernels, NoTreeOfHeadersIsTooLarge) {
  for (int i = 0; i < 16; ++i) {
    write(
        fmt::format("k/f/{}.h", i),
        fmt::format("#pragma once\n//{0}\n#ifdef A\n#include \"{1}.h\"\n#else\n#include \"{1}.h\"\n#endif\n",
                    std::string(4000, '-'), i + 1));
  }
  write("k/f/16.h", "#define FACTOR 2\n");
  found("cpu", "source = 'kernel.cu'\nstep = [{ kernel = 'twice', items = 'N', args = ['x', 'y', 'N'] }]",
        "#include \"0.h\"\nTB_KERNEL(twice, const float* x, float* y, int n) { TB_FOR_EACH(i, n) y[i] = "
        "FACTOR * x[i]; }\n");
  EXPECT_THAT(sweep(), Measures(1));
  EXPECT_THAT(
      tuner({"export", "--format", "source", "--device", "cpu", "--cache", "warm", "--out", "out.cpp"}),
      Refuses("lacks the source"));
  write("k/f/16.h", "#define FACTOR 3\n");
  EXPECT_THAT(sweep(), Exits(1));
}

TEST_F(FoundKernels, TheCutlassExampleCompiles) {
  const std::string source = TILEBOOK_SOURCE_DIR;
  if (!has_nvcc() || !std::filesystem::exists(source + "/.tools/cutlass"))
    GTEST_SKIP() << "there is no nvcc, or `scripts/setup test` has not fetched CUTLASS";
  const Ran ran =
      run({"env", "CPATH=" + source + "/.tools/cutlass/include", tuner_path(), "compile", "--kernels",
           source + "/examples", "--op", "hgemm", "--shape", "1024x1024x1024", "--arch", "sm_90a",
           "--variant", "hgemm_cutlass:TILE_M=64,TILE_N=64,TILE_K=32,STAGES=3"});
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.out, HasSubstr("registers="));
}

class GpuFoundKernels : public FoundKernels {};

TEST_F(GpuFoundKernels, AHostStepOfNvccsIsTuned) {
  if (!has_gpu() || !has_nvcc()) GTEST_SKIP() << "no GPU, or no nvcc";
  write_host_step();
  EXPECT_THAT(tuner({"sweep", "--kernels", "k", "--op", "twice", "--shape", "1000"}), Measures(1));
}

}  // namespace
}  // namespace tilebook::test

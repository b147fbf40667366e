// Families in Triton, and the Python tests of the decorator.
#include <nlohmann/json.hpp>
#include <tilebook/launch.hpp>

#include "runner/compile/builder.hpp"
#include "runner/launch/memory.hpp"
#include "support/disassembly.hpp"
#include "support/python.hpp"
#include "support/toy.hpp"
#include "variants/source/files.hpp"
#include "variants/space/registry.hpp"

namespace tilebook::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Triton : public Toy {
 protected:
  void SetUp() override {
    if (python.empty()) GTEST_SKIP() << "there is no Triton; `scripts/setup test` fetches it with conda";
    setenv("TILEBOOK_PYTHON", python.c_str(), 1);
    setenv("TRITON_CACHE_DIR", TILEBOOK_BUILD_DIR "/test-cache/triton", 1);
    write("k/triton/family.toml", R"toml(name = "twice_triton"
op = "twice"
backend = ["cuda", "hip"]
compiler = "triton"
source = "twice.py"
axes = { BLOCK = [256, 1024], num_warps = [4], CACHE = ["", ".cg"] }
step = [{ kernel = "twice", grid = ["ceil_div(N, BLOCK)"], args = ["x", "y", "N"] }]
)toml");
    write("k/triton/helper.py", "import triton\n@triton.jit\ndef double(x):\n    return x + x\n");
    write("k/triton/twice.py", R"(import triton
import triton.language as tl
from helper import double
print("importing")
@triton.jit
def twice(x, y, n, BLOCK: tl.constexpr, CACHE: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, double(tl.load(x + i, i < n, cache_modifier=CACHE)), i < n)
)");
  }
  void TearDown() override { unsetenv("TILEBOOK_PYTHON"); }

  static Ran on_twice(const std::string& name, const Words& more, const std::string& shape = "1000") {
    return tuner(Words{name, "--kernels", "k", "--op", "twice", "--shape", shape} + more);
  }

  static Ran interpret() { return on_twice("check", {"--device", "model:sm_90a", "--variant", kOne}); }

  static std::pair<BuildPlan, Built> build(const std::string& variant, const std::string& arch,
                                           const Shape& shape) {
    const Registry registry({builtin_kernels(), "k"});
    Builder builder;
    const BuildPlan plan = builder.plan(registry.variant(variant), target_for_arch(arch), shape);
    return {plan, builder.build({&plan})[0]};
  }

  static constexpr const char* kOne = "twice_triton:BLOCK=1024,CACHE=.cg";
  const std::string python = python_with("triton torch");
};

TEST_F(Triton, CompilesForBothMakersWithNoGpu) {
  for (const auto& [arch, figure] : {std::pair("sm_90a", "registers"), std::pair("gfx950", "vgprs")}) {
    const Ran ran =
        on_twice("compile", {"--arch", arch, "--json", "--where", "CACHE == '' and BLOCK == 256"});
    ASSERT_THAT(ran, Exits(0));
    const json row = json::parse(ran.out).at(0);
    EXPECT_EQ(row["params"]["CACHE"], "");
    EXPECT_GT(row[figure], 0);
  }
}

TEST_F(Triton, TheHashCoversWhatAKernelCalls) {
  const auto [plan, built] = build(kOne, "sm_90a", {1000});
  EXPECT_THAT(plan.compiler, testing::StartsWith("Triton 3."));
  edit("k/triton/helper.py", "x + x", "x + 1");
  const auto [edited, rebuilt] = build(kOne, "sm_90a", {1000});
  EXPECT_NE(edited.hash, plan.hash);
  EXPECT_NE(rebuilt.image.binary, built.image.binary);
}

TEST_F(Triton, AHintOnTheDynamicSizeHasASecondBinaryForOtherSizes) {
  const ProgramImage image = build(kOne, "sm_90a", {4096}).second.image;
  ASSERT_EQ(image.recipe.steps.size(), 2U);
  for (const std::int64_t n : {4096, 16, 17}) {
    EXPECT_EQ(image.recipe.steps[0].when.evaluate(Shape{n}) != 0, n != 17);
    EXPECT_EQ(image.recipe.steps[1].when.evaluate(Shape{n}) != 0, n == 17);
  }
  if (const std::string why = missing_disassembler("cuda"); !why.empty()) GTEST_SKIP() << why;
  write_file("hinted.cubin", modules_of(image.binary).at(0));
  write_file("other.cubin", modules_of(image.binary).at(1));
  EXPECT_THAT(disassemble("hinted.cubin"), HasSubstr("STG.E.128"));
  EXPECT_THAT(disassemble("other.cubin"), Not(HasSubstr("STG.E.128")));
}

TEST_F(Triton, EveryOtherHintIsARequirement) {
  edit("k/op.toml", "flops", "dynamic = false\nflops");
  const auto allowed = [](const std::string& arch, std::int64_t tuned) {
    const Recipe recipe = Recipe::parse(build(kOne, arch, {tuned}).second.image.recipe.format());
    std::vector<std::int64_t> sizes = {1, 17, 32, 1 << 29};
    std::erase_if(sizes, [&](std::int64_t n) { return !recipe.allows(Shape{n}); });
    return sizes;
  };
  EXPECT_THAT(allowed("sm_90a", 4096), ElementsAre(32, 1 << 29));
  EXPECT_THAT(allowed("sm_90a", 1), ElementsAre(1));
  EXPECT_THAT(allowed("gfx950", 1000), ElementsAre(1, 17, 32));
  edit("k/triton/twice.py", "@triton.jit", "@triton.jit(do_not_specialize=['n'])");
  EXPECT_THAT(allowed("sm_90a", 4096), ElementsAre(1, 17, 32, 1 << 29));
}

TEST_F(Triton, TheInterpreterFindsFaultsAndSaysWhatItCannotRun) {
  if (!has_gpu()) {
    EXPECT_THAT(on_twice("check", {}).err, HasSubstr("4 of 4 passed"));
  }
  edit("k/triton/helper.py", "x + x", "x + 1");
  EXPECT_THAT(interpret(), AllOf(Exits(1), testing::Field(&Ran::out, HasSubstr("wrong"))));
  edit("k/triton/twice.py", "i < n, cache", "cache");
  EXPECT_THAT(interpret().out, HasSubstr("reads out of bounds"));
  EXPECT_THAT(tuner({"check", "--op", "mxfp4_gemm", "--shape", "4x64x256", "--device", "model:gfx950",
                     "--variant", "triton_mxfp4:entry4_4x2880x512"})
                  .out,
              AllOf(testing::StartsWith("unchecked"),
                    HasSubstr("interpreter cannot run it: it has no inline assembly")));
}

TEST_F(Triton, TheInterpreterTakesTraitsScalarsAndStrides) {
  write("k/scale/op.toml", R"(name = "scale"
dims = ["M", "K"]
traits = { T = ["bf16", "f16"] }
scalar = [{ name = "alpha", dtype = "f32", value = 1.5 }]
tensor = [
  { name = "x", dtype = "T", shape = ["M", "K"], strided = true, fill = "normal" },
  { name = "bias", dtype = "T", shape = ["K"], when = "T == 'f16'", fill = "zeros" },
  { name = "y", dtype = "T", shape = ["M", "K"], output = true },
]
reference = { python = "reference.py:forward" }
)");
  write("k/scale/reference.py", "def forward(x, alpha):\n    return {'y': 2 * alpha * x}\n");
  write("k/scale/scale.py", R"(import triton, triton.language as tl
@triton.jit
def scale(x, stride, bias, y, alpha, K: tl.constexpr, T: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, K)
    value = tl.load(x + row * stride + i)
    if bias is not None:
        value += 1
    tl.store(y + row * K + i, ((value + value).to(tl.float32) * alpha).to(T))
)");
  write("k/scale/family.toml", R"toml(name = "scale_triton"
op = "scale"
backend = "cuda"
compiler = "triton"
source = "scale.py"
specialize = ["K"]
step = [{ kernel = "scale", grid = ["M"], args = ["x", "x.stride(0)", "bias", "y", "alpha"] }]
)toml");
  const Words at = {"--kernels", "k", "--op", "scale", "--shape", "3x32"};
  EXPECT_THAT(tuner(Words{"check", "--device", "model:sm_90a"} + at), Exits(0));
  EXPECT_THAT(tuner(Words{"check", "--device", "model:sm_90a", "--trait", "T=f16"} + at).out,
              HasSubstr("wrong"));
  EXPECT_THAT(tuner(Words{"compile", "--arch", "sm_90a"} + at), Exits(0));
}

TEST_F(Triton, MistakesAreNamed) {
  const auto said = [] { return on_twice("compile", {"--arch", "sm_90a", "--variant", kOne}).out; };
  edit("k/triton/twice.py", "tl.program_id(0)", "nothing");
  EXPECT_THAT(said(), AllOf(HasSubstr("compile_error"), HasSubstr("nothing is not defined")));
  edit("k/triton/twice.py", "CACHE: tl", "OTHER: tl");
  EXPECT_THAT(said(), HasSubstr("the constexpr OTHER of twice is no axis"));
  edit("k/triton/twice.py", "x, y, n,", "x, y,");
  EXPECT_THAT(said(), HasSubstr("has 2 parameters that are not constexpr (x, y), and the step has 3 args"));
  edit("k/triton/twice.py", "def twice", "def (");
  EXPECT_THAT(said(), HasSubstr("SyntaxError"));
  edit("k/triton/family.toml", "grid =", "block = [64], grid =");
  EXPECT_THAT(on_twice("variants", {"--arch", "sm_90a"}), Refuses("is not for a Triton family"));
}

TEST_F(Triton, WithoutItItsFamiliesAreLeftOutInOneLine) {
  write("hidden/triton.py", "raise ImportError('no such thing')");
  const Ran ran = run({"env", "PYTHONPATH=hidden", tuner_path(), "variants", "--op", "mxfp4_gemm", "--shape",
                       "4x2880x512", "--arch", "gfx950"});
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.out, Not(HasSubstr("triton_mxfp4")));
  EXPECT_THAT(ran.err, HasSubstr("triton_mxfp4 is left out: it needs Triton"));
  EXPECT_EQ(ran.err.find("Triton"), ran.err.rfind("Triton"));
}

TEST_F(Triton, TooMuchSharedMemoryIsNoFailure) {
  write("k/triton/twice.py", R"(import triton, triton.language as tl
@triton.jit
def twice(x, y, n, BLOCK: tl.constexpr):
    tile = tl.make_tensor_descriptor(x, [n, 256], [256, 1], [BLOCK // 4, 256])
    tl.make_tensor_descriptor(y, [n, 256], [256, 1], [BLOCK // 4, 256]).store([0, 0], tile.load([0, 0]))
)");
  const Ran ran = on_twice("compile", {"--arch", "sm_90a", "--where", "CACHE == ''"});
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.out, HasSubstr("does_not_fit  twice_triton:BLOCK=1024"));
  const Recipe recipe = build("twice_triton:BLOCK=256,CACHE=", "sm_90a", {1000}).second.image.recipe;
  EXPECT_EQ(recipe.buffers.back().bytes(Shape{1000}), 4 * 2 * 128);  // two descriptors for each block
}

TEST_F(Triton, TheBuiltInFamilyUsesTheFp4Instructions) {
  for (const auto& [backend, arch, variant, instruction] :
       {std::tuple("hip", "gfx950", "entry4_16x2112x7168", "v_mfma_scale_f32_"),
        std::tuple(
            "cuda", "sm_100a",
            "TILE_M=128,TILE_N=128,SPLIT_K=1,CACHE=,CONVERT=software,num_warps=8,num_stages=2,waves_per_eu=0",
            "UTCOMMA")}) {
    if (const std::string why = missing_disassembler(backend); !why.empty()) GTEST_SKIP() << why;
    const Ran ran = tuner({"compile", "--op", "mxfp4_gemm", "--shape", "16x2112x7168", "--arch", arch,
                           "--json", "--out", "out", "--variant", std::string("triton_mxfp4:") + variant});
    ASSERT_THAT(ran, Exits(0));
    EXPECT_THAT(disassemble(json::parse(ran.out).at(0)["file"].get<std::string>()), HasSubstr(instruction));
  }
}

TEST_F(Triton, TheDecoratorCapturesDecidesAndLaunches) {
  EXPECT_THAT(run_script(python, {"tests/python/autotune_capture_test.py"}), Exits(0));
}

class GpuTriton : public Triton {
 protected:
  void SetUp() override {
    if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
    Triton::SetUp();
  }
};

TEST_F(GpuTriton, AWinnerLaunchesWithNoTritonAtAnySize) {
  ASSERT_THAT(on_twice("sweep", {}, "4096"), Measures(4));
  setenv("TILEBOOK_PYTHON", "no_python", 1);
  EXPECT_THAT(tuner({"sweep", "--recheck"}), Exits(0));
  const Launcher launcher(Book::open("tilebook.db"), "twice", "cuda:0");
  const std::unique_ptr<Device> device = open_device("cuda:0");
  for (const std::int64_t n : {4096, 1001, 48, 1}) {
    std::vector<float> values(n + 4, 1);
    const Memory x(*device, 4 * values.size());
    const Memory y(*device, x.size());
    for (const Memory* each : {&x, &y}) device->upload(each->data(), values.data(), x.size());
    const auto launch = [&](std::size_t skew) {
      launcher.launch({n}, {}, {{"x", x.data() + skew, DType::f32, {n}}, {"y", y.data(), DType::f32, {n}}},
                      {}, device->stream());
    };
    launch(0);
    EXPECT_THROW(launch(4), Error);
    device->download(values.data(), y.data(), y.size());
    EXPECT_EQ(std::ranges::count(values, 2), n);
  }
}

TEST_F(GpuTriton, TheBuiltInFamilyIsRight) {
  for (const char* shape : {"16x2112x7168", "1x16x64", "67x2896x576"})
    EXPECT_THAT(
        tuner({"check", "--op", "mxfp4_gemm", "--shape", shape, "--family", "triton_mxfp4", "--sample", "6"}),
        Exits(0));
}

TEST_F(GpuTriton, TheDecoratorTunes) {
  EXPECT_THAT(run_script(python, {"tests/python/autotune_test.py"}), Exits(0));
}

}  // namespace
}  // namespace tilebook::test

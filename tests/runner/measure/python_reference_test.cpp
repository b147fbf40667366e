// References and input sets in Python.
#include "support/scale.hpp"
#include "support/variable.hpp"

namespace tilebook::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kPython = TILEBOOK_SOURCE_DIR "/.tools/torch/bin/python3";

class PythonReference : public Scale {
 protected:
  void SetUp() override {
    if (run({"env", python(), "-c", "import numpy"}).status != 0) GTEST_SKIP() << "Python has no NumPy";
    std::filesystem::remove_all("k/reference");
    edit("k/op.toml", "tensor = [", "reference.python = \"reference.py:forward\"\ntensor = [");
    returning(R"({"y": alpha * x + eps + (residual if fused else 0)})");
  }

  static std::string python() { return std::filesystem::exists(kPython) ? kPython : "python3"; }

  static void returning(const std::string& answer, const std::string& before = "") {
    write("k/reference.py",
          before + "def forward(x, residual, alpha, eps, fused, **rest):\n    return " + answer + "\n");
  }

  const Variable interpreter_{"TILEBOOK_PYTHON", python()};
};

TEST_F(PythonReference, JudgesASweepAndItsRecheck) {
  edit("k/fast/family.toml", "[0]", "[0, 4]");
  ASSERT_THAT(sweep({"--trait", "T=bf16", "fused=true"}), Exits(0));
  EXPECT_THAT(rows("SELECT status FROM results WHERE latest ORDER BY params"), ElementsAre("ok", "wrong"));
  std::filesystem::remove_all("k");
  EXPECT_THAT(tuner({"sweep", "--recheck", "--device", "cpu", "--cache", "warm"}), Exits(0));
}

TEST_F(PythonReference, GetsTensorsIfItsModuleImportsTorch) {
  returning(
      R"({"y": alpha * x.float() + eps} if x.dtype == torch.bfloat16 and residual is None and rest == dict(M=4, K=32, T="bf16") else 0)",
      "import torch\n");
  EXPECT_THAT(command("check", {"--device", "cpu", "--shape", "4x32", "--trait", "T=bf16"}), Exits(0));
}

TEST_F(PythonReference, IsNamedAsTheCauseOfItsFailureAndNoVariantIs) {
  ASSERT_THAT(sweep(), Exits(0));
  const Words before = rows("SELECT id FROM results");
  for (const auto& [answer, cause] : {std::pair{"1 // 0", "raised ZeroDivisionError"},
                                      {R"({"y": x.T})", "y with the shape (32, 4), and the op's is (4, 32)"},
                                      {R"({"y": x * float("nan")})", "NaN in 128 of the 128 elements of y"},
                                      {"{}", "returned no y"}}) {
    returning(answer);
    const Ran ran = sweep();
    EXPECT_THAT(ran, Exits(2));
    EXPECT_THAT(ran.err, AllOf(HasSubstr("the reference "), HasSubstr(cause), HasSubstr("\nTraceback"),
                               HasSubstr("reference.py\", line ")));
  }
  returning("os._exit(3)", "import os\n");
  EXPECT_THAT(sweep().err, HasSubstr("exited with status 3"));
  const Variable missing("TILEBOOK_PYTHON", "./no-python");
  EXPECT_THAT(sweep().err, HasSubstr("TILEBOOK_PYTHON"));
  EXPECT_EQ(rows("SELECT id FROM results"), before);
  EXPECT_THAT(rows("SELECT family FROM winners"), ElementsAre("fast"));
}

TEST_F(PythonReference, AnEditOfAModuleBesideItIsNoticed) {
  write("k/sign.py", "SIGN = 1\n");
  returning(R"({"y": SIGN * alpha * x + eps})", "from sign import SIGN\n");
  ASSERT_THAT(sweep(), Exits(0));
  write("k/sign.py", "SIGN = -1\n");
  EXPECT_THAT(sweep(), Exits(1));
}

TEST_F(PythonReference, MakesIndicesForAnOpWithNoDimensionInEveryNarrowType) {
  write("p/op.toml", R"(name = "pick"
traits.T = ["e5m2", "e4m3", "f16", "bf16"]
reference.python = "pick.py:pick"
inputs.valid.python = "pick.py:valid"
tensor = [
  { name = "x", dtype = "f32", shape = [4096], fill = "normal" },
  { name = "index", dtype = "i32", shape = [4096] },
  { name = "keep", dtype = "bool", shape = [4096], fill = "uniform" },
  { name = "y", dtype = "T", shape = [4096], fill = "normal", output = true },
  { name = "back", dtype = "f32", shape = [4096], output = true },
  { name = "first", dtype = "bool", shape = [], output = true },
]
)");
  write("p/pick.py", R"(import numpy as np
def valid(x, seed):
    random = np.random.default_rng(seed)
    return {"index": random.permutation(4096), "x": x * 2.0 ** random.integers(-26, 18, 4096)}
def pick(x, index, keep, y):
    assert keep.dtype == bool and 1000 < keep.sum() < 3000
    return {"y": np.where(keep, x[index], y), "back": y, "first": keep[0]}
)");
  write("p/family.toml", R"(name = "pick_cpu"
op = "pick"
backend = "cpu"
source = "kernel.cpp"
step = [{ kernel = "pick", args = ["x", "index", "keep", "y", "back", "first"] }]
)");
  write(
      "p/kernel.cpp",
      R"(TB_KERNEL(pick, const float* x, const int* index, const bool* keep, T* y, float* back, bool* first) {
  for (int i = 0; i < 4096; ++i) {
    back[i] = float(y[i]);
    if (keep[i]) y[i] = T(x[index[i]]);
  }
  *first = keep[0];
}
)");
  const Words op = {"--op", "pick", "--kernels", "p", "--device", "cpu"};
  for (const char* type : {"T=e4m3", "T=f16", "T=bf16"})
    EXPECT_THAT(tuner(Words{"check", "--trait", type} + op), Exits(0));
  EXPECT_THAT(tuner(Words{"sweep"} + op), Exits(0));
  EXPECT_THAT(tuner(Words{"best"} + op).out, HasSubstr("pick_cpu"));
  EXPECT_THAT(tuner({"report", "--html", "report.html"}), Exits(0));
}

}  // namespace
}  // namespace tilebook::test

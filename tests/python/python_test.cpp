// Runs the Python tests and examples, each with the book and the interpreter that it needs.
#include "support/python.hpp"

#include "runner/compile/toolkit.hpp"
#include "support/books.hpp"
#include "support/variable.hpp"

namespace tilebook::test {
namespace {

using testing::HasSubstr;

const std::string kPackage = TILEBOOK_SOURCE_DIR "/python";

using Python = Sandbox;

class PyTorch : public Python {
 protected:
  void SetUp() override {
    if (python_.empty())
      GTEST_SKIP() << "there is no PyTorch with safetensors; `scripts/setup test` fetches both with conda";
  }

  Ran script(const Words& words) const { return run_script(python_, words); }

  Ran example_on(const std::string& device) const {
    return script({"examples/pytorch/serve_checkpoint.py", "model", "--device", device, "--budget", "1"});
  }

 private:
  std::string python_ = python_with("torch safetensors");
};

class GpuPyTorch : public PyTorch {
 protected:
  void SetUp() override {
    if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
    if (run({"env", "python3", "-c", "import torch, safetensors; assert torch.cuda.is_available()"}).status !=
        0)
      GTEST_SKIP() << "python3 has no PyTorch for the GPU, or no safetensors";
  }
};

TEST_F(Python, LooksUpLaunchesAndSweeps) {
  add_scale_rows();
  EXPECT_THAT(run_script("python3", {"tests/python/package_test.py"}), Exits(0));
}

TEST_F(PyTorch, RunsAnyOpOnTensors) {
  add_scale_rows();
  EXPECT_THAT(script({"tests/python/pytorch_test.py"}), Exits(0));
}

TEST_F(PyTorch, TunesInOneCall) { EXPECT_THAT(script({"tests/python/tune_test.py", "cpu"}), Exits(0)); }

TEST_F(GpuPyTorch, TunesInOneCall) { EXPECT_THAT(script({"tests/python/tune_test.py", "cuda:0"}), Exits(0)); }

TEST_F(PyTorch, TheTuningExamplesAreRightOnTheModelAndTheirFaultsAreCaught) {
  EXPECT_THAT(script({"tests/python/tune_examples_test.py", "OnTheModel"}), Exits(0));
}

TEST_F(GpuPyTorch, TheTuningExamplesRunAndTheirFaultsAreCaught) {
  EXPECT_THAT(script({"tests/python/tune_examples_test.py", "OnTheGpu"}), Exits(0));
}

TEST_F(PyTorch, TakesTraitsScalarsAndStrides) {
  EXPECT_THAT(script({"tests/python/calls_test.py"}), Exits(0));
}

TEST_F(PyTorch, ServesCheckpoints) { EXPECT_THAT(script({"tests/python/linear_test.py", "cpu"}), Exits(0)); }

TEST_F(GpuPyTorch, ServesCheckpoints) {
  EXPECT_THAT(script({"tests/python/linear_test.py", "cuda:0"}), Exits(0));
}

TEST_F(PyTorch, ServesExperts) { EXPECT_THAT(script({"tests/python/experts_test.py", "cpu"}), Exits(0)); }

TEST_F(GpuPyTorch, ServesExperts) {
  EXPECT_THAT(script({"tests/python/experts_test.py", "cuda:0"}), Exits(0));
}

TEST_F(PyTorch, TheCheckpointExampleRuns) {
  const Ran ran = example_on("cpu");
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.out, HasSubstr("M=200 compiled: matches PyTorch"));
}

TEST_F(GpuPyTorch, TheCheckpointExampleRuns) {
  const Ran ran = example_on("cuda:0");
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.out, HasSubstr("M=200 in a graph: matches PyTorch"));
}

TEST_F(PyTorch, LoadsModels) { EXPECT_THAT(script({"tests/python/model_test.py", "cpu"}), Exits(0)); }

TEST_F(GpuPyTorch, LoadsModels) { EXPECT_THAT(script({"tests/python/model_test.py", "cuda:0"}), Exits(0)); }

TEST_F(Python, TheWheelBringsTheTunerTheBookAndTheirLibraries) {
  const char* path = std::getenv("PATH");
  const Words tools{
      "env", fmt::format("PATH=" TILEBOOK_SOURCE_DIR "/.tools/wheel/bin:{}", path != nullptr ? path : "")};
  if (run(tools + Words{"python3", "-c", "import pip, scikit_build_core, auditwheel"}).status != 0)
    GTEST_SKIP()
        << "there is no scikit-build-core with auditwheel; `scripts/setup test` fetches both with conda";
  ASSERT_THAT(
      run({"env", "TILEBOOK_BUILD_DIR=" TILEBOOK_BUILD_DIR, TILEBOOK_SOURCE_DIR "/scripts/wheel", "dist"}),
      Exits(0));
  ASSERT_THAT(run(tools + Words{"python3", "-m", "pip", "install", "--no-index", "--no-cache-dir",
                                "--no-compile", "--find-links", "dist", "--target", "site", "tilebook"}),
              Exits(0));
  const Ran linked =
      run({"env", "ldd", "site/tilebook/_prefix/bin/tuner", "site/tilebook/_prefix/lib/libtilebook.so.0"});
  EXPECT_THAT(linked.out, HasSubstr("tilebook.libs/libsqlite3"));
  for (const std::string_view line : split(linked.out, '\n')) {
    if (line.find("=>") == std::string_view::npos) continue;
    EXPECT_THAT(std::string(line), testing::ContainsRegex("tilebook.libs/|lib(c|m|gcc_s|stdc..)[.]so"));
  }

  const Words site{"env", "PYTHONPATH=site"};
  EXPECT_THAT(run(site + Words{"python3", "-c", "import tilebook; print(tilebook.Book.shipped().path)"}).out,
              HasSubstr("site/tilebook/_prefix"));
  add_gemm("64x640x64", {tiled(64, 5)});
  EXPECT_THAT(run(site + Words{"site/bin/tuner", "best", "--op", "gemm", "--shape", "64x640x64"}).out,
              HasSubstr("TILE=64"));
}

TEST_F(Python, PipStopsAtOnceWithTheCommandThatInstallsWhatIsMissing) {
  const Words configure{"env", "-u", "TILEBOOK_BUILD_DIR", "cmake", "-S", kPackage, "-B"};
  const Ran ran = run(configure + Words{"a", "-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON",
                                        "-DCMAKE_DISABLE_FIND_PACKAGE_benchmark=ON"});
  EXPECT_THAT(ran, Exits(1));
  EXPECT_THAT(ran.err, HasSubstr("sudo apt-get install libfmt-dev libbenchmark-dev\n"));
  EXPECT_THAT(run(configure + Words{"b", "-DCMAKE_CXX_COMPILER=NOTFOUND"}).err,
              HasSubstr("install g++ libsqlite3-dev"));
}

TEST_F(Python, TheTunerFindsTheNvrtcOfPyTorchsWheels) {
  // An empty file is enough to show where it is looked for.
  write("site/nvidia/cu13/lib/libnvrtc.so.13", "");
  const std::string script = "import tilebook._tuning as t; print(t._environment()['TILEBOOK_CUDA_WHEELS'])";
  const Ran ran = run({"env", "PYTHONPATH=site:" + kPackage, "python3", "-B", "-S", "-c", script});
  const std::string wheels(trim(ran.out));
  const Variable variable("TILEBOOK_CUDA_WHEELS", wheels);
  EXPECT_THAT(cuda_library_folders(), testing::Contains(testing::EndsWith("site/nvidia/cu13/lib")));
}

TEST_F(Python, AGpuSweepNeedsNoCompilerForTheHost) {
  if (!has_nvrtc()) GTEST_SKIP() << "there is no NVRTC";
  const Variable variable("TILEBOOK_CXX", "no-such-compiler");
  const Registry registry({builtin_kernels()});
  const Target hopper = target_for_arch("sm_90a");
  const Selection selection(registry, registry.op("nvfp4_linear"), hopper, {.buildable = toolkit_filter()});
  const Shape shape{16, 4096, 4096};
  Builder builder;
  EXPECT_THAT(selection.in_role(Role::baseline, shape), testing::IsEmpty());
  for (const auto& spaces : {selection.chosen(shape), selection.in_role(Role::reference, shape)})
    EXPECT_NO_THROW(builder.plan(list_variants(spaces, 1).at(0), hopper, shape));
}

}  // namespace
}  // namespace tilebook::test

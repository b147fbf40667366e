// The toolkits' own types and keywords, on the model and against the same bytes on a GPU.
#include <gmock/gmock.h>

#include "mistakes.hpp"

namespace tilebook::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::vector<std::string> kNames = {"narrow_floats", "addresses",     "ranks<2>",
                                         "ranks<4>",      "ranks_along_y", "no_clusters"};

void expect_narrow_floats(RawKernels& kernels) {
  EXPECT_THAT(
      kernels.words_from("narrow_floats", sizes(1, 32), 7, 1.0F),
      ElementsAre(0x3C003E00, 0x3C023C00, 0x3F823F80, 0x00017C00, 0x3E043E05, 0x414040C0, 0xBFC00000));
}

void expect_cuda(RawKernels& kernels) {
  expect_narrow_floats(kernels);
  struct alignas(16) {
    std::uint32_t words[32];
  } map{};
  map.words[31] = 7;
  EXPECT_THAT(kernels.words_from("addresses", sizes(1, 1), 2, map), ElementsAre(20, 7));
  EXPECT_THAT(kernels.words_from("ranks<2>", sizes(4, 1), 4), ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(kernels.words_from("ranks<4>", sizes(4, 1), 4), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(kernels.words_from("ranks<2>", sizes(4, 1, 0, 2), 4), ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(kernels.words_from("no_clusters", sizes(2, 1), 2), ElementsAre(0, 0));
  KernelCall upright = sizes(1, 1);
  upright.grid[1] = 4;
  EXPECT_THAT(kernels.words_from("ranks_along_y", upright, 4), ElementsAre(0, 1, 0, 1));
}

TEST(ModelLanguage, HasCudasTypesAndClusterDims) {
  RawKernels kernels("model:sm_90a", test_kernel("language.cu"), kNames);
  expect_cuda(kernels);
  EXPECT_THAT(error_of([&] { kernels.words_from("ranks<2>", sizes(4, 1, 0, 4), 4); }),
              HasSubstr("clusters of (4, 1, 1), but the kernel has __cluster_dims__(2, 1, 1)"));
  EXPECT_THAT(error_of([&] { kernels.words_from("ranks<4>", sizes(6, 1), 6); }),
              HasSubstr("not whole clusters of 4"));
}

TEST(ModelLanguage, HasHipsNarrowFloats) {
  RawKernels kernels("model:gfx950", test_kernel("narrow_floats.hpp"), {"narrow_floats"});
  expect_narrow_floats(kernels);
}

TEST(ModelLanguage, IsWhatNvrtcTakes) {
  CompileJob job = job_for(test_kernel("language.cu"), "sm_90a");
  job.entries = kNames;
  Binary binary;
  try {
    binary = nvrtc_compiler().compile(job);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  EXPECT_TRUE(binary.ok) << binary.log;
}

TEST(GpuLanguage, AgreesWithTheModel) {
  const std::string gpu = find_gpu("sm_90a");
  if (gpu.empty()) GTEST_SKIP() << "there is no sm_90a GPU";
  expect_cuda(RawKernels::of(gpu, "language.cu", kNames));
}

}  // namespace
}  // namespace tilebook::test

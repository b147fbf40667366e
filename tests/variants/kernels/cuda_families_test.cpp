#include <map>
#include <set>

#include "runner/compile/builder.hpp"
#include "runner/measure/worker.hpp"
#include "support/sandbox.hpp"
#include "variants/space/selection.hpp"

namespace tilebook::test {
namespace {

class CudaFamilies : public Sandbox {
 protected:
  std::vector<Variant> variants(const std::string& family, const std::string& arch, const Shape& shape,
                                std::size_t sample = 0) const {
    const Op& op = *registry_.family(family).op;
    return list_variants(Selection(registry_, op, target_for_arch(arch), {{family}}).chosen(shape), sample);
  }

  const Registry registry_{{builtin_kernels()}};
};

TEST_F(CudaFamilies, ThePortableFamilyOffersAHundredVariantsOnEachLeaderboardShape) {
  for (const Shape& shape : registry_.op("mxfp4_gemm").suites.at("leaderboard")) {
    for (const char* arch : {"sm_80", "sm_90a"})
      EXPECT_GE(variants("sm80_mxfp4_mma", arch, shape).size(), 100U) << format_shape(shape) << arch;
  }
}

TEST_F(CudaFamilies, EveryFamilyOffersSomethingAtAnySizeThatItIsFor) {
  for (const std::int64_t m : {1, 3, 8, 17, 33, 50, 100, 130, 200, 257, 333, 777, 1000, 2100, 4096, 9001}) {
    for (const auto& [n, k] :
         std::map<std::int64_t, std::int64_t>{{128, 256}, {1024, 4096}, {7168, 768}, {28672, 8192}}) {
      Words families;
      for (const std::string op : {"mxfp4", "dual", "mxfp4_linear", "nvfp4_linear"}) {
        families.insert(families.end(), {"sm80_" + op + "_mma", "sm90_" + op + "_wgmma"});
        if (m <= 32) families.push_back("sm90_" + op + "_stream");
        if (m <= 16 && op.ends_with("linear")) families.push_back("sm90_" + op + "_strip");
      }
      for (const std::string& family : families)
        EXPECT_FALSE(variants(family, "sm_90a", {m, n, k}).empty())
            << family << " at " << format_shape(Shape{m, n, k});
    }
  }
}

TEST_F(CudaFamilies, CompileWithNoGpu) {
  Builder builder;
  const std::map<std::string, std::vector<std::string>> families = {
      {"sm_80",
       {"sm80_mxfp4_mma", "sm80_dual_mma", "cuda_mxfp4_reference", "cuda_dual_reference", "cuda_mxfp4_floor",
        "sm80_mxfp4_linear_mma", "sm80_nvfp4_linear_mma"}},
      {"sm_120a", {"sm80_mxfp4_mma"}},
      {"sm_90a",
       {"sm90_mxfp4_stream", "sm90_dual_stream", "sm90_mxfp4_wgmma", "sm90_dual_wgmma", "cuda_mxfp4_cublaslt",
        "cuda_dual_cublaslt", "sm90_mxfp4_linear_stream", "sm90_nvfp4_linear_wgmma", "sm90_mxfp4_burst",
        "sm90_mxfp4_int8", "sm90_nvfp4_linear_strip"}}};
  if (!has_nvrtc()) GTEST_SKIP() << "there is no NVRTC";
  for (const auto& [arch, names] : families) {
    for (const std::string& family : names) {
      const Shape shape = {family.ends_with("wgmma") || family.ends_with("int8") ? 256 : 16, 3072, 7168};
      const std::vector<Variant> sample = variants(family, arch, shape, 2);
      EXPECT_FALSE(sample.empty()) << family;
      builder.build_each(sample, target_for_arch(arch), shape,
                         [](const Variant& variant, const BuildPlan&, const Built& built) {
                           EXPECT_EQ(built.error + built.warnings, "") << variant.name();
                           EXPECT_NE(built.image.binary + built.image.host_binary, "") << variant.name();
                         });
    }
  }
}

class GpuFamilies : public Sandbox {};

TEST_F(GpuFamilies, AreRightAtSmallRaggedAndLargeSizes) {
  if (!has_gpu()) GTEST_SKIP() << "no NVIDIA GPU";
  const std::map<std::string, Words> shapes = {
      {"mxfp4_gemm",
       {"1x16x64", "3x2896x576", "17x2112x7104", "67x7184x2112", "261x3088x1600", "1031x4112x1088",
        "261x3088x1664"}},
      {"nvfp4_dual_gemm", {"1x128x256", "13x2176x4352", "67x7040x768", "261x3200x1792", "1031x4224x1280"}},
      {"mxfp4_linear", {"3x2896x576", "67x7184x2112", "1031x4112x1088"}},
      {"nvfp4_linear", {"1x16x64", "17x2112x7104", "261x3088x1600", "777x7184x4160"}}};
  for (const auto& [op, list] : shapes) {
    for (const std::string& shape : list)
      EXPECT_THAT(tuner({"check", "--op", op, "--shape", shape, "--sample", "40"}), Exits(0)) << shape;
  }
}

using GpuLargeFamilies = CudaFamilies;

// Whatever is offered at any M may be guessed at these.
TEST_F(GpuLargeFamilies, AreRightOnAnOutputActivationsAndWeightsOfOver2To31Elements) {
  if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
  const Target target = find_devices().devices.front().target;
  for (const auto& [name, op] : registry_.ops()) {
    for (const Shape& shape :
         {Shape{66001, 32768, 256}, Shape{66001, 128, 32768}, Shape{17, 131088, 32768}}) {
      Words chosen;
      for (const Family* family : registry_.families(op)) {
        if (!family->large || !family->runs_on(target)) continue;
        const std::size_t before = chosen.size();
        for (const Shape& tuned :
             {Shape{8, 4096, std::min<std::int64_t>(shape[2], 2048)}, Shape{777, 5120, 8192}, shape}) {
          for (const Variant& variant : variants(family->name, target.arch, tuned, 4)) {
            const Recipe recipe = variant.resolve(target, shape);
            if (tuned[0] == 777 && !family->name.ends_with("stream_k")) break;
            const auto fits = [&](const Buffer& buffer) { return buffer.bytes(shape) < 20e9; };
            if (recipe.allows(shape) && std::ranges::all_of(recipe.buffers, fits))
              chosen.push_back(variant.name());
          }
        }
        EXPECT_GT(chosen.size(), before) << family->name << " at " << format_shape(shape);
      }
      if (chosen.empty()) continue;
      EXPECT_THAT(tuner(Words{"check", "--op", name, "--shape", format_shape(shape), "--variant"} + chosen),
                  Exits(0));
    }
  }
}

}  // namespace
}  // namespace tilebook::test

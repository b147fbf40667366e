// The families of the experts' ops, at the shapes where their paths change. tests/python/experts_test.py
// compares the ops with Transformers.
#include "support/sandbox.hpp"
#include "variants/space/selection.hpp"

namespace tilebook::test {
namespace {

class Experts : public Sandbox {
 protected:
  static Ran check(const std::string& device, const std::string& format, const std::string& activation,
                   const std::string& shape, const Words& more) {
    return tuner(Words{"check", "--device", device, "--op", format + "_experts", "--trait",
                       "activation=" + activation, "--shape", shape} +
                 more);
  }

  static Ran check_wgmma(const std::string& format, const std::string& activation, const std::string& shape,
                         const std::string& axes) {
    return check("model:sm_90a", format, activation, shape,
                 {"--variant", "sm90_" + format + "_experts_wgmma:" + axes});
  }
};

TEST_F(Experts, EveryFamilyOffersAFewVariantsThatTakeAnyNumberOfTokens) {
  const Registry registry({builtin_kernels()});
  const Op& op = registry.op("nvfp4_experts");
  for (const auto& [arch, family] : {std::pair("sm_90a", "sm90_nvfp4_experts_wgmma"),
                                     {"sm_86", "sm80_nvfp4_experts_mma"},
                                     {"sm_80", "cuda_nvfp4_experts_bf16"},
                                     {"gfx942", "hip_nvfp4_experts_portable"}}) {
    const Target target = target_for_arch(arch);
    for (Shape shape :
         {Shape{0, 32, 4, 2880, 2880}, {0, 128, 8, 2048, 768}, {0, 2, 2, 64, 64}, {0, 1024, 1, 7168, 256}}) {
      for (const std::int64_t m : {1, 2, 7, 9, 17, 33, 70, 130, 257, 777, 2048, 16384}) {
        shape[0] = m;
        const std::vector<Variant> variants =
            list_variants(Selection(registry, op, target, {{family}}).chosen(shape), 0);
        EXPECT_THAT(variants, testing::SizeIs(testing::AllOf(testing::Gt(0), testing::Le(30))))
            << family << " at " << format_shape(shape);
        Shape most = shape;
        most[0] = 16384;
        EXPECT_TRUE(std::ranges::any_of(
            variants, [&](const Variant& each) { return each.why_invalid(target, most).empty(); }))
            << family << " at " << format_shape(shape);
      }
    }
  }
}

// Ragged tiles of slots and of weights, and tiles that are all but empty.
TEST_F(Experts, TheCpuIsRight) {
  EXPECT_THAT(check("cpu", "mxfp4", "silu", "71x5x3x192x320", {}), Exits(0));
  EXPECT_THAT(check("cpu", "nvfp4", "relu2", "2x70x3x64x192", {"--sample", "1"}), Exits(0));
}

// Each number of tokens gives an expert another height. The last stage of K is half empty.
TEST_F(Experts, WgmmaIsRightAtEveryHeight) {
  for (const std::string tokens : {"20", "50", "120", "140", "310"}) {
    EXPECT_THAT(
        check_wgmma("mxfp4", "silu", tokens + "x2x1x64x64", "TILE_M=160,TILE_K=128,UP_N=192,DOWN_N=128"),
        Exits(0));
  }
}

// With so many slots the products read the counts from the first step, and there are more jobs than blocks.
TEST_F(Experts, WgmmaClaimsFurtherJobs) {
  EXPECT_THAT(check_wgmma("nvfp4", "relu2", "66x70x32x64x128", "TILE_M=8,TILE_K=64,UP_N=64,DOWN_N=64"),
              Exits(0));
}

// Up to 256 slots each block finds its own, also where an expert has several tiles. More are sorted first.
TEST_F(Experts, MmaIsRightWithAndWithoutASort) {
  for (const std::string shape : {"9x10x4x192x64", "70x3x4x192x64"}) {
    EXPECT_THAT(
        check("model:sm_80", "mxfp4", "silu", shape,
              {"--variant", "sm80_mxfp4_experts_mma:TILE_M=8,SLABS=2,STAGES=2,UP_WARPS_K=1,DOWN_WARPS_K=4"}),
        Exits(0));
  }
}

class GpuExperts : public Experts {
 protected:
  void SetUp() override {
    if (!has_gpu()) GTEST_SKIP() << "there is no GPU";
  }
};

TEST_F(GpuExperts, AreRightFromOneTokenTo16384) {
  const std::vector<Words> cases = {
      {"mxfp4", "gpt_oss", "1x32x4x2880x2880"},   {"nvfp4", "silu", "13x128x8x2048x768"},
      {"mxfp4", "gelu", "261x30x3x1088x832"},     {"nvfp4", "relu2", "1031x64x6x2688x1856"},
      {"nvfp4", "gelu_tanh", "77x1024x32x64x64"}, {"mxfp4", "silu", "16384x16x2x576x320"}};
  for (const Words& each : cases)
    EXPECT_THAT(check("cuda:0", each[0], each[1], each[2], {"--sample", "12"}), Exits(0)) << each[2];
}

// A family may say `large = true` once it has passed this.
TEST_F(GpuExperts, AreRightOnWeightsAndWorkspacesOfOver2To31Elements) {
  for (const std::string shape : {"67x272x8x4096x2048", "16384x8x32x4160x64"})
    EXPECT_THAT(check("cuda:0", "nvfp4", "silu", shape, {"--layout", "fragments", "--sample", "6"}), Exits(0))
        << shape;
}

}  // namespace
}  // namespace tilebook::test

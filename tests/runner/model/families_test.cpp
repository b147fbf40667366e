// Checks a seeded sample of every GPU family in the registry on the model of its oldest architecture.
#include <random>
#include <set>

#include "support/sandbox.hpp"
#include "variants/space/selection.hpp"

namespace tilebook::test {
namespace {

const Registry& registry() {
  static const Registry builtin({builtin_kernels()});
  return builtin;
}

Words gpu_families() {
  Words names;
  for (const auto& [name, op] : registry().ops()) {
    for (const Family* family : registry().families(op)) {
      if (family->backend != "cpu" && family->host_source.empty() && !family->is_triton())
        names.push_back(family->name);
    }
  }
  return names;
}

class EveryFamily : public Sandbox, public testing::WithParamInterface<std::string> {};

TEST_P(EveryFamily, IsRightOnTheModel) {
  const Family& family = registry().family(GetParam());
  const std::string arch = !family.arch.empty()       ? family.arch.front()
                           : family.backend == "cuda" ? "sm_80"
                                                      : "gfx950";
  // A family offers variants only for shapes that they suit, so they are drawn for the op's suites, or
  // else a small layer, and checked on less.
  const Target target = target_for_arch(arch);
  std::vector<Space> spaces;
  for (const auto& [name, suite] : family.op->suites) {
    for (const Shape& shape : suite) spaces.emplace_back(family, target, shape);
  }
  if (list_variants(spaces, 1, 1).empty()) spaces.emplace_back(family, target, Shape{16, 5120, 3072});
  std::ranges::shuffle(spaces, std::mt19937(1));
  std::set<std::string> checked;
  // The experts' families have further tests of their own.
  for (const Variant& variant : list_variants(spaces, family.op->name.ends_with("_experts") ? 1 : 3, 1)) {
    if (!checked.insert(variant.name()).second) continue;
    // The first that the variant takes, each with a ragged M. A plain reference is slow on fibers.
    std::vector<Shape> shapes = {{21, 256, 1536}, {5, 256, 1536},   {21, 256, 2048}, {133, 512, 2048},
                                 {4, 256, 512},   {512, 512, 2048}, {16, 256, 7168}};
    if (family.role != Role::candidate) shapes = {{3, 128, 256}};
    if (family.op->name.ends_with("_experts"))
      shapes = {{family.role == Role::candidate ? 7 : 1, 3, 2, 64, 64}};
    const auto shape = std::ranges::find_if(
        shapes, [&](const Shape& each) { return variant.why_invalid(target, each).empty(); });
    ASSERT_NE(shape, shapes.end()) << variant.name();
    EXPECT_THAT(tuner({"check", "--device", "model:" + arch, "--op", family.op->name, "--shape",
                       format_shape(*shape), "--variant", variant.name()}),
                Exits(0));
  }
  EXPECT_FALSE(checked.empty());
}

INSTANTIATE_TEST_SUITE_P(Builtin, EveryFamily, testing::ValuesIn(gpu_families()),
                         [](const auto& each) { return each.param; });

using RaggedTile = Sandbox;

// Rows that TMA fills with zeros cost several times as much as rows that it loads.
TEST_F(RaggedTile, LoadsOnlyTheTokensThatExist) {
  const auto check = [](const std::string& shape, const std::string& axes) {
    return tuner({"check", "--device", "model:sm_90a", "--op", "mxfp4_gemm", "--shape", shape, "--variant",
                  "sm90_mxfp4_wgmma:TILE_M=32,TILE_N=64,WARPGROUPS=1,TEAMS=1,TILE_K=256,GROUP=1,SPLIT_K=1,"
                  "IN_CLUSTER=true,STAGES=3,EVICT_FIRST=false," +
                      axes});
  };
  for (const std::string axes :
       {"MULTICAST=1,QUANTIZERS=0", "MULTICAST=2,QUANTIZERS=0", "MULTICAST=1,QUANTIZERS=2"}) {
    // One stage: 16 units of weights, and 5 tokens.
    EXPECT_THAT(check("5x128x256", axes).out,
                testing::HasSubstr("(" + std::to_string(16 * 544 + 5 * 2 * 256) + " bytes)"))
        << axes;
    EXPECT_THAT(check("67x128x1088", axes), Exits(0)) << axes;
  }
}

using ModelDevice = Sandbox;

TEST_F(ModelDevice, GivesNoTimesAndNoWinners) {
  EXPECT_THAT(tuner({"sweep", "--device", "model:sm_100a", "--op", "mxfp4_gemm", "--shape", "4x64x64"}),
              Refuses("model"));
  EXPECT_FALSE(std::filesystem::exists("tilebook.db"));
}

TEST_F(ModelDevice, RefusesAnUnknownArchitecture) {
  for (const char* device : {"model", "model:cpu", "model:sm_1"}) {
    EXPECT_THAT(tuner({"check", "--device", device, "--op", "mxfp4_gemm", "--shape", "4x64x64"}),
                Refuses("sm_90a"));
  }
}

}  // namespace
}  // namespace tilebook::test

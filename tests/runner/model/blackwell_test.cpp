// The sm_100a families on the model, as they are and with faults planted in them.
#include <fmt/core.h>

#include <set>

#include "support/sandbox.hpp"
#include "variants/core/text.hpp"
#include "variants/space/selection.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

const Registry& registry() {
  static const Registry builtin({builtin_kernels()});
  return builtin;
}

Words check(const std::string& op, const std::string& shape) {
  return {"check", "--device", "model:sm_100a", "--op", op, "--shape", shape};
}

using Blackwell = Sandbox;

TEST_F(Blackwell, PresetsLaunchAsTheEntryDoes) {
  struct Row {
    std::string shape;
    std::int64_t blocks, cluster, stages, shared_bytes;
  };
  for (const Row& row : {Row{"256x4096x7168", 128, 2, 5, 194560},
                         {"512x4096x7168", 128, 1, 4, 221184},
                         {"256x3072x4096", 96, 2, 5, 194560},
                         {"512x3072x7168", 96, 1, 4, 221184}}) {
    const Shape shape = parse_shape(row.shape);
    const Variant preset = registry().variant("sm100_dual:entry_" + row.shape);
    const Step step = preset.resolve(target_for_arch("sm_100a"), shape).steps.at(0);
    EXPECT_EQ(preset.why_invalid(target_for_arch("sm_100a"), shape), "");
    EXPECT_EQ(step.grid[0].evaluate(shape) * step.grid[1].evaluate(shape), row.blocks);
    EXPECT_EQ(step.cluster[0].evaluate(shape), row.cluster);
    EXPECT_EQ(step.block[0].evaluate(shape), 192);
    EXPECT_EQ(step.smem.evaluate(shape), row.shared_bytes);
    EXPECT_THAT(preset.params(), HasSubstr(fmt::format("STAGES={},", row.stages)));
  }
}

// Six copies fill a stage, and all stages are in flight before the first lands. Three tiles of M need a spare
// block.
TEST_F(Blackwell, PresetsAreRightAndKeepEveryStageInFlight) {
  const Ran ran =
      tuner(check("nvfp4_dual_gemm", "300x128x2816") +
            Words{"--variant", "sm100_dual:entry_256x4096x7168", "sm100_dual:entry_512x4096x7168"});
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.out, HasSubstr("8 blocks, 8 resident; most loads in flight in a block: 30 (194560 bytes)"));
  EXPECT_THAT(ran.out, HasSubstr("3 blocks, 3 resident; most loads in flight in a block: 24 (221184 bytes)"));
}

// Rows that TMA fills with zeros cost several times as much as rows that it loads.
TEST_F(Blackwell, LoadsOnlyTheRowsThatExist) {
  // One stage: 5 rows of A and 128 of each B, of 128 bytes, and three sets of scales.
  EXPECT_THAT(
      tuner(check("nvfp4_dual_gemm", "5x128x256") + Words{"--variant", "sm100_dual:entry_512x4096x7168"}).out,
      HasSubstr(fmt::format("({} bytes)", (5 + 2 * 128) * 128 + 3 * 2048)));
}

struct Sample {
  std::string family, shape;
  std::size_t count;
};

class EveryAxisValue : public Sandbox, public testing::WithParamInterface<Sample> {};

TEST_P(EveryAxisValue, IsRight) {
  const auto& [name, shape, count] = GetParam();
  const Family& family = registry().family(name);
  std::set<std::string> missing;
  for (const Axis& axis : family.axes) {
    for (const std::string& text : axis.texts) missing.insert(axis.name + "=" + text);
  }
  Words variants = {"--variant"};
  for (const Variant& variant :
       list_variants({Space(family, target_for_arch("sm_100a"), parse_shape(shape))}, count, 1)) {
    const std::string params = variant.params();
    for (const std::string_view setting : split(params, ',')) missing.erase(std::string(setting));
    variants.push_back(variant.name());
  }
  EXPECT_THAT(missing, testing::IsEmpty());
  EXPECT_THAT(tuner(check(family.op->name, shape) + variants), Exits(0));
}

// Each has a partial tile of M, and a K that takes its deepest pipeline round twice (when not split, for
// mxfp4).
INSTANTIATE_TEST_SUITE_P(Sm100, EveryAxisValue,
                         testing::Values(Sample{"sm100_dual", "70x512x3072", 6},
                                         Sample{"sm100_dual_pair", "200x128x4096", 7},
                                         Sample{"sm100_dual_split_k", "140x128x10496", 5},
                                         Sample{"sm100_mxfp4", "133x80x8512", 5}),
                         [](const auto& each) { return each.param.family; });

TEST_F(Blackwell, FewerStepsThanStagesAndOneRow) {
  EXPECT_THAT(
      tuner(check("nvfp4_dual_gemm", "1x128x256") + Words{"--variant", "sm100_dual:entry_256x3072x4096"}),
      Exits(0));
  EXPECT_THAT(tuner(check("mxfp4_gemm", "1x16x64") + Words{"--family", "sm100_mxfp4", "--sample", "1"}),
              Exits(0));
}

// `from` becomes `to` in a file of parts/sm100, and the check must fail with `report`.
struct PlantedFault {
  std::string name, file, from, to, report;
  std::string params = "entry_256x4096x7168";
};

void PrintTo(const PlantedFault& fault, std::ostream* out) { *out << fault.name; }
void PrintTo(const Sample& sample, std::ostream* out) { *out << sample.shape; }

class Planted : public Sandbox, public testing::WithParamInterface<PlantedFault> {};

TEST_P(Planted, IsCaught) {
  const PlantedFault& fault = GetParam();
  for (const std::string folder : {"layouts", "parts/sm100", "families/sm100/dual"}) {
    fs::create_directories("mine/" + folder);
    fs::copy(builtin_kernels() / folder, "mine/" + folder);
  }
  fs::copy(builtin_kernels() / "families/sm100/dual.toml", "mine/families/sm100");
  edit("mine/families/sm100/dual/family.toml", "\"sm100_dual\"", "\"faulty\"");
  edit("mine/parts/sm100/" + fault.file, fault.from, fault.to);
  const Ran ran = tuner(check("nvfp4_dual_gemm", "130x128x2816") +
                        Words{"--kernels", "mine", "--variant", "faulty:" + fault.params});
  EXPECT_THAT(ran, Exits(1));
  EXPECT_THAT(ran.out, testing::ContainsRegex(fault.report));
}

const std::string kWrong = "^wrong .*out of tolerance";
const std::string kPlace = R"(: block \([0-9, ]+\), warp [0-9], lane [0-9]+ at .*kernel.cu:[0-9]+)";
const std::string kHalfOfTensorMemory =
    "TILE_N=64,TILE_K=256,STAGES=2,MMA=two,ORDER=n,CLUSTER=1,EPILOGUE=rows,EPILOGUE_WARPS=4,EVICT_A=first,"
    "EVICT_B=first,PROMOTE_B=0";

const PlantedFault kFaults[] = {
    {"NoWaitForFull", "pipeline.hpp", "wait(barriers_.full[at.stage], at.parity);", "",
     "race: this (reads|writes) shared memory.*" + kPlace},
    {"NoWaitForEmpty", "pipeline.hpp", "if (step >= kStages) wait", "if (false) wait",
     "one arrival too many.*" + kPlace},
    {"NoWaitForSums", "pipeline.hpp", "wait(barriers_.done, 0);", "", kWrong + "|tensor memory"},
    {"WrongPhaseOfFull", "pipeline.hpp", "full[at.stage], at.parity)", "full[at.stage], 0)",
     "race: .*" + kPlace},
    {"WrongPhaseOfEmpty", "pipeline.hpp", "at.parity ^ 1", "at.parity", "one arrival too many.*" + kPlace},
    {"TooManyBytes", "pipeline.hpp", "[at.stage]), bytes)", "[at.stage]), bytes + 16)",
     "deadlock: .*lacks 0 of 1 arrivals and 16 bytes"},
    {"TooFewBytes", "pipeline.hpp", "[at.stage]), bytes)", "[at.stage]), bytes - kScaleBytes)",
     "race: .* has landed|deadlock"},
    {"OneArrivalForACluster", "pipeline.hpp", "Config::kSharing / kCtas", "1", "race: |deadlock|too many"},
    {"NoClusterBarrier", "pipeline.hpp", "if constexpr (Config::kCluster > 1)", "if constexpr (false)",
     "is not initialized|has ended"},
    {"NoDealloc", "pipeline.hpp", "if (warp_ == 1) ptx::tcgen05_dealloc", "if (false) ptx::tcgen05_dealloc",
     "left allocated by pipeline.hpp"},
    {"EarlyDealloc", "pipeline.hpp", "finish() const {\n    sync();", "finish() const {",
     "tensor memory|has ended"},
    {"TensorMemoryAtZero", "pipeline.hpp", "tensor_memory_ = barriers.tensor_memory", "tensor_memory_ = 0",
     "are not allocated" + kPlace, kHalfOfTensorMemory},
    {"NoFenceBeforeLoads", "pipeline.hpp", "ptx::tcgen05_fence_after_sync();\n    return", "return",
     "no tcgen05.fence::after_thread_sync"},
    {"AnotherWarpsLanes", "pipeline.hpp", "(warp_ % 4 * 32 << 16)", "0", "this warp may read lanes"},
    {"WrongScaleColumn", "pipeline.hpp", "n % kAtomRows / 32", "0", kWrong},
    {"SumsNotCleared", "pipeline.hpp", "step > 0 || i > 0", "true", kWrong},
    {"CollectorNotFilled", "pipeline.hpp", "ptx::Collector::fill", "ptx::Collector::discard",
     "collector.*" + kPlace},
    {"WrongStride", "descriptors.hpp", "start, 1024, 2", "start, 512, 2", kWrong},
    {"WrongSwizzle", "descriptors.hpp", "start, 1024, 2", "start, 1024, 4", kWrong},
    {"NoVersionBits", "descriptors.hpp", "kVersion = 1", "kVersion = 0",
     "reserved value: bits 46 to 48.*" + kPlace},
    {"WrongOperandType", "descriptors.hpp", "kE2m1 = 1", "kE2m1 = 5",
     "reserved value: the instruction descriptor"},
    {"NoRowGuard", "epilogue.hpp", "m + row < rows && ", "", "out of bounds: a write of 4 bytes.*" + kPlace}};

INSTANTIATE_TEST_SUITE_P(Sm100, Planted, testing::ValuesIn(kFaults),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace tilebook::test

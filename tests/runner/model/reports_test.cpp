// What the engine catches, and what it says.
#include <gmock/gmock.h>

#include <set>

#include "mistakes.hpp"

namespace tilebook::test {
namespace {

using testing::HasSubstr;
using Words = std::vector<std::uint32_t>;

const std::vector<Mistake> kMistakes = {
    {"global_read",
     "out of bounds: a read of 4 bytes at offset 4096 of a buffer of 4096 bytes: block (0, 0, 0), warp 2, "
     "lane 6"},
    {"global_struct_write", "out of bounds: a write of 16 bytes at offset -16"},
    {"shared_write", "out of bounds: 4 bytes at offset 4096 of 4096 bytes of shared memory"},
    {"misaligned_vector", "misaligned: an access at an address that is a multiple of only 8"},
    {"misaligned_copy", "a multiple of only 4"},
    {"split_barrier", "deadlock: block (0, 0, 0), warp 0, lane 0 waits in bar.sync"},
    {"partial_mma", "mma.sync needs all 32 lanes of the warp, but has 0xfffffffd"},
    {"early_cp_async_read", "race: this reads shared memory"},
    {"no_proxy_fence", "no proxy fence after the store"},
    {"early_stage_reuse", "race: this writes shared memory"},
    {"copy_outlives_block", "a block that has ended"},
    {"barrier_written_over", "has been written over"},
    {"unknown_policy", "reserved value: 0x0 is no cache policy"},
    {"endless_poll", "waits in a loop that polls memory"},
    {"huge_local_array", "of local memory"}};

Mistakes& kernels() {
  static Mistakes loaded("model:sm_90a", "mistakes.cu", kMistakes,
                         {"fill", "follow", "reverse", "take_turns", "grid_barrier"});
  return loaded;
}

TEST(ModelReports, NameEachMistakeAndItsLine) { kernels().expect_each_reported(); }

TEST(ModelReports, AnOverlappingStepMustWaitBeforeItReadsWhatWasWritten) {
  const auto run = [](int wrong, bool overlap) {
    const Memory data = kernels().fresh_data();
    KernelCall call = sizes(1, 128);
    kernels().launch("fill", call, data.data(), 0);
    call.overlap = overlap;
    return error_of([&] { kernels().launch("follow", call, data.data(), wrong); });
  };
  EXPECT_THAT(run(1, true), HasSubstr("without waiting for that step"));
  EXPECT_EQ(run(0, true), "");
  EXPECT_EQ(run(1, false), "");
}

TEST(ModelReports, LaunchesThatTheChipRefusesAreRefused) {
  EXPECT_THAT(kernels().report_of("fill", 0, sizes(1, 1025)), HasSubstr("1025 threads"));
  EXPECT_THAT(kernels().report_of("fill", 0, sizes(1, 32, 228 << 10)), HasSubstr("bytes of shared memory"));
  EXPECT_THAT(kernels().report_of("fill", 0, sizes(3, 32, 0, 2)), HasSubstr("not whole clusters"));
  EXPECT_THAT(kernels().report_of("reverse", 0, sizes(1, 128, 227 << 10)),
              HasSubstr("this variable takes the block's shared memory to"));
}

TEST(ModelReports, TensorMapsThatTheDriverRefusesAreRefused) {
  const Memory data = kernels().fresh_data();
  const auto refusal = [&](auto change) {
    TensorMapCall map{.base = data.data(),
                      .rank = 3,
                      .shape = {128, 8, 1},
                      .strides = {128, 1024},
                      .box = {64, 8, 1},
                      .swizzle = 64};
    change(map);
    TensorMapBytes bytes{};
    return error_of([&] { kernels().device().encode(map, bytes); });
  };
  EXPECT_EQ(refusal([](auto& /*map*/) {}), "");
  EXPECT_THAT(refusal([](auto& map) { map.strides[0] = 136; }), HasSubstr("strides"));
  EXPECT_THAT(refusal([](auto& map) { map.box[1] = 257; }), HasSubstr("1 to 256"));
  EXPECT_THAT(refusal([](auto& map) { map.swizzle = 32; }), HasSubstr("as wide as its swizzle"));
  EXPECT_THAT(refusal([](auto& map) { map.dtype = DType::e2m1; }), HasSubstr("sm_100"));
}

TEST(ModelReports, AnArchitectureLacksLaterInstructions) {
  RawKernels ampere("model:sm_80", test_kernel("mistakes.cu"), {"fill"});
  EXPECT_THAT(error_of([&] { ampere.launch("fill", sizes(1, 32), nullptr, 0); }),
              HasSubstr("sm_80 has no griddepcontrol"));
}

TEST(ModelReports, RawAssemblyIsRefusedByItsLine) {
  CompileJob job = job_for("tilebook/gpu.hpp", "sm_90a");
  job.epilogue = "#line 40 \"mine.cu\"\n__global__ void f() {\n  asm volatile(\"nop\");\n}\n";
  const Binary binary = model_compiler().compile(job);
  EXPECT_FALSE(binary.ok);
  EXPECT_THAT(binary.log, testing::ContainsRegex(
                              "mine.cu:41:[0-9]+: error: the instruction model cannot run raw assembly"));
}

TEST(ModelScheduler, AMissingBarrierGivesAWrongAnswer) {
  Words reversed(1024);
  for (unsigned i = 0; i < reversed.size(); ++i) reversed[i] = i ^ 127;
  for (const int wrong : {0, 1}) {
    const Memory data = kernels().fresh_data();
    kernels().launch("reverse", sizes(8, 128, 512), data.data(), wrong);
    EXPECT_EQ(kernels().download<std::uint32_t>(data) == reversed, wrong == 0);
  }
}

TEST(ModelScheduler, TheSeedDecidesTheOrderOfBlocksAndWarps) {
  const auto order = [](std::uint64_t seed) {
    const Memory data = kernels().fresh_data(seed);
    kernels().launch("take_turns", sizes(4, 128), data.data(), 0);
    return kernels().download<std::uint32_t>(data);
  };
  std::set<std::uint32_t> first_warps;
  for (std::uint64_t seed = 0; seed < 200; ++seed) first_warps.insert(order(seed)[1]);
  EXPECT_EQ(first_warps.size(), 16);
  EXPECT_EQ(order(7), order(7));
}

// 100 KiB each lets two blocks share each of an H100's 132 multiprocessors.
TEST(ModelScheduler, AsManyBlocksAreResidentAsOnTheChip) {
  EXPECT_EQ(kernels().report_of("grid_barrier", 0, sizes(264, 1, 100 << 10)), "");
  EXPECT_THAT(kernels().report_of("grid_barrier", 0, sizes(265, 1, 100 << 10)), HasSubstr("deadlock"));
}

}  // namespace
}  // namespace tilebook::test

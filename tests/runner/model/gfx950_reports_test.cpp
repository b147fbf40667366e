// What the model of gfx950 catches, and what it says.
#include <gmock/gmock.h>

#include "mistakes.hpp"

namespace tilebook::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

const std::vector<Mistake> kMistakes = {
    {"no_barrier_before_reading", "with no barrier between"},
    {"no_barrier_before_reuse", "with no barrier between"},
    {"barrier_without_a_wait", "s_barrier does not wait for a store"},
    {"no_wait_for_a_load", "has landed"},
    {"barrier_in_a_branch", "the wave has diverged: s_barrier"},
    {"mfma_in_a_branch", "needs the lanes 0xffffffffffffffff, but has 0x7fffffffffffffff"},
    {"lds_write", "out of bounds: 4 bytes at offset 4096 of 4096 bytes"},
    {"global_read",
     "a read of 4 bytes at offset 4096 of a buffer of 4096 bytes: workgroup (0, 0, 0), wave 1, lane 6"},
    {"long_descriptor", "out of bounds: a read of 4 bytes at offset 4096"},
    {"scalar_offset", "not confirmed: only the scalar offset of 4"},
    {"split_dword", "not confirmed: 4 bytes at offset 60 lie across the end"},
    {"misaligned", "a multiple of only 2"},
    {"no_flags", "reserved value: 0x0 are not the flags of a raw buffer"}};

Mistakes& kernels() {
  static Mistakes loaded("model:gfx950", "gfx950_mistakes.hip", kMistakes,
                         {"hand_off", "volatile_hand_off", "grid_barrier", "smallest_scale"});
  return loaded;
}

TEST(Gfx950Reports, NameEachMistakeAndItsLineWhateverTheSeed) {
  for (std::uint64_t seed = 0; seed < 4; ++seed) kernels().expect_each_reported(seed);
}

TEST(Gfx950Reports, AHandOffNeedsAReleaseAndAnAcquire) {
  EXPECT_EQ(kernels().report_of("hand_off", 0, sizes(2, 64)), "");
  EXPECT_THAT(kernels().report_of("hand_off", 1, sizes(2, 64)),
              AllOf(HasSubstr("what workgroup (1, 0, 0) wrote"), HasSubstr("nor released")));
  EXPECT_THAT(kernels().report_of("hand_off", 2, sizes(2, 64)), HasSubstr("nor after an acquire"));
}

TEST(Gfx950Reports, AVolatileAccessIsAsGoodAsAnAtomicOne) {
  EXPECT_EQ(kernels().report_of("volatile_hand_off", 0, sizes(2, 64)), "");
  EXPECT_THAT(kernels().report_of("volatile_hand_off", 1, sizes(2, 64)), HasSubstr("nor released"));
}

// LDS comes in blocks of 1280 bytes, so a compute unit's 160 KiB hold three workgroups of 42 blocks but not
// of 43.
TEST(Gfx950Reports, AsManyWorkgroupsAreResidentAsOnTheChip) {
  EXPECT_EQ(kernels().report_of("grid_barrier", 0, sizes(3 * 256, 1, 42 * 1280)), "");
  EXPECT_THAT(kernels().report_of("grid_barrier", 0, sizes(2 * 256 + 1, 1, 42 * 1280 + 1)),
              HasSubstr("deadlock"));
  EXPECT_THAT(kernels().report_of("grid_barrier", 0, sizes(1, 1, (160 << 10) + 1)),
              HasSubstr("gfx950 allows 1 to 163840"));
}

TEST(Gfx950Reports, AResultThatTheDocumentsLeaveOpenIsDrawnAndCounted) {
  const auto results = [](int wrong) {
    const Memory data = kernels().fresh_data();
    kernels().launch("smallest_scale", sizes(1, 64), data.data(), wrong);
    return kernels().download<std::uint32_t>(data);
  };
  EXPECT_THAT(results(0), testing::Each(0));
  EXPECT_THAT(kernels().device().remarks(), testing::Not(HasSubstr("undocumented")));
  EXPECT_THAT(results(1), testing::Contains(testing::Ne(0)));
  EXPECT_THAT(kernels().device().remarks(), HasSubstr("64 undocumented results"));
}

}  // namespace
}  // namespace tilebook::test

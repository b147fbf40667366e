#include "variants/core/target.hpp"

#include <gmock/gmock.h>

#include <tilebook/error.hpp>

namespace tilebook {
namespace {

TEST(Arch, AFamilySuffixMeansLaterChipsOfTheSameGeneration) {
  for (const char* arch : {"sm_100a", "sm_100f", "sm_103a"})
    EXPECT_TRUE(arch_matches("sm_100f", arch)) << arch;
  for (const char* arch : {"sm_90a", "sm_100", "sm_110a", "sm_120a", "gfx1100"})
    EXPECT_FALSE(arch_matches("sm_100f", arch)) << arch;
  EXPECT_TRUE(arch_matches("sm_120f", "sm_121a"));
  EXPECT_FALSE(arch_matches("sm_103f", "sm_100a"));
  EXPECT_FALSE(arch_matches("sm_100a", "sm_103a"));
  EXPECT_TRUE(arch_matches("sm_80", "sm_121a"));
  EXPECT_FALSE(arch_matches("sm_89", "sm_87"));
}

TEST(Arch, ASpellingThatCouldMatchNothingIsNoArchitecture) {
  for (const char* arch : {"sm_", "sm_9", "sm_80a", "sm_90f", "sm_100b", "sm_100af"})
    EXPECT_FALSE(is_cuda_arch(arch)) << arch;
}

TEST(Arch, TodaysCardsAreTargets) {
  for (const auto& [arch, cc] : {std::pair("sm_87", 87),
                                 {"sm_100f", 100},
                                 {"sm_103", 103},
                                 {"sm_110", 110},
                                 {"sm_110a", 110},
                                 {"sm_121", 121},
                                 {"sm_121a", 121},
                                 {"gfx1200", 0},
                                 {"gfx1201", 0}}) {
    const Target target = target_for_arch(arch);
    EXPECT_EQ(target.arch, arch);
    EXPECT_EQ(target[Limit::cc], cc) << arch;
    EXPECT_EQ(target[Limit::warp], 32) << arch;
  }
  EXPECT_THROW(target_for_arch("sm_87a"), Error);
}

}  // namespace
}  // namespace tilebook

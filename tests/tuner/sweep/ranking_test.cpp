#include "tuner/sweep/ranking.hpp"

#include <gmock/gmock.h>

namespace tilebook {
namespace {

using testing::ElementsAre;

Finalist timed(const std::string& name, std::vector<float> samples, bool winner = false) {
  return {.measurement = {.variant = {name}, .timing = summarize(std::move(samples))}, .winner = winner};
}

std::vector<std::string> order(const std::vector<Finalist>& finalists, const ScreenedTimes& screened = {}) {
  std::vector<std::string> names;
  for (const Finalist& finalist : rank(finalists, screened)) names.push_back(finalist.measurement.name());
  return names;
}

TEST(Noise, IsOverlappingIntervalsOrOnePercent) {
  EXPECT_TRUE(within_noise({100, 90, 110}, {115, 110, 120}));
  EXPECT_TRUE(within_noise({100, 100, 100}, {100.9, 100.9, 100.9}));
  EXPECT_FALSE(within_noise({101.1, 101.1, 101.1}, {100, 100, 100}));
}

TEST(Ranking, TheWinnerSoFarStaysAheadOnlyWithinNoise) {
  EXPECT_THAT(order({timed("old", {100.9F}, true), timed("new", {100})}), ElementsAre("old", "new"));
  EXPECT_THAT(order({timed("old", {99, 105, 106}, true), timed("new", {100})}), ElementsAre("old", "new"));
  EXPECT_THAT(order({timed("old", {102}, true), timed("new", {100})}), ElementsAre("new", "old"));
  Finalist unconfirmed = timed("old", {100.9F}, true);
  unconfirmed.provisional = true;
  EXPECT_THAT(order({unconfirmed, timed("new", {100})}), ElementsAre("new", "old"));
}

TEST(Ranking, WithinThreePercentTheOneThatIsFasterOnOtherTypicalInputsWins) {
  const auto both = [](const std::string& name, float time_us, double typical_us, bool winner = false) {
    Finalist finalist = timed(name, {time_us}, winner);
    finalist.typical_us["outliers"] = typical_us;
    return finalist;
  };
  EXPECT_THAT(order({both("a", 100, 150), both("b", 102.9F, 110), both("c", 103.1F, 100)}),
              ElementsAre("b", "a", "c"));
  EXPECT_THAT(order({both("old", 100, 150, true), both("new", 102, 110)}), ElementsAre("new", "old"));
  EXPECT_THAT(order({both("old", 102, 110, true), both("new", 100, 150)}), ElementsAre("old", "new"));
  EXPECT_THAT(order({both("old", 100, 102, true), both("new", 100.5F, 100)}), ElementsAre("old", "new"));
  EXPECT_EQ(data_dependence(both("a", 100, 109)), "");
  EXPECT_EQ(data_dependence(both("a", 100, 111)), "1.11x as long on outliers");
}

TEST(Ranking, ScreeningBreaksATieAndNothingWider) {
  const ScreenedTimes screened = {{{"a"}, 95}, {{"b"}, 90}, {{"c"}, 94.9}};
  EXPECT_THAT(order({timed("a", {100}), timed("b", {100.9F})}, screened), ElementsAre("b", "a"));
  EXPECT_THAT(order({timed("a", {100}), timed("b", {101.1F})}, screened), ElementsAre("a", "b"));
  EXPECT_THAT(order({timed("a", {100}), timed("c", {100.9F})}, screened), ElementsAre("a", "c"));
  EXPECT_THAT(order({timed("a", {100}, true), timed("b", {100.9F})}, screened), ElementsAre("a", "b"));
}

TEST(Ranking, EachLayoutIsRankedByItselfWithBaselinesLastAndFailuresLeftOut) {
  std::vector<Finalist> all = {timed("baseline", {1}), timed("wrong", {2}), timed("plain", {9}),
                               timed("packed", {20}, true)};
  all[0].measurement.role = Role::baseline;
  all[1].measurement.status = Status::wrong;
  all[3].measurement.layout = "packed";
  EXPECT_THAT(order(all), ElementsAre("packed", "plain", "baseline"));
}

}  // namespace
}  // namespace tilebook

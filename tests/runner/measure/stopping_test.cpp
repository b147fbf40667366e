#include "runner/measure/stopping.hpp"

#include <gmock/gmock.h>

#include <vector>

namespace tilebook {
namespace {

// How many samples a variant gets in all, if each takes `time_us`.
std::size_t screened(float time_us, Pace pace) {
  std::vector<float> taken;
  while (const int more = screening_samples(taken, time_us, pace)) {
    taken.insert(taken.end(), more, time_us);
    pace.seconds -= more * time_us * 1e-6;
  }
  return taken.size();
}

TEST(Stopping, AVariantGetsFewerSamplesTheMoreClearlyItLoses) {
  EXPECT_EQ(screened(10, {}), 7U);
  EXPECT_EQ(screened(11.4F, {10}), 7U);
  EXPECT_EQ(screened(11.6F, {10}), 3U);
  EXPECT_EQ(screened(1900, {10}), 3U);
  EXPECT_EQ(screened(2100, {10}), 1U);
  EXPECT_EQ(screened(2100, {1000}), 3U);
}

TEST(Stopping, OneFastSampleKeepsAVariantInTheRace) {
  EXPECT_EQ(screening_samples(std::vector<float>{50, 10, 50}, 50, {10}), 4);
}

TEST(Stopping, OnlySlowCallsGiveUpSamplesForATimeLimit) {
  EXPECT_EQ(screened(10, {.seconds = -1}), 7U);
  EXPECT_EQ(screened(3e5, {.seconds = -1}), 1U);
  EXPECT_EQ(screened(3e5, {.seconds = 1.3}), 4U);
  const std::vector<double> slow = {3e5, 4e5};
  EXPECT_THAT(final_rounds(slow, 10, true, {.seconds = -1}), testing::FieldsAre(15, 1));
  EXPECT_THAT(final_rounds(slow, 3e5, true, {}), testing::FieldsAre(7, 1));
  EXPECT_THAT(final_rounds(slow, 3e5, true, {.seconds = -1}), testing::FieldsAre(3, 0));
}

TEST(Stopping, HeavyKernelsBringAGpuToItsPowerCapBeforeTheyAreTimed) {
  const std::vector<double> calls(5, 300);  // a sample lasts 1 ms
  EXPECT_EQ(final_rounds(calls, 300, true, {}).untimed, 14);
  EXPECT_EQ(final_rounds(calls, 5, true, {}).untimed, 1);
  EXPECT_EQ(final_rounds(calls, 300, false, {}).untimed, 1);
}

}  // namespace
}  // namespace tilebook

#include "runner/measure/stopping.hpp"

#include <algorithm>
#include <cmath>

namespace tilebook {
namespace {

constexpr int kFirstSamples = 3;
constexpr int kMoreSamples = 4;
constexpr double kClearLoser = 1.15;  // times the best so far
constexpr double kHopeless = 3;       // likewise
constexpr int kFinalRounds = 15;
constexpr int kSlowFinalRounds = 7;
constexpr double kSlowUs = 2000;

// A GPU runs a heavy kernel at its boost clock for 30 to 70 ms, and then slows down to its power cap. Shorter
// calls wait too much to get there.
constexpr double kHeavyUs = 15;
constexpr double kHeatingUs = 70'000;

int affordable(Pace pace, double round_us, int least, int most) {
  return static_cast<int>(std::clamp<double>(pace.seconds * 1e6 / round_us, least, most));
}

}  // namespace

int screening_samples(std::span<const float> taken, double call_us, Pace pace) {
  const bool slow = call_us > kSlowUs;
  const bool has_rival = pace.best_us > 0;
  if (taken.empty()) {
    if (!slow) return kFirstSamples;
    return has_rival && call_us > kHopeless * pace.best_us ? 1 : affordable(pace, call_us, 1, kFirstSamples);
  }
  if (taken.size() > kFirstSamples || (has_rival && std::ranges::min(taken) > kClearLoser * pace.best_us))
    return 0;
  return slow ? affordable(pace, call_us, 0, kMoreSamples) : kMoreSamples;
}

FinalRounds final_rounds(std::span<const double> calls_us, double fastest_us, bool gpu, Pace pace) {
  double round_us = 0;
  for (const double call_us : calls_us) round_us += std::max(call_us, kFinalSampleUs);
  const int untimed = gpu && fastest_us >= kHeavyUs ? static_cast<int>(std::ceil(kHeatingUs / round_us)) : 1;
  if (fastest_us < kSlowUs) return {kFinalRounds, untimed};
  const int rounds = affordable(pace, round_us, calls_us.size() > 1 ? 3 : 1, kSlowFinalRounds);
  return {rounds, rounds == kSlowFinalRounds ? untimed : 0};
}

}  // namespace tilebook

// How many samples a variant gets. docs/timing.md has the same rules as a table.
#pragma once

#include <span>

namespace tilebook {

constexpr double kScreenSampleUs = 400;
constexpr double kFinalSampleUs = 1000;

/// What a request for times may go by, to save some.
struct Pace {
  double best_us = 0;    // the time to beat, if there is one
  double seconds = 1e9;  // that are left; only slow calls give up samples for that
};

/// The samples to take next when screening a variant whose call takes about `call_us`: 0 to stop.
int screening_samples(std::span<const float> taken, double call_us, Pace pace);

struct FinalRounds {
  int timed;
  int untimed;  // these come first
};

/// For finalists whose calls take about this long. A floor's time is among `calls_us` but not the fastest.
FinalRounds final_rounds(std::span<const double> calls_us, double fastest_us, bool gpu, Pace pace);

}  // namespace tilebook

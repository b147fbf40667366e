// Random numbers for input sets. They depend on a key alone, so any thread can make any element.
#pragma once

#include <tilebook/kernel.hpp>

namespace tilebook {

// SplitMix64.
class Random {
 public:
  TB_FN Random(u64 seed, u64 stream, u64 index) : state_(mix(mix(mix(seed) + stream) + index)) {}

  TB_FN u64 bits() { return mix(state_ += 0x9E3779B97F4A7C15ULL); }

  // From `low` to `high`, both included.
  TB_FN int between(int low, int high) {
    return low + static_cast<int>((bits() >> 32) * (high - low + 1) >> 32);
  }

  // In [0, 1).
  TB_FN float uniform() { return static_cast<float>(bits() >> 40) / 16777216.0F; }

  // Close to standard normal, with no library: the sum of eight uniform numbers, which reaches 4.9
  // deviations.
  TB_FN float normal() {
    int sum = 0;
    for (int half = 0; half < 2; ++half) {
      const u64 word = bits();
      for (int i = 0; i < 64; i += 16) sum += static_cast<int>((word >> i) & 0xFFFF);
    }
    return static_cast<float>(sum - 4 * 0xFFFF) / 53510.0F;
  }

 private:
  static TB_FN u64 mix(u64 x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL;
    return x ^ (x >> 31);
  }

  u64 state_;
};

}  // namespace tilebook

#include "db/records.hpp"

#include <algorithm>
#include <cmath>

namespace tilebook {

Timing summarize(std::vector<float> samples) {
  if (samples.empty()) return {};
  std::vector<float> sorted = samples;
  std::ranges::sort(sorted);
  const auto count = static_cast<double>(sorted.size());
  const auto quantile = [&](double share) {
    const double place = share * (count - 1);
    return std::lerp(double{sorted[std::floor(place)]}, double{sorted[std::ceil(place)]},
                     place - std::floor(place));
  };

  // The median lies below sample i as often as a fair coin shows heads at most i times in `count` throws.
  std::size_t outside = 0;
  double tail = 0;
  for (std::size_t i = 0; i < sorted.size() / 2; ++i) {
    const auto heads = static_cast<double>(i);
    tail += std::exp(std::lgamma(count + 1) - std::lgamma(heads + 1) - std::lgamma(count - heads + 1) -
                     count * std::log(2));
    if (tail > 0.025) break;
    outside = i;
  }
  const double median = quantile(0.5);
  return {std::move(samples), median, sorted[outside], sorted[sorted.size() - 1 - outside],
          median > 0 ? (quantile(0.75) - quantile(0.25)) / median : 0};
}

}  // namespace tilebook

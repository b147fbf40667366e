#include "db/store/records.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "variants/core/hash.hpp"

namespace tilebook {

bool within_noise(const Interval& a, const Interval& b) {
  return (a.low <= b.high && b.low <= a.high) ||
         std::abs(a.median - b.median) <= kLeastNoise * std::min(a.median, b.median);
}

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

std::string data_dependence(const Finalist& finalist) {
  std::string text;
  for (const auto& [inputs, time_us] : finalist.typical_us) {
    const double ratio = time_us / finalist.measurement.timing.median;
    if (ratio > kDataDependent)
      text += fmt::format("{}{:.2f}x as long on {}", text.empty() ? "" : ", ", ratio, inputs);
  }
  return text;
}

// It goes by the name and the source, as kSourceOfM does, because a twin with the same binary is not meant.
Measurement withdrawal_of(Measurement result, std::string reason) {
  const std::int64_t source =
      word_value(result.variant.family + ":" + result.variant.params + result.source_hash + result.compiler);
  return {.layout = std::move(result.layout),
          .variant = std::move(result.variant),
          .role = result.role,
          .status = Status::withdrawn,
          .message = std::move(reason),
          .source_hash = std::move(result.source_hash),
          .compiler = std::move(result.compiler),
          .fingerprint = source,
          .checks = Checks::final};
}

// db/format/format1.cpp works out the same from the columns of `programs`.
std::int64_t fingerprint_of(const ProgramImage& program, const ProgramImage& packer) {
  std::string text;
  for (const ProgramImage* image : {&program, &packer}) {
    if (image->recipe.steps.empty()) continue;
    for (const std::string* bytes : {&image->binary, &image->host_binary})
      text += bytes->empty() ? "" : hash_of({*bytes});
    text += image->recipe.format();
  }
  return word_value(text);
}

}  // namespace tilebook

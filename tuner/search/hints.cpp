#include "tuner/search/hints.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace tilebook {
namespace {

// Distances count doublings of a dimension.
constexpr double kOtherDevice = 1.5;
constexpr double kOtherCache = 0.5;
constexpr double kNextBest = 0.75;  // a near shape's runners-up come before a far one's winner

constexpr std::size_t kNeighbours = 4;
constexpr std::size_t kLookedAt = 32;  // as some have no variant that fits
constexpr std::size_t kFromEach = 8;
constexpr std::size_t kHints = 16;

/// The subjects of the same op, by their distance.
std::multimap<double, Subject> neighbours(Store& book, const Subject& subject) {
  const Shape here = parse_shape(subject.shape);
  std::multimap<double, Subject> found;
  for (Subject& other : book.subjects()) {
    const Shape there = other.op == subject.op ? parse_shape(other.shape) : Shape();
    if (there.size() != here.size()) continue;
    double distance = (other.device == subject.device ? 0 : kOtherDevice) +
                      (other.cache == subject.cache ? 0 : kOtherCache);
    for (std::size_t i = 0; i < here.size(); ++i)
      distance += std::abs(std::log2(static_cast<double>(here[i]) / static_cast<double>(there[i])));
    if (other.backend == subject.backend || other.backend.empty() || subject.backend.empty())
      found.emplace(distance, std::move(other));
  }
  return found;
}

}  // namespace

std::vector<Candidate> hints_from_book(Store& book, const Subject& subject, const Locator& locate) {
  std::multimap<double, Candidate> ranked;
  std::size_t looked = 0, used = 0;
  for (const auto& [distance, neighbour] : neighbours(book, subject)) {
    if (used == kNeighbours || looked++ == kLookedAt) break;
    std::vector<Measurement> results = book.latest(neighbour);
    std::erase_if(results, [](const Measurement& result) { return result.status != Status::ok; });
    std::ranges::stable_sort(results, {}, [](const Measurement& result) { return result.timing.median; });
    std::size_t taken = 0;
    for (auto result = results.begin(); result != results.end() && taken < kFromEach; ++result) {
      if (auto candidate = locate(*result))
        ranked.emplace(distance + kNextBest * static_cast<double>(taken++), std::move(*candidate));
    }
    used += taken > 0 ? 1 : 0;
  }
  std::vector<Candidate> hints;
  for (const auto& [distance, candidate] : ranked) {
    if (hints.size() < kHints && std::ranges::count(hints, candidate) == 0) hints.push_back(candidate);
  }
  return hints;
}

}  // namespace tilebook

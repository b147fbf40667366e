#include "tuner/search/hints.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace tilebook {
namespace {

// Distances count doublings of a dimension.
constexpr double kOtherDevice = 1.5;
constexpr double kOtherCache = 0.5;  // or other inputs
constexpr double kOtherTraits = 1;
constexpr double kNextBest = 0.75;  // a near shape's runners-up come before a far one's winner

constexpr std::size_t kNeighbours = 4;
constexpr std::size_t kLookedAt = 32;  // as some have no variant that fits
constexpr std::size_t kFromEach = 8;
constexpr std::size_t kHints = 16;

struct Neighbour {
  Store* book;
  Workload workload;
};

/// The workloads of the same op, by their distance.
std::multimap<double, Neighbour> neighbours(Store& book, const Workload& workload) {
  const Shape here = parse_shape(workload.shape);
  std::multimap<double, Neighbour> found;
  for (Workload& other : book.workloads(Store::Having::winner)) {
    const Shape there = other.op == workload.op ? parse_shape(other.shape) : Shape();
    if (there.size() != here.size()) continue;
    double distance = (other.device == workload.device ? 0 : kOtherDevice) +
                      (other.cache == workload.cache && other.inputs == workload.inputs ? 0 : kOtherCache) +
                      (other.traits == workload.traits ? 0 : kOtherTraits);
    for (std::size_t i = 0; i < here.size(); ++i)
      distance += std::abs(std::log2(static_cast<double>(here[i]) / static_cast<double>(there[i])));
    if (other.backend == workload.backend || other.backend.empty() || workload.backend.empty())
      found.emplace(distance, Neighbour{&book, std::move(other)});
  }
  return found;
}

}  // namespace

std::vector<Candidate> hints_from_book(Store& book, const Workload& workload, const Locator& locate,
                                       Store* shipped) {
  std::multimap<double, Neighbour> nearest = neighbours(book, workload);
  if (shipped != nullptr) nearest.merge(neighbours(*shipped, workload));
  std::multimap<double, Candidate> ranked;
  std::size_t looked = 0, used = 0;
  for (const auto& [distance, neighbour] : nearest) {
    if (used == kNeighbours || looked++ == kLookedAt) break;
    std::vector<Measurement> results = neighbour.book->latest(neighbour.workload);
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

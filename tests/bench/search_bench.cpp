// Judges the search strategies on recorded spaces: search_bench [--batch N] [--seeds N] FILE...
//
// Prints the best time found over the optimum, as a mean over the seeds, and the processor time of proposing.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <tilebook/error.hpp>

#include "tuner/exchange/recorded_space.hpp"
#include "tuner/search/strategy.hpp"

namespace tilebook {
namespace {

constexpr std::array<std::size_t, 3> kBudgets = {50, 100, 200};

double best_found(const char* name, const RecordedSpace& space, std::size_t budget, std::size_t batch,
                  std::uint64_t seed) {
  const auto strategy = make_strategy(name, {.spaces = {&space}, .budget = budget, .seed = seed});
  double best = INFINITY;
  for (std::size_t left = budget; left > 0;) {
    const std::vector<Candidate> proposed = strategy->propose(std::min(batch, left));
    if (proposed.empty()) break;
    left -= proposed.size();
    for (const Candidate& candidate : proposed) {
      const Recorded& result = space.at(candidate.point);
      const auto time = result.status == "ok" ? std::optional(result.time_us) : std::nullopt;
      strategy->observe(candidate, time);
      best = std::min(best, time.value_or(best));
    }
  }
  return best;
}

void judge(const char* name, const std::vector<std::string>& files, std::size_t batch, int seeds) {
  fmt::print("{:<28} at 50 at 100 at 200  ms a proposal at 200\n",
             fmt::format("{}, batches of {}", name, batch));
  std::array<double, kBudgets.size()> means{};
  for (const std::string& file : files) {
    const Recording recording = read_recording(TextFile::read(file, kMaxRecordingMib));
    const RecordedSpace space = recorded_spaces(recording).front();
    double optimum = INFINITY, seconds = 0;
    for (const Recorded& result : recording.results) {
      if (result.status == "ok") optimum = std::min(optimum, result.time_us);
    }
    fmt::print("  {:<26}", std::filesystem::path(file).stem().string());
    for (std::size_t b = 0; b < kBudgets.size(); ++b) {
      const std::clock_t start = std::clock();
      double ratio = 0;
      for (int seed = 0; seed < seeds; ++seed)
        ratio += best_found(name, space, kBudgets[b], batch, seed) / optimum / seeds;
      seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
      means[b] += ratio / static_cast<double>(files.size());
      fmt::print(" {:.3f} ", ratio);
    }
    fmt::print("  {:.2f}\n", 1e3 * seconds / seeds / kBudgets.back());
  }
  fmt::print("  {:<26} {:.3f}  {:.3f}  {:.3f}\n", "mean", means[0], means[1], means[2]);
}

}  // namespace
}  // namespace tilebook

int main(int count, char** args) try {
  int batch = 16, seeds = 20;
  std::vector<std::string> files;
  for (int i = 1; i < count; ++i) {
    const std::string arg = args[i];
    if (i + 1 < count && (arg == "--batch" || arg == "--seeds")) {
      (arg == "--batch" ? batch : seeds) = static_cast<int>(tilebook::parse_size(args[++i]));
    } else {
      files.push_back(arg);
    }
  }
  if (files.empty()) throw tilebook::Error("usage: search_bench [--batch N] [--seeds N] FILE...");
  for (const char* name : {"model", "random"}) tilebook::judge(name, files, batch, seeds);
  return 0;
} catch (const tilebook::Error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}

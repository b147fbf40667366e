// Runs samples under Google Benchmark, with manual time and fixed iterations: its own stopping rule takes
// most of a second for each variant.
#include <benchmark/benchmark.h>

#include <exception>

#include "runner/measure/sampler.hpp"

namespace tilebook {
namespace {

// Also because version 1.7.1 crashes on a second run with its default reporter.
class Collector final : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) times.push_back(static_cast<float>(run.real_accumulated_time * 1e6));
  }

  std::vector<float> times;
};

}  // namespace

std::vector<std::vector<float>> take_samples(const std::vector<Sampler::Sample>& samples, int rounds) {
  std::vector<std::size_t> order;
  order.reserve(samples.size() * rounds);
  for (std::size_t turn = 0; turn < samples.size() * rounds; ++turn)
    order.push_back((turn + turn / samples.size()) % samples.size());

  std::exception_ptr failure;
  for (const std::size_t index : order) {
    const auto body = [&failure, &sample = samples[index]](benchmark::State& state) {
      while (state.KeepRunning()) {
        try {
          if (!failure) state.SetIterationTime(sample() * 1e-6);
        } catch (...) {
          failure = std::current_exception();
        }
      }
    };
    benchmark::RegisterBenchmark("sample", body)->UseManualTime()->Iterations(1)->Repetitions(1);
  }
  Collector collector;
  if (!order.empty()) benchmark::RunSpecifiedBenchmarks(&collector, "all");
  benchmark::ClearRegisteredBenchmarks();
  if (failure) std::rethrow_exception(failure);

  std::vector<std::vector<float>> times(samples.size());
  for (std::size_t turn = 0; turn < order.size(); ++turn)
    times[order[turn]].push_back(collector.times.at(turn));
  return times;
}

}  // namespace tilebook

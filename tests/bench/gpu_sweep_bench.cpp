// How fast and how true a sweep is on the first GPU:  gpu_sweep_bench [OP]
//
// It sweeps the op's leaderboard into five fresh books, beside Triton's do_bench. Then it times every variant
// at length, and times each book's winner once more by other means: separate allocations, one long graph, the
// host's clock, and no eviction. Run a sweep first, so that the compile cache is warm.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "runner/compile/cache.hpp"
#include "runner/measure/test_vectors.hpp"
#include "runner/measure/worker_process.hpp"
#include "tuner/sweep/sweep.hpp"

namespace tilebook {
namespace {

constexpr int kSweeps = 5;

constexpr const char* kDoBench = R"(
import time, torch, triton.testing
a, b = torch.randn(32, 512, device="cuda").bfloat16(), torch.randn(4096, 512, device="cuda").bfloat16()
triton.testing.do_bench(lambda: a @ b.T)
start = time.perf_counter()
for _ in range(10):
    triton.testing.do_bench(lambda: a @ b.T)
print(f"do_bench: {10 / (time.perf_counter() - start):.1f} a second")
)";

template <class Action>
double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Every candidate with a final's samples, and then the best of them together three times over.
std::map<std::string, double> time_at_length(Session& session, const Shape& shape,
                                             std::map<std::string, Trial>& trials) {
  Worker& worker = *session.workers().front();
  worker.prepare(session.problem(shape));
  const Selection selection(session.registry(), session.op(), session.target());
  std::vector<std::pair<double, std::string>> ranked;
  std::map<std::string, Trial> all;
  session.builder().build_each(list_variants(selection.chosen(shape)), session.target(), shape,
                               [&](const Variant& variant, const BuildPlan&, const Built& built) {
                                 const Trial& trial = all[variant.name()] =
                                     session.trial(*variant.family, built.image);
                                 const Outcome outcome = worker.final({&trial, 1}).front();
                                 if (outcome.status == Status::ok)
                                   ranked.emplace_back(summarize(outcome.samples).median, variant.name());
                               });
  std::ranges::sort(ranked);
  for (std::size_t i = 0; i < std::min<std::size_t>(ranked.size(), 8); ++i) trials[ranked[i].second];

  std::vector<Trial> best;
  best.reserve(trials.size());
  for (auto& [name, trial] : trials) best.push_back(trial = all.at(name));
  std::vector<std::vector<float>> samples(best.size());
  for (int repeat = 0; repeat < 3; ++repeat) {
    const std::vector<Outcome> outcomes = worker.final(best);
    for (std::size_t i = 0; i < best.size(); ++i)
      std::ranges::copy(outcomes[i].samples, std::back_inserter(samples[i]));
  }
  std::map<std::string, double> times;
  for (const auto& [name, trial] : trials) times.emplace(name, summarize(samples[times.size()]).median);
  return times;
}

double time_independently(TestVectors& bench, const Trial& trial, double rough_us) {
  Device& device = bench.device();
  const Shape& shape = bench.problem().shape;
  bench.pack(trial.layout, trial.packer);
  const Program program(device, trial.program);
  const std::vector<Buffer>& buffers = program.recipe().buffers;
  const std::vector<void*> working =
      pointers_to(bench.working_set(program.recipe(), trial.layout, bench.cases().front()));
  std::vector<Memory> memory;
  std::vector<std::vector<void*>> copies;
  for (std::int64_t bytes = 0; bytes < 5 * device.info().target[Limit::cache];) {
    std::vector<void*>& pointers = copies.emplace_back(working);
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      if (!buffers[i].is_read()) continue;
      const Region& original = TestVectors::original(bench.cases().front(), trial.layout, buffers[i].name);
      pointers[i] = memory.emplace_back(device, original.bytes).data();
      device.copy(pointers[i], original.data(), original.bytes, device.stream());
      bytes += static_cast<std::int64_t>(original.bytes);
    }
  }
  const std::size_t calls =
      copies.size() *
      static_cast<std::size_t>(std::ceil(5000 / rough_us / static_cast<double>(copies.size())));
  const auto graph = device.record([&](Stream stream) {
    for (std::size_t call = 0; call < calls; ++call)
      program.launch(shape, copies[call % copies.size()], stream);
  });
  std::vector<float> samples(9);
  for (float& sample : samples)
    sample = static_cast<float>(seconds_of([&] { graph->run_us(); }) * 1e6 / static_cast<double>(calls));
  return summarize(samples).median;
}

void run(const std::string& name) {
  const Registry registry({builtin_kernels()});
  const Op& op = registry.op(name);
  const std::vector<Shape>& shapes = op.suites.at("leaderboard");
  const ScratchFolder folder;
  std::vector<std::unique_ptr<Store>> books;
  for (int i = 0; i < kSweeps; ++i) {
    Store& book =
        *books.emplace_back(std::make_unique<Store>(folder.path() / std::to_string(i), Store::Mode::write));
    const double seconds = seconds_of([&] {
      Session session(registry, op, "cuda:0", {});
      sweep(session, book, shapes, {}, [](const auto& /*swept*/) {});
    });
    const auto count = static_cast<double>(
        book.database().integer("SELECT count(*) FROM results WHERE stage = 'screen' AND message = ''"));
    fmt::print("sweep {}: {:.0f} variants verified and timed in {:.1f} s, {:.0f} a second\n", i + 1, count,
               seconds, count / seconds);
  }
  fmt::print("{}", run_command({"python3", "-c", kDoBench}).output);

  Session session(registry, op, "cuda:0", {});
  const auto device = open_device("cuda:0");
  fmt::print("{:<16}{:>28}{:>34}\n", "shape", "worst winner over the best", "stored over independent time");
  for (const Shape& shape : shapes) {
    std::vector<Measurement> winners;
    std::map<std::string, Trial> trials;
    for (const auto& book : books)
      trials[winners.emplace_back(book->shortlists(session.workload(shape)).at(0).measurement).name()];
    const std::map<std::string, double> times = time_at_length(session, shape, trials);
    const double best =
        std::ranges::min_element(times, {}, [](const auto& pair) { return pair.second; })->second;
    PythonProcess python;
    TestVectors bench(*device, *device, python, session.problem(shape));
    std::vector<double> over_best;
    std::vector<double> stored;
    for (const Measurement& winner : winners) {
      over_best.push_back(times.at(winner.name()) / best);
      stored.push_back(winner.timing.median / time_independently(bench, trials.at(winner.name()), best));
    }
    fmt::print("{:<16}{:>28.3f}{:>25.3f} to {:.3f}\n", format_shape(shape), std::ranges::max(over_best),
               std::ranges::min(stored), std::ranges::max(stored));
  }
}

}  // namespace
}  // namespace tilebook

int main(int argc, char** argv) try {
  tilebook::serve_if_child(argc, argv);
  tilebook::run(argc > 1 ? argv[1] : "mxfp4_gemm");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpu_sweep_bench: %s\n", error.what());
  return 2;
}

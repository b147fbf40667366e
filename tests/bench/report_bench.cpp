// report_bench FOLDER: what `tuner report --html` costs on generated books, beside SQLite reading the view
// `results`. The books stay in FOLDER and are used again. Exits 1 if a target is missed.
#include <fmt/core.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <random>

#include "db/store/store.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;

// Eight axes of five values. One variant in ten fails, each with a message of its own.
Measurement generate(int index, int shape, std::mt19937& random) {
  Measurement result{.variant = {fmt::format("family_{}", index % 3)},
                     .build = fmt::format("{:016x}", index),
                     .identity = fmt::format("{:016x}", index),
                     .source_hash = "0123456789abcdef",
                     .driver = "580.65.06",
                     .compiler = "NVRTC 13.0"};
  double time_us = 4 + shape;
  int rest = index / 3;
  for (const char* axis :
       {"TILE_M", "TILE_N", "TILE_K", "STAGES", "SPLIT_K", "WARPS", "CLUSTER", "SWIZZLE"}) {
    result.variant.params +=
        fmt::format("{}{}={}", result.variant.params.empty() ? "" : ",", axis, 2 << rest % 5);
    time_us *= 1 + 0.08 * std::abs(rest % 5 - shape % 5);
    rest /= 5;
  }
  if (random() % 10 == 0) {
    result.status = Status::compile_error;
    result.message = fmt::format("kernel.cu({}): error: {} bytes of shared memory\n{:400}", random() % 500,
                                 random(), "detected in");
    return result;
  }
  std::vector<float> samples(8);
  std::ranges::generate(samples, [&] { return time_us * std::uniform_real_distribution(1.0, 1.05)(random); });
  result.timing = summarize(samples);
  result.registers = 32 + static_cast<int>(random() % 200);
  result.shared_bytes = 1024 * static_cast<int>(random() % 200);
  result.spill_bytes = 0;
  return result;
}

void write_book(const fs::path& path, int shapes, int variants) {
  const fs::path draft = path.string() + ".draft";
  fs::remove(draft);
  Store store(draft, Store::Mode::write);
  std::mt19937 random(1);
  for (int shape = 0; shape < shapes; ++shape) {
    const std::int64_t m = shape % 20 + 1;
    const std::int64_t n = 1024 * (shape / 20 + 1);
    std::vector<Measurement> results;
    results.reserve(variants);
    for (int index = 0; index < variants; ++index) results.push_back(generate(index, shape, random));
    store.append({{"generated", fmt::format("{}x{}", m, n), "none"},
                  "M,N",
                  0,
                  "cuda",
                  "sm_90",
                  8192 * m * n,
                  2048 * n},
                 results);
  }
  fs::rename(draft, path);
}

int run(std::vector<std::string> words, rusage* usage = nullptr) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  std::fflush(stdout);
  pid_t child = 0;
  int status = -1;
  if (posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0)
    wait4(child, &status, 0, usage);
  return status;
}

double median_seconds(auto work) {
  std::vector<double> seconds;
  for (int i = 0; i < 3; ++i) {
    const auto start = std::chrono::steady_clock::now();
    work();
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  return seconds[1];
}

struct Cost {
  std::string page;
  double seconds = 0;
  double megabytes = 0;
};

Cost measure(const fs::path& folder, int shapes, int variants) {
  const std::string book = folder / fmt::format("{}x{}.db", shapes, variants);
  if (!fs::exists(book)) write_book(book, shapes, variants);
  Cost cost{fs::path(book).replace_extension(".html")};
  rusage usage{};
  cost.seconds = median_seconds([&] {
    if (run({TILEBOOK_TUNER, "report", "--db", book, "--html", cost.page}, &usage) != 0)
      throw std::runtime_error("the report failed");
  });
  cost.megabytes = static_cast<double>(fs::file_size(cost.page)) / 1e6;
  const double peer = median_seconds(
      [&] { Store(book, Store::Mode::read).database().prepare("SELECT * FROM results").run(); });
  const auto seconds = [](timeval time) {
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
  };
  fmt::print("{:>6} {:>9} {:>8.2f} {:>6.2f} {:>8.2f} {:>12.2f}\n", shapes, variants, cost.seconds,
             seconds(usage.ru_utime) + seconds(usage.ru_stime), cost.megabytes, cost.seconds / peer);
  return cost;
}

bool meets_targets(const fs::path& folder) {
  fs::create_directories(folder);
  fmt::print("shapes  variants  seconds    CPU       MB  over SQLite\n");
  const Cost wide = measure(folder, 100, 1'000);
  const Cost deep = measure(folder, 1, 100'000);
  const Cost large = measure(folder, 1'000, 1'000);
  fmt::print("ten times as many: {:.1f} times the time, {:.1f} times the size\n",
             large.seconds / wide.seconds, large.megabytes / wide.megabytes);
  const bool opens = run({"node", TILEBOOK_OPENER, wide.page, deep.page}) == 0;
  const bool met = opens && std::max(wide.seconds, deep.seconds) < 2 &&
                   std::max(wide.megabytes, deep.megabytes) < 10 && large.seconds < 11 * wide.seconds &&
                   large.megabytes < 11 * wide.megabytes;
  fmt::print(
      "100,000 measurements in 2 s and 10 MB, open in 2 s, and ten times as many within 11 times: {}\n",
      met ? "met" : "MISSED");
  return met;
}

}  // namespace
}  // namespace tilebook

int main(int count, char** words) {
  if (count == 2) return tilebook::meets_targets(words[1]) ? 0 : 1;
  std::fputs("usage: report_bench FOLDER\n", stderr);
  return 2;
}

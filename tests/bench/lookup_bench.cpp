// Lookup among 10,000 tuned shapes beside a string-keyed hash map and SQLite; the cost of opening; the
// library's size.
#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <random>
#include <tilebook/lookup.hpp>
#include <unordered_map>

#include "db/store/schema.hpp"
#include "variants/core/shape.hpp"

namespace {

using namespace tilebook;
using Shapes = std::vector<std::array<std::int64_t, 3>>;

std::size_t allocations = 0;
volatile double sink = 0;

// 10 sizes of M for each of `pairs` (N, K), three variants on each short list, and `losers` more measurements
// a shape.
Shapes make_book(const std::string& path, int pairs, int losers) {
  std::filesystem::remove(path);
  sql::Database book = open_or_create_book(path);
  sql::Transaction transaction(book, sql::Transaction::Kind::write);
  for (int variant = 0; variant < 8; ++variant) {
    const std::string recipe = fmt::format(
        "dims\tM;N;K\nrequire\tK % 64 == 0\nstep\tkernel\tk\tk\t1\tceil_div(M, {});ceil_div(N, "
        "64);1\t128;1;1\t1;1;1\t0\t0\t0\n",
        8 << variant);
    book.prepare("INSERT INTO programs VALUES (?, ?, NULL, NULL, '', NULL, '', '')")
        .run(std::to_string(variant), recipe);
  }
  sql::Statement key = book.prepare(
      "INSERT INTO keys VALUES (?, 'gemm', ?, 'GPU (132 SMs)', 'cold', 'plain', 'M,N,K', 0, 'cuda', "
      "'sm_90a', 0, 0, 0, '', '', 1)");
  sql::Statement row = book.prepare(
      "INSERT INTO shortlist VALUES (?1, ?2, x'', 'tiled', 'TILE=' || ?3, ?4, 'local', 1, 1, 0, ?3, NULL, 0, "
      "7, 0, 1, 0, 0)");
  Shapes shapes;
  for (int i = 0; i < 10 * pairs; ++i) {
    shapes.push_back({2 << (i % 10), 512L * (1 + (i / 10 % 40)), 256L * (1 + (i / 400))});
    key.run(i, format_shape(shapes.back()));
    for (int rank = 0; rank < 3; ++rank)
      row.run(i, rank, std::to_string((i % 10 / 2) + rank), 3.0 + (i % 10) + (0.1 * rank));
  }
  book.execute(
      fmt::format("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {}) INSERT INTO "
                  "measurements (id, key_id, created, family, "
                  "params, role, status, message, time_us, samples, reproducible, build, identity, "
                  "source_hash, driver, compiler, origin, definition, fingerprint, checks, stale) SELECT "
                  "printf('%08d%08d', id, i), id, i, 'tiled', i, 'candidate', 'ok', '', 9, zeroblob(40), 1, "
                  "'', '', '', '', '', 'local', 0, 0, 0, 0 FROM keys CROSS JOIN n",
                  losers));
  transaction.commit();
  return shapes;
}

// By the thread's own CPU time, so that a busy machine does not count.
template <class Action>
double nanoseconds(const Action& action) {
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (static_cast<double>(time.tv_sec) * 1e9) + static_cast<double>(time.tv_nsec);
  };
  const double start = now();
  action();
  return now() - start;
}

template <class Find>
double each_ns(const Shapes& shapes, const Find& find) {
  const auto pass = [&] {
    double sum = 0;
    for (const auto& shape : shapes) sum += find(shape);
    sink = sum;
  };
  pass();  // warms the caches, for every variant alike
  return nanoseconds(pass) / static_cast<double>(shapes.size());
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void time_lookups(const std::string& path) {
  Shapes tuned = make_book(path, 1000, 1);
  std::ranges::shuffle(tuned,
                       std::mt19937(1));  // NOLINT(bugprone-random-generator-seed): the same order every time
  Shapes untuned = tuned;
  for (auto& shape : untuned) ++shape[0];

  const Table table = Book::open(path).table("gemm", "GPU (132 SMs)");
  const auto from_table = [&](const auto& shape) { return table.best(shape).value().time_us(); };
  const auto text = [](const auto& shape) { return fmt::format("{}x{}x{}", shape[0], shape[1], shape[2]); };
  std::unordered_map<std::string, double> map;
  for (const auto& shape : tuned) map[text(shape)] = from_table(shape);
  sql::Database book(path, false);
  sql::Statement query = book.prepare(
      "SELECT time_us FROM keys JOIN shortlist ON key_id = id WHERE op = 'gemm' AND shape = ? AND device = "
      "'GPU (132 SMs)' AND "
      "cache = 'cold' AND layout = 'plain' AND rank = 0");

  const std::size_t before = allocations;
  const double first = nanoseconds([&] {
    for (const auto& shape : untuned) sink = from_table(shape);
  });
  each_ns(tuned, from_table);
  each_ns(untuned, from_table);
  const std::size_t allocated = allocations - before;

  std::array<std::vector<double>, 4> samples;
  for (int round = 0; round < 9; ++round) {
    samples[0].push_back(each_ns(tuned, from_table));
    samples[1].push_back(each_ns(untuned, from_table));
    samples[2].push_back(each_ns(tuned, [&](const auto& shape) { return map.find(text(shape))->second; }));
    samples[3].push_back(each_ns(
        tuned, [&](const auto& shape) { return query.with(text(shape)).next() ? query.real(0) : 0; }));
  }
  const double exact = median(samples[0]);
  fmt::print("tuned shape             {:8.1f} ns\n", exact);
  fmt::print("guessed shape, again    {:8.1f} ns  {:6.1f} times a tuned one (target: at most 3)\n",
             median(samples[1]), median(samples[1]) / exact);
  fmt::print("unordered_map, by text  {:8.1f} ns  {:6.1f} times (at least 2)\n", median(samples[2]),
             median(samples[2]) / exact);
  fmt::print("prepared SQLite query   {:8.1f} ns  {:6.1f} times (at least 50)\n", median(samples[3]),
             median(samples[3]) / exact);
  fmt::print("guessed shape, first    {:8.1f} ns\nallocations in lookups  {:8}\n",
             first / static_cast<double>(untuned.size()), allocated);
}

void time_opening(const std::string& path, int pairs, int losers) {
  make_book(path, pairs, losers);
  std::vector<double> times;
  std::size_t held = 0;
  for (int round = 0; round < 5; ++round) {
    const std::size_t before = mallinfo2().uordblks;
    times.push_back(nanoseconds([&] {
      const Book book = Book::open(path);
      held = mallinfo2().uordblks - before;
    }));
  }
  fmt::print("opening {:5} short lists, {:6} measurements: {:6.1f} ms, {:5} KB\n", 10 * pairs,
             10 * pairs * losers, median(times) / 1e6, held / 1000);
}

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

int main() try {
  namespace fs = std::filesystem;
  const std::string path = fs::temp_directory_path() / fmt::format("lookup_bench_{}.db", getpid());
  time_lookups(path);
  time_opening(path, 100, 1);
  time_opening(path, 100, 300);
  time_opening(path, 1000, 1);
  fs::remove(path);
  const fs::path library = fs::canonical("/proc/self/exe").parent_path() / "../lib/liblookup_alone.so";
  fmt::print("the stripped library, without SQLite: {} KB (under 300)\n", fs::file_size(library) / 1000);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}

// How a sweep scales with its book and its list of shapes. docs/performance.md has the method and the
// figures.

#include <chrono>
#include <fstream>
#include <thread>

#include "db/store/store.hpp"
#include "runner/process/child.hpp"
#include "support/toy.hpp"
#include "variants/core/text.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

using Clock = std::chrono::steady_clock;
constexpr int kVariants = 1000;
constexpr int kRepeats = 5;

class Scaling : public Toy {
 protected:
  struct Cost {
    std::vector<float> seconds;
    double mib = 0;
  };

  // Gives further shapes the rows of the one that was swept, each variant's first, then the final.
  static void grow(const std::string& book, int shapes) {
    std::filesystem::copy_file("tilebook.db", book);
    Store store(book, Store::Mode::write);
    store.database().execute("PRAGMA synchronous = OFF");
    Workload workload = store.workloads(Store::Having::winner).front();
    std::vector<Measurement> results = store.latest(workload);
    for (Measurement& result : results) {
      result.id.clear();
      result.created = 0;
    }
    Finalist winner = store.shortlists(workload).front();
    winner.measurement.id.clear();
    winner.measurement.created = 0;
    for (int i = 1; i < shapes; ++i) {
      workload.shape = std::to_string(256 + i);
      store.append(workload, results);
      store.add_final(workload, {&winner, 1}, {store.blob(winner.fixture)});
    }
  }

  // GNU time starts the program from a small process, whose own memory does not count towards the peak.
  static void measure(const Words& arguments, Cost& cost) {
    const auto start = Clock::now();
    ASSERT_THAT(run(Words{"time", "-f", "%M", "-o", "peak", tuner_path()} + arguments), Exits(0));
    cost.seconds.push_back(std::chrono::duration<float>(Clock::now() - start).count());
    cost.mib = static_cast<double>(*parse_integer(trim(read_file("peak")))) / 1024;
  }

  // Of a process and all that it has started.
  static double resident_mib(pid_t pid) {
    double mib = static_cast<double>(resident_bytes(pid)) / (1 << 20);
    std::error_code gone;
    for (const auto& task : std::filesystem::directory_iterator(fmt::format("/proc/{}/task", pid), gone)) {
      std::ifstream children(task.path() / "children");
      for (pid_t child = 0; children >> child;) mib += resident_mib(child);
    }
    return mib;
  }
};

TEST_F(Scaling, AMillionMeasurements) {
  family("f", numbers(kVariants), "work(v % 10);");
  ASSERT_THAT(sweep(), Exits(0));
  grow("tenth.db", 100);
  grow("million.db", 1000);
  for (const Words& arguments : {command("sweep", {}), Words{"best", "--op", "twice", "--cache", "warm"}}) {
    Cost tenth, million;
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      measure(arguments + Words{"--shape", "300", "--db", "tenth.db"}, tenth);
      measure(arguments + Words{"--shape", "300", "--db", "million.db"}, million);
    }
    const double small = summarize(tenth.seconds).median, large = summarize(million.seconds).median;
    fmt::print("{:<6} 100,000 rows: {:.3f} s, {:.1f} MiB   1,000,000 rows: {:.3f} s, {:.1f} MiB\n",
               arguments[0], small, tenth.mib, large, million.mib);
    EXPECT_LT(large, 1);
    EXPECT_LT(large / small, 10);
    EXPECT_LT(million.mib / tenth.mib, 10);
  }
  EXPECT_THAT(sweep({"300", "--db", "million.db"}), Measures(0));
  fmt::print("{} rows in {} MiB\n", rows("SELECT count(*) FROM measurements", "million.db").at(0),
             std::filesystem::file_size("million.db") >> 20);
}

// The whole command is timed, so the renewal is also charged with the shape that is swept.
TEST_F(Scaling, RenewingFiftyShapes) {
  family("f", numbers(100), "work(v);");
  Cost sweeping, renewing;
  measure(command("sweep", {"--shape", "1001..1050"}), sweeping);
  family("f", numbers(100), "work(v + 1);");
  measure(command("sweep", {"--shape", "256"}), renewing);
  fmt::print("sweeping 50 shapes: {:.2f} s   sweeping another and renewing those: {:.2f} s\n",
             sweeping.seconds[0], renewing.seconds[0]);
  EXPECT_THAT(rows("SELECT count(*) FROM winners WHERE stale"), testing::ElementsAre("50"));
  EXPECT_LT(renewing.seconds[0] / sweeping.seconds[0], 1.0 / 3);
}

TEST_F(Scaling, TwoHundredShapes) {
  family("f", numbers(20), "work(v);");
  ASSERT_THAT(sweep(), Exits(0));
  Words arguments = Words{tuner_path()} + command("sweep", {"--shape"});
  for (int i = 0; i < 200; ++i) arguments.push_back(std::to_string(100000 + i));
  const pid_t pid = start(arguments);
  std::array<std::vector<float>, 4> quarters;
  for (std::size_t done = 0; done < 199 && resident_bytes(pid) > 0; done = winners().size() - 1) {
    quarters.at(done / 50).push_back(static_cast<float>(resident_mib(pid)));
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  ASSERT_THAT(finish(pid), Measures(4000));
  for (std::size_t i = 0; i < quarters.size(); ++i)
    fmt::print("shapes {} to {}: {:.1f} MiB\n", 50 * i + 1, 50 * i + 50, summarize(quarters[i]).median);
  EXPECT_LT(summarize(quarters[3]).median / summarize(quarters[0]).median, 1.1);
}

}  // namespace
}  // namespace tilebook::test

// Nothing that a variant, a compiler or the machine does may cost a sweep its work.
#include <csignal>
#include <fstream>
#include <random>
#include <thread>

#include "support/toy.hpp"
#include "variants/core/text.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

template <class Condition>
bool eventually(const Condition& holds) {
  for (int tries = 0; tries < 12000; ++tries, std::this_thread::sleep_for(10ms)) {
    if (holds()) return true;
  }
  return false;
}

bool is_running(const std::string& pid) {
  std::string state;
  std::getline(std::ifstream("/proc/" + pid + "/stat"), state);
  return !state.empty() && state.find(") Z ") == std::string::npos;
}

class Isolation : public Toy {
 protected:
  static Words sweep_line(const Words& more = {}) {
    return Words{tuner_path()} + command("sweep", Words{"--shape", "256"} + more);
  }

  // Starts a sweep whose third variant writes its process id to `stuck` and hangs, unless the file `go`
  // exists.
  static pid_t start_until_stuck() {
    family("f", "1, 2, 3, 4", R"(if (v == 3 && access("go", F_OK) != 0) {
      FILE* file = fopen("pid", "w"); fprintf(file, "%d", getpid()); fclose(file); rename("pid", "stuck");
      for (;;) pause();
    })");
    const pid_t pid = start(sweep_line({"--timeout", "300"}));
    EXPECT_TRUE(eventually([] { return fs::exists("stuck") && statuses().size() == 2; }));
    return pid;
  }

  static void expect_whole() { EXPECT_THAT(rows("PRAGMA integrity_check"), ElementsAre("ok")); }

  static void expect_each_screened_once(int count) {
    EXPECT_THAT(rows("SELECT count(*), count(DISTINCT shape || params) FROM results "
                     "WHERE stage = 'screen' AND status = 'ok'"),
                ElementsAre(fmt::format("{0}|{0}", count)));
    EXPECT_THAT(rows("SELECT max(provisional) FROM winners"), ElementsAre("0"));
    EXPECT_FALSE(fs::exists("tilebook.db-journal"));
    expect_whole();
  }
};

TEST_F(Isolation, CrashHangExitAndEndlessOutputCostOneVariantEach) {
  family("f", "1, 2, 3, 4, 5, 6, 7, 8, 9", R"(
    if (v == 1) *static_cast<volatile int*>(nullptr) = 0;
    if (v == 3) for (;;) pause();
    if (v == 5) { fputs("goodbye", stderr); exit(0); }
    if (v == 7) for (;;) puts("and more");
    if (v == 9) throw 9;)");
  const Ran ran = sweep({"--timeout", "2"});
  ASSERT_THAT(ran, Exits(0));
  EXPECT_THAT(statuses(), ElementsAre("V=1|crash", "V=2|ok", "V=3|timeout", "V=4|ok", "V=5|crash", "V=6|ok",
                                      "V=7|timeout", "V=8|ok", "V=9|crash"));
  EXPECT_THAT(message_of("V=1"), HasSubstr("SIGSEGV"));
  EXPECT_THAT(message_of("V=5"), HasSubstr("exited with status 0; it printed: goodbye"));
  EXPECT_THAT(message_of("V=7"), AllOf(HasSubstr("and more"), testing::SizeIs(testing::Lt(2000))));
  EXPECT_THAT(ran.out, AllOf(HasSubstr("3 crash, 2 timeout"), Not(HasSubstr("and more"))));
  EXPECT_THAT(sweep({"--timeout", "2"}), Measures(0));
}

TEST_F(Isolation, RunawayAllocationIsStopped) {
  family("f", "1, 2", R"(while (v == 1) {
    volatile char* block = static_cast<char*>(malloc(1 << 26));
    for (int at = 0; at < 1 << 26; at += 4096) block[at] = 1;
  })");
  ASSERT_THAT(sweep({"--timeout", "300"}), Exits(0));
  EXPECT_THAT(statuses(), ElementsAre("V=1|crash", "V=2|ok"));
  EXPECT_THAT(message_of("V=1"), HasSubstr("MiB of memory"));
}

TEST_F(Isolation, AVariantIsNotBlamedForDamageLeftByAnother) {
  family("f", "1, 2", R"(work(v == 1 ? 100 : 1);
    if (v == 1) setenv("DAMAGE", "1", 1);
    if (v == 2 && getenv("DAMAGE") != nullptr) abort();)");
  ASSERT_THAT(sweep(), Exits(0));
  EXPECT_THAT(rows("SELECT status FROM results WHERE stage = 'screen'"), testing::Contains("ok").Times(2));
  EXPECT_THAT(rows("SELECT params FROM results WHERE status <> 'ok' AND params = 'V=2'"), ElementsAre());
  EXPECT_THAT(winners(), ElementsAre("V=2"));
}

TEST_F(Isolation, DamageFromOneShapeDoesNotStopTheNext) {
  write("k/reference/kernel.cpp", R"(#include <stdlib.h>
TB_KERNEL(twice, const float* x, float* y, int n) {
  if (getenv("DAMAGE") != nullptr) abort();
  TB_FOR_EACH(i, n) y[i] = x[i] + x[i];
})");
  family("f", "1", R"(setenv("DAMAGE", "1", 1);)");
  EXPECT_THAT(sweep({"512"}), Measures(2));
}

TEST_F(Isolation, ACompilerThatDiesCostsItsVariant) {
  family("f", "1, 2, 3", "work(v + V);");
  edit("k/f/family.toml", "runtime = [\"V\"]", "options = [{ when = 'V == 2', flags = ['-DFATAL'] }]");
  write("cxx", "#!/bin/sh\ncase \"$*\" in *-DFATAL*) kill -KILL $$;; esac\nexec \"${CXX:-c++}\" \"$@\"\n");
  fs::permissions("cxx", fs::perms::owner_all);
  ASSERT_THAT(run(Words{"env", "TILEBOOK_CXX=./cxx"} + sweep_line()), Exits(0));
  EXPECT_THAT(statuses(), ElementsAre("V=1|ok", "V=2|compile_error", "V=3|ok"));
  EXPECT_THAT(message_of("V=2"), HasSubstr("SIGKILL"));
}

TEST_F(Isolation, NoWorkerOutlivesAKilledTuner) {
  const pid_t pid = start_until_stuck();
  const std::string worker = read_file("stuck");
  EXPECT_TRUE(is_running(worker));
  kill(pid, SIGKILL);
  finish(pid);
  EXPECT_TRUE(eventually([&] { return !is_running(worker); }));
}

TEST_F(Isolation, TheFoldersOfKilledCompilersAreRemovedADayLater) {
  family("f", "1", "work(v);");
  for (const char* folder : {"tmp/tilebook-scratch-old", "tmp/tilebook-scratch-new", "tmp/tilebook-mine"}) {
    write(fs::path(folder) / "file", "");
    if (!std::string_view(folder).ends_with("new"))
      fs::last_write_time(folder, fs::last_write_time(folder) - 25h);
  }
  ASSERT_THAT(run(Words{"env", "TMPDIR=tmp", "TILEBOOK_CACHE=cache"} + sweep_line()), Exits(0));
  Words left;
  for (const fs::directory_entry& entry : fs::directory_iterator("tmp"))
    left.push_back(entry.path().filename());
  EXPECT_THAT(left, testing::UnorderedElementsAre("tilebook-scratch-new", "tilebook-mine"));
}

TEST_F(Isolation, AnInterruptedSweepGoesOnWhereItStopped) {
  const pid_t pid = start_until_stuck();
  kill(pid, SIGINT);
  EXPECT_THAT(finish(pid), Exits(128 + SIGINT));
  EXPECT_THAT(rows("SELECT provisional FROM winners"), ElementsAre("1"));
  write("go", "");
  EXPECT_THAT(sweep(), Measures(2));
  expect_each_screened_once(4);
}

TEST_F(Isolation, ASweepOutlivesTheReaderOfItsProgress) {
  family("f", "1, 2", "work(v);");
  run(Words{"sh", "-c", "\"$@\" 2>&1 | true", "sh"} + sweep_line({"512"}));
  expect_each_screened_once(4);
}

// Half of the kills come at any moment. The others wait for a journal, and so fall in or near a commit.
TEST_F(Isolation, FiftyKillsLoseNothing) {
  family("f", numbers(10), "work(v);");
  ASSERT_THAT(sweep({"--db", "compiled.db"}), Exits(0));
  Words shapes;
  for (int i = 1; i < 40; ++i) shapes.push_back(std::to_string(256 + i));
  std::mt19937 random(1);
  std::int64_t kept = 0;
  for (int kills = 0; kills < 50; ++kills) {
    const pid_t pid = start(sweep_line(shapes));
    std::this_thread::sleep_for(1ms * (random() % 250));
    while (kills % 2 == 1 && is_running(std::to_string(pid)) && !fs::exists("tilebook.db-journal"))
      std::this_thread::sleep_for(200us);
    std::this_thread::sleep_for(1us * (random() % 3000));
    kill(pid, SIGKILL);
    const Ran ran = finish(pid);
    ASSERT_THAT(ran, testing::AnyOf(Exits(128 + SIGKILL), Exits(0)));
    if (kept == 0 && ran.err.empty()) continue;  // the book may not be made yet
    expect_whole();
    const std::int64_t now = *parse_integer(rows("SELECT count(*) FROM results").at(0));
    EXPECT_GE(now, std::exchange(kept, now));
  }
  ASSERT_THAT(sweep(shapes), Exits(0));
  expect_each_screened_once(400);
  EXPECT_EQ(winners().size(), 40U);
}

// A limit on the size of files makes writes fail as a full disk does, and needs no privilege.
TEST_F(Isolation, AFullDiskLeavesTheBookWhole) {
  family("f", numbers(100), "work(v);");
  ASSERT_THAT(sweep(), Exits(0));
  const Words shapes = {"300", "400", "500"};
  const Ran full = run(Words{"prlimit", fmt::format("--fsize={}", fs::file_size("tilebook.db") + 30000)} +
                       sweep_line(shapes));
  EXPECT_THAT(full, Exits(2));
  EXPECT_THAT(full.err, HasSubstr("tilebook.db: d"));  // "disk I/O error", or "database or disk is full"
  expect_whole();
  EXPECT_THAT(winners(), Not(testing::IsEmpty()));
  ASSERT_THAT(sweep(shapes), Exits(0));
  expect_each_screened_once(400);
}

TEST_F(Isolation, TwoSweepsWriteOneBookWhileItIsRead) {
  family("f", "2000, 2001, 2002, 1, 2003, 2004", "work(v);");
  const Words shapes = {"300", "400", "--where"};
  const pid_t even = start(sweep_line(shapes + Words{"V % 2 == 0"}));
  const pid_t odd = start(sweep_line(shapes + Words{"V % 2 == 1"}));
  const auto running = [&] { return is_running(std::to_string(even)) || is_running(std::to_string(odd)); };
  ASSERT_TRUE(eventually([] { return fs::exists("tilebook.db") && fs::file_size("tilebook.db") > 0; }));
  for (; running(); std::this_thread::sleep_for(20ms)) expect_whole();
  EXPECT_THAT(finish(even), Exits(0));
  EXPECT_THAT(finish(odd), Exits(0));
  EXPECT_THAT(winners(), ElementsAre("V=1", "V=1", "V=1"));
  EXPECT_THAT(sweep({"300", "400"}), Measures(0));
  expect_each_screened_once(18);
}

using GpuIsolation = Isolation;

TEST_F(GpuIsolation, AnIllegalAddressCostsOnlyItsVariants) {
  if (!has_gpu()) GTEST_SKIP() << "no CUDA device";
  write("k/faulty/family.toml", R"(name = "faulty"
op = "twice"
backend = "cuda"
source = "kernel.cu"
axes = { DELAY = [40, 0, 20], FAULT = [true, false] }
step = [{ kernel = "twice", items = "N", args = ["x", "y", "N"] }]
)");
  write("k/faulty/kernel.cu", R"(TB_KERNEL(twice, const float* x, float* y, int n) {
  for (const long long start = clock64(); clock64() - start < 1000 * DELAY;) {}
  TB_FOR_EACH(i, n) y[i + (FAULT ? 1LL << 42 : 0)] = 2 * x[i];
})");
  const Words arguments = {"sweep", "--op", "twice", "--kernels", "k", "--shape", "65536", "100000"};
  ASSERT_THAT(tuner(arguments), Measures(12));
  EXPECT_THAT(rows("SELECT params LIKE '%true', status, count(*) FROM results WHERE latest GROUP BY 1, 2"),
              ElementsAre("0|ok|6", "1|crash|6"));
  EXPECT_THAT(message_of("DELAY=0,FAULT=true"), testing::ContainsRegex("illegal|ILLEGAL"));
  EXPECT_THAT(winners(), ElementsAre("DELAY=0,FAULT=false", "DELAY=0,FAULT=false"));
  EXPECT_THAT(tuner(arguments), Measures(0));
}

}  // namespace
}  // namespace tilebook::test

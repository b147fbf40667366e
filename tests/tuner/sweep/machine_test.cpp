// The machine's own troubles are nobody's verdict, and its surroundings change no result.
#include <csignal>
#include <thread>

#include "db/store/store.hpp"
#include "support/toy.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

class Machine : public Toy {
 protected:
  static Words sweep_command(const Words& more = {}) {
    return Words{tuner_path()} + command("sweep", Words{"--shape", "256"} + more);
  }

  // Makes the kernel's next launch leave its process's number in the file `pid`, and take half a second.
  static constexpr const char* kPause = R"(if (access("pid", F_OK) != 0) {
    FILE* file = fopen("draft", "w"); fprintf(file, "%d", getpid()); fclose(file); rename("draft", "pid");
    for (int i = 0; i < 50; ++i) usleep(10000);
  })";

  static pid_t paused_worker() {
    while (!fs::exists("pid")) std::this_thread::sleep_for(1ms);
    return std::stoi(read_file("pid"));
  }
};

TEST_F(Machine, ATimeoutHoldsOnlyForTheTimeThatWasAllowed) {
  family("f", "1", "static bool first = true; if (first) usleep(400000); first = false;");
  ASSERT_THAT(sweep({"--timeout", "0.1"}), Exits(1));
  EXPECT_THAT(sweep({"--timeout", "0.1"}).err, HasSubstr("\n0 measured"));
  EXPECT_THAT(sweep(), Measures(1));
  EXPECT_THAT(sweep({"--recheck", "--timeout", "0.1"}), Exits(0));
}

TEST_F(Machine, AnEditThatTimesOutFailsTheSweepThoughTheOldBinaryServes) {
  family("f", "1", "");
  ASSERT_THAT(sweep(), Measures(1));
  family("f", "1", "usleep(400000);");
  EXPECT_THAT(sweep({"--timeout", "0.1"}), Exits(1));
  EXPECT_THAT(winners(), ElementsAre("V=1"));
}

TEST_F(Machine, TimeDoesNotCountWhileAJobIsSuspended) {
  family("f", "1", kPause);
  for (const bool whole_job : {true, false}) {
    fs::remove("pid");
    const pid_t job = start(sweep_command({"--timeout", "1.5", "--retune"}));
    const pid_t worker = paused_worker();
    for (const int signal : {SIGSTOP, SIGCONT}) {
      if (whole_job) kill(job, signal);
      kill(worker, signal);
      if (signal == SIGSTOP) std::this_thread::sleep_for(2s);
    }
    EXPECT_THAT(finish(job), Exits(0));
    EXPECT_THAT(rows("SELECT DISTINCT status FROM results"), ElementsAre("ok"));
  }
}

TEST_F(Machine, AWorkerThatIsKilledFromOutsideWithdrawsNothing) {
  family("f", "1", kPause);
  for (const Words& how : {Words{}, Words{"--recheck"}}) {
    fs::remove("pid");
    const pid_t job = start(sweep_command(how));
    kill(paused_worker(), SIGKILL);
    EXPECT_THAT(finish(job), Exits(1));
    EXPECT_THAT(sweep(), Measures(how.empty() ? 1 : 0));
  }
}

TEST_F(Machine, AWinnerThatCannotBeLoadedStopsTheSweepAndStays) {
  write("mine.cpp", "extern \"C\" void needed() {}\n");
  ASSERT_THAT(run({"c++", "-shared", "-fPIC", "mine.cpp", "-o", "libmine.so"}), Exits(0));
  family("f", "1", "void needed(); needed();",
         "libraries = ['mine']\noptions = ['-L" + fs::current_path().string() + "']");
  ASSERT_THAT(run(Words{"env", "LD_LIBRARY_PATH=."} + sweep_command()), Measures(1));
  family("g", "100", "work(v);");
  const Ran ran = sweep();
  EXPECT_THAT(ran, Exits(2));
  EXPECT_THAT(ran.err, HasSubstr("cannot run f:V=1"));
  EXPECT_THAT(winners(), ElementsAre("V=1"));
}

TEST_F(Machine, GoogleBenchmarksVariablesDoNotReachTheWorker) {
  family("f", "1", R"(if (getenv("BENCHMARK_ENABLE_RANDOM_INTERLEAVING")) y[0] = 0;)");
  write("mine.json", "mine");
  EXPECT_THAT(run(Words{"env", "BENCHMARK_ENABLE_RANDOM_INTERLEAVING=true", "BENCHMARK_OUT=mine.json"} +
                  sweep_command()),
              Measures(1));
  EXPECT_EQ(read_file("mine.json"), "mine");
}

TEST_F(Machine, ATimeLimitEndsWithABriefFinalAndSaysHowMuchWasMeasured) {
  family("f", numbers(30),
         R"(FILE* log = fopen("launches", "a"); fputc('.', log); fclose(log); usleep(100000);)");
  const Ran ran = sweep({"--time-limit", "0.5"});
  EXPECT_THAT(ran, Measures(1));
  EXPECT_THAT(ran.out, HasSubstr("1 of 30"));
  EXPECT_LE(fs::file_size("launches"), 20U);
  EXPECT_THAT(rows("SELECT kind FROM finals"), ElementsAre("brief"));
}

TEST_F(Machine, ASweepSaysThatItWaitsForALockAndStopsOnCtrlC) {
  family("f", "1", "");
  Store holder("tilebook.db", Store::Mode::write);
  holder.database().execute("BEGIN EXCLUSIVE");
  const pid_t job = start({"sh", "-c", "exec \"$@\" 2>log", "sh", tuner_path(), "sweep", "--recheck"});
  while (!fs::exists("log") || read_file("log").find("has locked") == std::string::npos)
    std::this_thread::sleep_for(10ms);
  kill(job, SIGINT);
  EXPECT_THAT(finish(job), Exits(130));
}

TEST_F(Machine, ACommandFailsIfItsOutputIsLost) {
  const Words into_a_full_disk = {"sh", "-c", "exec \"$@\" >/dev/full", "sh", tuner_path()};
  const Words problem = {"--op", "mxfp4_gemm", "--shape", "4x64x64", "--sample", "1"};
  for (const Words& command : {Words{"compile", "--arch", "cpu"}, Words{"check", "--device", "cpu"}}) {
    const Ran ran = run(into_a_full_disk + command + problem);
    EXPECT_THAT(ran, Exits(2)) << command[0];
    EXPECT_THAT(ran.err, HasSubstr("cannot write to standard output")) << command[0];
  }
}

TEST_F(Machine, ABookThatIsBeingMadeIsWaitedFor) {
  write("tilebook.db", "");
  const pid_t reader = start({tuner_path(), "report", "--csv", "-"});
  const Store writer("tilebook.db", Store::Mode::write);
  EXPECT_THAT(finish(reader), Exits(0));
}

TEST_F(Machine, ADamagedProgramIsNeitherRecheckedNorExportedAndASweepMendsIt) {
  family("f", "1", "");
  ASSERT_THAT(sweep(), Measures(1));
  sql::Database("tilebook.db", true)
      .execute("UPDATE blobs SET bytes = bytes || ' ' WHERE hash IN (SELECT source FROM programs)");
  const Words exporting = {"export",   "--format", "source", "--cache", "warm",
                           "--device", "cpu",      "--out",  "out.cpp"};
  EXPECT_THAT(sweep({"--recheck"}), Refuses("does not match its hash"));
  EXPECT_THAT(tuner(exporting), Refuses("does not match its hash"));
  ASSERT_THAT(sweep({"--retune"}), Measures(1));
  EXPECT_THAT(tuner(exporting), Exits(0));
}

}  // namespace
}  // namespace tilebook::test

// Resuming, staleness, rechecks, limits, shards and the compile cache.
#include "tuner/sweep/sweep.hpp"

#include "db/store/store.hpp"
#include "support/toy.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class Sweep : public Toy {
 protected:
  static Ran sweep_with(const Words& variables, const Words& more = {}) {
    return run(Words{"env"} + variables + Words{tuner_path()} +
               command("sweep", Words{"--shape", "256"} + more));
  }

  static Words screened(const std::string& book) {
    return rows("SELECT shape, params, status FROM results WHERE stage = 'screen' ORDER BY 1, 2", book);
  }

  // Sweeps three shards, and expects their union to be what one sweep gives.
  static void expect_shards_make_a_whole(const Words& shapes) {
    family("f", "300, 1, 301, 302, 303, 304, 305, 306, 307, 0", "work(v); if (v == 0) y[0] = 0;");
    ASSERT_THAT(sweep(shapes + Words{"--db", "one.db"}), Exits(0));
    for (const std::string index : {"0", "1", "2"}) {
      ASSERT_THAT(sweep(shapes + Words{"--shard", index + "/3", "--db", index + ".db"}), Exits(0));
      EXPECT_LT(screened(index + ".db").size(), screened("one.db").size());
    }
    ASSERT_THAT(tuner({"merge", "tilebook.db", "0.db", "1.db", "2.db"}), Exits(0));
    ASSERT_THAT(tuner({"merge", "other.db", "2.db", "1.db", "0.db", "1.db"}), Exits(0));
    ASSERT_THAT(tuner({"merge", "other.db", "other.db"}), Exits(0));
    EXPECT_EQ(screened("tilebook.db"), screened("one.db"));
    EXPECT_EQ(winners(), winners("one.db"));
    for (const char* query : {"SELECT * FROM results ORDER BY id", "SELECT * FROM winners ORDER BY id"})
      EXPECT_EQ(rows(query), rows(query, "other.db"));
    EXPECT_THAT(sweep(shapes), Measures(0));
    EXPECT_EQ(rows("SELECT params FROM winners WHERE NOT provisional"), winners("one.db"));
  }
};

TEST_F(Sweep, StoresTheWinnerWithItsIntervalAndRepeatsNothing) {
  family("f", "1, 100, 200", "work(v);");
  const Ran ran = sweep();
  ASSERT_THAT(ran, Measures(3));
  EXPECT_THAT(ran.out, AllOf(HasSubstr("f:V=1"), HasSubstr("GB/s"), HasSubstr("TFLOP/s")));
  EXPECT_THAT(ran.err, AllOf(HasSubstr("3/3"), Not(HasSubstr("\r"))));
  EXPECT_THAT(rows("SELECT params, provisional, low_us <= time_us AND time_us <= high_us AND spread >= 0 "
                   "FROM winners"),
              ElementsAre("V=1|0|1"));
  EXPECT_THAT(rows("SELECT length(samples) / 4 <= 3 FROM measurements WHERE params = 'V=200'"),
              ElementsAre("1"));

  const Words book = rows("SELECT * FROM results");
  EXPECT_THAT(sweep(), Measures(0));
  EXPECT_EQ(rows("SELECT * FROM results"), book);
  EXPECT_THAT(sweep({"--json"}).out, HasSubstr(R"("family":"f","params":{"V":1},"status":"ok")"));
  EXPECT_THAT(sweep({"--retune"}), Measures(3));
}

TEST_F(Sweep, TheShortListKeepsAVariantWithNoDimensionCompiledIn) {
  edit("k/op.toml", R"(dims = ["N"])", R"(dims = ["N", "L"])");
  family("f", "1", "work(v);", R"(specialize = ["L"])");
  family("g", "100, 300", "work(v);");
  ASSERT_THAT(tuner(command("sweep", {"--shape", "256x2"})), Measures(3));
  EXPECT_THAT(tuner({"best", "--op", "twice", "--cache", "warm", "--shape", "256x3"}).out,
              HasSubstr("g:V=100"));
}

TEST_F(Sweep, EachCacheModeHasItsOwnWinner) {
  family("f", "1", "work(v);");
  const Words start = {"sweep", "--op", "twice", "--kernels", "k", "--device", "cpu", "--shape", "65536"};
  for (const Words& mode : {Words{}, Words{"--cache", "warm"}, Words{"--cache", "flush", "--calls", "3"}})
    EXPECT_THAT(tuner(start + mode), Measures(1));
  EXPECT_THAT(rows("SELECT cache FROM winners ORDER BY cache"), ElementsAre("cold", "flush", "warm"));
}

TEST_F(Sweep, AChangeMakesJustItsOwnResultsStale) {
  family("f", "1, 2", "#include \"body.inc\"");
  family("g", "100, 200, 300", "work(v);");
  write("k/f/body.inc", "work(v);");
  ASSERT_THAT(sweep(), Measures(5));

  write("k/f/body.inc", "work(1000 * v);");
  EXPECT_THAT(sweep(), Measures(2));
  EXPECT_THAT(rows("SELECT DISTINCT family FROM results WHERE stale"), ElementsAre("f"));
  EXPECT_THAT(rows("SELECT family, stale FROM winners"), ElementsAre("g|0"));

  edit("k/g/kernel.cpp", "2 * x[i]", "x[i] * 2");
  EXPECT_THAT(sweep(), Measures(3));
  edit("k/g/family.toml", "100, 200", "400, 100, 200");
  EXPECT_THAT(sweep(), Measures(1));
  edit("k/g/family.toml", "runtime", "description = 'words'  # and a comment\nruntime");
  EXPECT_THAT(sweep(), Measures(0));
  edit("k/g/family.toml", "runtime", "options = [{ when = 'True', flags = ['-O2'] }]\nruntime");
  EXPECT_THAT(sweep(), Measures(4));
  fs::rename("k/g", "k/moved");
  EXPECT_THAT(sweep(), Measures(0));
  edit("k/op.toml", "flops", "tolerance = { rtol = 1e-6 }\nflops");
  EXPECT_THAT(sweep(), Measures(6));
}

TEST_F(Sweep, ANewCompilerMakesResultsStale) {
  family("f", "1, 2", "work(v);");
  ASSERT_THAT(sweep(), Measures(2));
  write("cxx", "#!/bin/sh\n[ \"$1\" != --version ] || printf 'patched '\nexec \"${CXX:-c++}\" \"$@\"\n");
  fs::permissions("cxx", fs::perms::owner_all);
  EXPECT_THAT(sweep_with({"TILEBOOK_CXX=./cxx"}), Measures(2));
  EXPECT_THAT(rows("SELECT substr(compiler, 1, 7) FROM winners"), ElementsAre("patched"));
}

TEST_F(Sweep, AWinnerWhoseSourceNoLongerCompilesServesUntilItIsReplaced) {
  family("f", "1", "work(1000 * v);");
  ASSERT_THAT(sweep(), Measures(1));
  family("f", "1", "what?");
  EXPECT_THAT(sweep().err, HasSubstr("f:V=1 now fails"));
  EXPECT_THAT(rows("SELECT params, stale FROM winners"), ElementsAre("V=1|1"));
  EXPECT_THAT(statuses(), ElementsAre("V=1|compile_error"));
  family("g", "100", "work(v);");
  EXPECT_THAT(sweep(), Measures(1));
  EXPECT_THAT(rows("SELECT params, stale FROM winners"), ElementsAre("V=100|0"));
}

TEST_F(Sweep, AWinnerThatLeavesTheSpaceStaysUntilItIsWithdrawn) {
  family("f", "1, 100", "work(v);");
  ASSERT_THAT(sweep(), Measures(2));
  family("f", "100", "work(v);");
  EXPECT_THAT(sweep().err, HasSubstr("tuner withdraw --variant f:V=1"));
  EXPECT_THAT(winners(), ElementsAre("V=1"));
  EXPECT_THAT(tuner({"withdraw", "--variant", "f:V=1"}), Exits(0));
  EXPECT_THAT(sweep(), Measures(0));
  EXPECT_THAT(winners(), ElementsAre("V=100"));
}

TEST_F(Sweep, ARecheckNeedsOnlyTheBookAndWithdrawsWhatFails) {
  family("f", "1, 100", R"(work(v); if (v == 1 && getenv("BAD_DRIVER") != nullptr) y[0] = 0;)",
         "require = ['V == 100 or N == 256']");
  family("peer", "5", "work(v);", "role = 'baseline'");
  ASSERT_THAT(sweep(), Measures(3));
  sql::Database("tilebook.db", true).execute("UPDATE measurements SET driver = 'old'");
  EXPECT_THAT(sweep(), AllOf(Measures(0), testing::Field(&Ran::err, HasSubstr("--recheck"))));

  fs::rename("k", "away");
  const Words recheck = {"TILEBOOK_CXX=false",
                         "TILEBOOK_CACHE=none",
                         tuner_path(),
                         "sweep",
                         "--recheck",
                         "--device",
                         "cpu",
                         "--cache",
                         "warm"};
  EXPECT_THAT(run(Words{"env"} + recheck), Exits(0));
  EXPECT_THAT(rows("SELECT params FROM results WHERE driver <> 'old' ORDER BY 1"),
              ElementsAre("V=1", "V=100", "V=5"));
  const Ran failed = run(Words{"env", "BAD_DRIVER=1"} + recheck);
  EXPECT_THAT(failed, Exits(1));
  EXPECT_THAT(failed.err, HasSubstr("the winner f:V=1 is withdrawn"));
  EXPECT_THAT(winners(), ElementsAre("V=100"));

  fs::rename("away", "k");
  EXPECT_THAT(sweep(), AllOf(Measures(0), testing::Field(&Ran::err, Not(HasSubstr("--recheck")))));
  EXPECT_THAT(winners(), ElementsAre("V=100"));
}

TEST_F(Sweep, ARecheckLeavesAWaitingContenderWaiting) {
  family("f", "1, 300", "work(v);");
  ASSERT_THAT(sweep({"--where", "V == 1", "--db", "fast.db"}), Measures(1));
  ASSERT_THAT(sweep({"--where", "V == 300"}), Measures(1));
  sql::Database("fast.db", true).execute("DELETE FROM shortlist; DELETE FROM finalists; DELETE FROM finals");
  ASSERT_THAT(tuner({"merge", "tilebook.db", "fast.db"}), Exits(0));
  ASSERT_THAT(sweep({"--recheck"}), Exits(0));
  EXPECT_THAT(sweep(), Measures(0));
  EXPECT_THAT(winners(), ElementsAre("V=1"));
}

TEST(ShareOfTime, TheFirstShapeAlsoGetsTimeForTheStartUp) {
  EXPECT_DOUBLE_EQ(share_of_time(106, 0, 50), 8);
  EXPECT_DOUBLE_EQ(share_of_time(98, 1, 50), 2);
  EXPECT_DOUBLE_EQ(share_of_time(8, 0, 7), 2);
  EXPECT_DOUBLE_EQ(share_of_time(5, 0, 1), 5);
}

TEST_F(Sweep, ATimeLimitLeavesEachShapeAVerifiedWinner) {
  family("f", numbers(3000), "if (v % 2 == 0) y[0] = 0;");
  ASSERT_THAT(sweep({"300", "400", "--time-limit", "0.001"}), Exits(0));
  EXPECT_THAT(rows("SELECT count(*) FROM winners WHERE NOT provisional"), ElementsAre("3"));
  EXPECT_LT(screened("tilebook.db").size(), 3000U);
}

TEST_F(Sweep, ABudgetCountsWhatTheBookHas) {
  family("f", "1, 2, 3, 4, 5, 6, 7, 8", "work(v);");
  EXPECT_THAT(sweep({"--budget", "3"}), Measures(3));
  EXPECT_THAT(sweep({"--budget", "3"}), Measures(0));
  EXPECT_THAT(sweep({"--budget", "5"}), Measures(2));
  EXPECT_THAT(sweep(), Measures(3));
}

TEST_F(Sweep, TwinsAreTimedOnceAndAnIdleAxisIsReported) {
  family("f", "1, 100", "work(v);");
  edit("k/f/family.toml", "axes = { ", "axes = { IDLE = [0, 1], ");
  const Ran ran = sweep();
  ASSERT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.err, AllOf(HasSubstr("the axis IDLE of f changes neither"), Not(HasSubstr("the axis V"))));
  EXPECT_THAT(rows("SELECT count(*), count(DISTINCT samples) FROM measurements WHERE final_id IS NULL"),
              ElementsAre("4|2"));
}

TEST_F(Sweep, SeveralWorkersShareTheVariants) {
  family("f", "300, 301, 1, 302, 303, 304, 305, 0", "work(v); if (v == 0) abort();");
  const Ran ran = tuner({"sweep", "--op", "twice", "--kernels", "k", "--cache", "warm", "--device", "cpu,cpu",
                         "--shape", "256", "512"});
  EXPECT_THAT(ran, Measures(16));
  EXPECT_THAT(ran.err, HasSubstr("cpu is named twice"));
  EXPECT_THAT(winners(), ElementsAre("V=1", "V=1"));
}

TEST_F(Sweep, ThreeShardsOfShapesMergeIntoOneSweep) { expect_shards_make_a_whole({"300", "400"}); }

TEST_F(Sweep, ThreeShardsOfVariantsMergeIntoOneSweep) { expect_shards_make_a_whole({}); }

TEST_F(Sweep, AJobArrayGivesTheShardOnlyWhenAsked) {
  family("f", "1", "work(v);");
  const Words array = {"SLURM_ARRAY_TASK_ID=3", "SLURM_ARRAY_TASK_MIN=1", "SLURM_ARRAY_TASK_STEP=2",
                       "SLURM_ARRAY_TASK_COUNT=3"};
  EXPECT_THAT(sweep_with(array + Words{"SLURM_ARRAY_TASK_MAX=9"}, {"--shard", "slurm"}), Refuses("--shard"));
  EXPECT_THAT(sweep({"--shard", "slurm"}), Refuses("job array"));
  EXPECT_THAT(sweep_with(array + Words{"SLURM_ARRAY_TASK_MAX=5"}, {"300", "400", "--shard", "slurm"}),
              Measures(1));
  EXPECT_THAT(rows("SELECT shape FROM winners"), ElementsAre("300"));
  EXPECT_THAT(sweep_with(array + Words{"SLURM_ARRAY_TASK_MAX=5"}, {"300", "400"}), Measures(2));
}

TEST_F(Sweep, ProcessesShareTheCompileCacheAndRebuildDamagedEntries) {
  family("f", "1", "work(v);");
  const Words compile = {"env",        "TILEBOOK_CACHE=cache",
                         tuner_path(), "compile",
                         "--op",       "twice",
                         "--kernels",  "k",
                         "--shape",    "8",
                         "--arch",     "cpu",
                         "--json"};
  const pid_t other = start(compile);
  const Ran first = run(compile);
  ASSERT_THAT(first, Exits(0));
  EXPECT_EQ(finish(other).out, first.out);

  std::vector<fs::path> entries;
  for (const auto& entry : fs::recursive_directory_iterator("cache")) {
    if (entry.is_regular_file()) entries.push_back(entry);
  }
  ASSERT_FALSE(entries.empty());
  for (const std::size_t kept : {std::string::npos, std::size_t{100}, std::size_t{0}}) {
    std::map<fs::path, std::string> damaged;
    for (const fs::path& entry : entries) {
      std::string bytes = read_file(entry);
      bytes[bytes.size() / 2] ^= 1;
      write(entry, damaged[entry] = bytes.substr(0, kept));
    }
    EXPECT_EQ(run(compile).out, first.out);
    for (const auto& [entry, bytes] : damaged) EXPECT_TRUE(read_file(entry) != bytes) << kept;
  }
}

// Bad usage.

using Usage = Sweep;

TEST_F(Usage, EveryCommandHasHelpWithAnExample) {
  const Ran overview = tuner({"--help"});
  ASSERT_THAT(overview, Exits(0));
  for (const std::string name :
       {"check", "compile", "devices", "merge", "run", "sweep", "time", "variants"}) {
    EXPECT_THAT(overview.out, HasSubstr("\n  " + name + " "));
    const Ran help = tuner({name, "--help"});
    EXPECT_THAT(help, Exits(0));
    EXPECT_THAT(help.out, HasSubstr("example:\n  tuner " + name));
  }
  EXPECT_THAT(tuner({}), Exits(2));
  EXPECT_THAT(tuner({"devices", "--json"}).out, HasSubstr(R"("id":"cpu")"));
}

TEST_F(Usage, EachMistakeGetsOneLineAndMakesNoBook) {
  family("f", "1", "");
  const auto gemm = [](const std::string& shape) {
    return Words{"sweep", "--op", "mxfp4_gemm", "--shape", shape};
  };
  const auto toy = [](const Words& more) { return command("sweep", Words{"--shape", "8"} + more); };
  const std::pair<Words, const char*> mistakes[] = {
      {{"swep"}, "unknown command 'swep'"},
      {{"sweep", "--shape", "8"}, "--op is missing"},
      {{"sweep", "--op", "gemm", "--shape", "8"}, "unknown op 'gemm'"},
      {{"sweep", "--op", "mxfp4_gemm"}, "--shape"},
      {{"sweep", "--op", "mxfp4_gemm", "--suite", "all"}, "leaderboard"},
      {{"sweep", "--recheck", "--db", "missing.db"}, "missing.db"},
      {{"merge", "tilebook.db", "missing.db"}, "missing.db"},
      {gemm("4x64"), "MxNxK"},
      {gemm("4x64x100"), "K % 64 == 0"},
      {gemm("0x64x64"), "'0' is not a positive"},
      {gemm("4x64x"), "'4x64x'"},
      {gemm("4x64x99999999999999999999"), "64-bit"},
      {gemm("1048576x1048576x1048576"), "too large for memory"},
      {gemm("4294967296x4294967296x64"), "too large for any memory"},
      {gemm("4x64x64") + Words{"--device", "tpu"}, "unknown device 'tpu'"},
      {toy({"--speed", "9"}), "--speed"},
      {toy({"--where", "W > 1"}), "unknown name 'W'"},
      {toy({"--where", "1 // (V - 1)"}), "divides by zero"},
      {toy({"--family", "g"}), "unknown family 'g'"},
      {toy({"--layout", "odd"}), "no layout 'odd'"},
      {toy({"--kernels", "nowhere"}), "nowhere"},
      {toy({"--shard", "3/3"}), "--shard"},
      {toy({"--budget", "0"}), "--budget"},
      {toy({"--timeout", "nan"}), "--timeout"},
      {toy({"--calls", "2"}), "--cache flush"},
      {toy({"--db", "nowhere/book.db"}), "nowhere/book.db"},
      {command("check", {"--shape", "8", "--variant", "f:V=2"}), "one of 1, not '2'"},
      {command("run", {"--shape", "8", "--in", "k", "--out", "out"}), "k/x.bin"},
      {{"compile", "--op", "mxfp4_gemm", "--shape", "4x64x64", "--arch", "sm_1"}, "unknown architecture"}};
  for (const auto& [arguments, cause] : mistakes) {
    EXPECT_THAT(tuner(arguments), Refuses(cause)) << cause;
    EXPECT_FALSE(fs::remove("tilebook.db")) << cause;
  }
}

TEST_F(Usage, AForeignOrNewerFileIsRefusedUntouched) {
  family("f", "1", "");
  write("text.db", "my notes\n");
  write("other.db", "");
  sql::Database("other.db", true).execute("PRAGMA journal_mode = WAL; CREATE TABLE mine (x)");
  Store("newer.db", Store::Mode::write).database().execute("PRAGMA user_version = 99");
  const Store good("good.db", Store::Mode::write);
  write("in/x.bin", std::string(32, '\0'));
  for (const std::string file : {"text.db", "other.db", "newer.db"}) {
    const std::string before = read_file(file);
    for (const Words& arguments :
         {command("sweep", {"--shape", "8", "--db", file}),
          command("run", {"--shape", "8", "--db", file, "--in", "in", "--out", "out"}),
          Words{"merge", file, "good.db"}, Words{"merge", "good.db", file}})
      EXPECT_THAT(tuner(arguments),
                  Refuses(file == "newer.db" ? "format version 99" : "not a Tilebook book"));
    EXPECT_TRUE(read_file(file) == before);
    EXPECT_FALSE(fs::exists(file + "-wal") || fs::exists(file + "-journal"));
  }
  EXPECT_THAT(sweep({"--db", "in"}), Refuses("in"));
}

TEST_F(Usage, AShapeThatNoVariantFitsNamesTheRequirement) {
  family("f", "3, 5", "", "require = ['N % V == 0']");
  for (const Ran& ran : {sweep(), tuner(command("variants", {"--shape", "256"}))}) {
    EXPECT_THAT(ran, Exits(1));
    EXPECT_THAT(ran.err, AllOf(HasSubstr("N % V == 0"), HasSubstr("family.toml:8) excludes 2")));
  }
  EXPECT_EQ(tuner(command("variants", {"--shape", "15"})).out, "f:V=3\nf:V=5\n");
}

}  // namespace
}  // namespace tilebook::test

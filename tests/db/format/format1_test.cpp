// A book that the first release wrote must stay whole in every later one. format1.db has the op `dot` on a
// CPU and on an H200, and two row sums with failures: `known` was found wrong on better inputs at the shape
// that it had won, and `ragged` won at 4x128 and was wrong at 4x100.
#include <csignal>
#include <thread>

#include "support/books.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const std::string kSources = TILEBOOK_SOURCE_DIR "/tests/db/format/format1";
const std::string kGpuName = "NVIDIA H200 (132 SMs)";

class Format1 : public Sandbox {
 protected:
  // Its CPU binaries run on any x86-64, so they are filed under this machine's name.
  Format1() {
    fs::copy_file(kSources + ".db", "tilebook.db");
    sql::Database("tilebook.db", true).prepare("UPDATE keys SET device = ? WHERE backend = 'cpu'").run(cpu_);
    fs::copy_file("tilebook.db", "old.db");
  }

  static Words contents(const std::string& book) {
    return rows("SELECT * FROM results ORDER BY id", book) + rows("SELECT * FROM winners ORDER BY id", book) +
           rows("SELECT hash, recipe FROM programs ORDER BY 1", book);
  }

  static std::int64_t format_of(const std::string& book) {
    return sql::Database(book, true).integer("PRAGMA user_version");
  }

  // The dot products of rows of ones with 0, 1, 2 and so on.
  static void expect_launches(const std::string& book, std::int64_t m, std::int64_t k) {
    std::vector<float> x(m * k, 1), w(k), y(m);
    for (std::int64_t i = 0; i < k; ++i) w[i] = static_cast<float>(i);
    const Launcher launcher(Book::open(book), "dot", "cpu", {.cache = "warm"});
    launcher.launch({m, k}, launcher.pack({m, k}, {{"w", w.data(), DType::f32, {k}}}),
                    {{"x", x.data(), DType::f32, {m, k}}, {"y", y.data(), DType::f32, {m}}}, {});
    EXPECT_THAT(y, testing::Each(k * (k - 1) / 2));
  }

  const std::string cpu_ = local_devices().back().name;
};

TEST_F(Format1, IsLookedUpLaunchedAndReportedUntouched) {
  const Book book = Book::open("tilebook.db");
  EXPECT_TRUE(book.table("dot", cpu_, {.cache = "warm"}).best({4, 64}).value().exact());
  const Table gpu = book.table("dot", kGpuName, {.launchable = true});
  EXPECT_EQ(gpu.best({100, 100}).value().family(), "dot_cuda");
  EXPECT_FALSE(gpu.best({1 << 16, 1 << 15}));
  expect_launches("tilebook.db", 4, 64);
  expect_launches("tilebook.db", 7, 33);
  EXPECT_THAT(tuner({"report", "--csv", "-"}).out,
              AllOf(HasSubstr("dot_cuda"), HasSubstr("traits,inputs,calls")));
  EXPECT_THAT(tuner({"report", "--html", "report.html", "--markdown", "-"}), Exits(0));
  EXPECT_THAT(tuner({"export", "--format", "source", "--op", "dot", "--device", kGpuName, "--out", "dot.cu"}),
              Exits(0));
  EXPECT_TRUE(read_file("tilebook.db") == read_file("old.db"));
}

TEST_F(Format1, LosesOnlyWhatItsOwnRowsShowToBeWrong) {
  const Book book = Book::open("tilebook.db");
  EXPECT_THAT(book.ops(), ElementsAre("dot", "ragged"));
  const Table ragged = book.table("ragged", cpu_, {.cache = "warm"});
  EXPECT_TRUE(ragged.best({4, 128}));
  EXPECT_FALSE(ragged.best({4, 100}) || ragged.best({5, 128}));
}

TEST_F(Format1, ARecheckUpgradesItAndKeepsItsPrograms) {
  const Words programs = rows("SELECT * FROM programs ORDER BY 1");
  const Ran ran = tuner({"sweep", "--recheck", "--op", "dot", "--device", "cpu", "--cache", "warm"});
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.err, HasSubstr("upgraded tilebook.db from format 1 to format 2"));
  EXPECT_EQ(rows("SELECT * FROM programs ORDER BY 1"), programs);
  expect_launches("tilebook.db", 7, 33);
}

TEST_F(Format1, FlushedTimesOfUnknownCallsAreNotTakenAgain) {
  const std::string time = "SELECT time_us, calls FROM winners WHERE cache = 'flush'";
  EXPECT_THAT(tuner({"sweep", "--recheck", "--device", "cpu", "--cache", "flush"}), Exits(0));
  EXPECT_EQ(rows(time), rows(time, "old.db"));
}

TEST_F(Format1, MergesWithEitherFormatInAnyOrder) {
  ASSERT_THAT(tuner({"merge", "copy.db", "old.db"}), Exits(0));
  EXPECT_EQ(contents("copy.db"), contents("old.db"));
  ASSERT_THAT(tuner({"sweep", "--op", "dot", "--kernels", kSources, "--device", "cpu", "--cache", "warm",
                     "--shape", "8x32", "--db", "new.db"}),
              Exits(0));
  ASSERT_THAT(tuner({"merge", "tilebook.db", "new.db"}), Exits(0));
  ASSERT_THAT(tuner({"merge", "new.db", "old.db"}), Exits(0));
  EXPECT_EQ(contents("tilebook.db"), contents("new.db"));
  EXPECT_EQ(format_of("old.db"), 1);
  expect_launches("new.db", 8, 32);
}

TEST_F(Format1, ASweepVerifiesItsOtherShapesAnew) {
  ASSERT_THAT(tuner({"sweep", "--op", "dot", "--kernels", kSources, "--device", "cpu", "--cache", "warm",
                     "--shape", "4x64"}),
              Exits(0));
  EXPECT_THAT(rows("SELECT shape, stale FROM winners WHERE op = 'dot' AND cache = 'warm' ORDER BY 1"),
              ElementsAre("16x64|1", "4x64|0"));
  expect_launches("tilebook.db", 16, 64);
}

TEST_F(Format1, AKillDuringTheUpgradeLeavesAWholeBook) {
  // Enough rows that SQLite must write some before it commits.
  sql::Database("old.db", true)
      .execute(
          "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000) INSERT INTO "
          "measurements "
          "SELECT randomblob(16), 1, i, 'f', i, 'candidate', 'ok', '', 1e6, 1e6, 1e6, 0, zeroblob(200), 1, "
          "'', '', "
          "'', '', '', 'local', NULL, NULL, NULL, NULL FROM n");
  const std::string summary =
      "SELECT count(*), total(time_us), (SELECT total(time_us) || max(id) || count(*) FROM (SELECT * FROM "
      "winners ORDER BY id)) FROM measurements";
  const Words before = rows(summary, "old.db");
  const auto size = fs::file_size("old.db");
  for (const double share : {1.0, 1.5}) {
    fs::copy_file("old.db", "tilebook.db", fs::copy_options::overwrite_existing);
    const pid_t pid = start({tuner_path(), "merge", "tilebook.db", "tilebook.db"});
    while (static_cast<double>(fs::file_size("tilebook.db")) <= share * static_cast<double>(size))
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    kill(pid, SIGKILL);
    finish(pid);
    EXPECT_EQ(rows(summary), before);
    EXPECT_THAT(rows("PRAGMA main.integrity_check"), ElementsAre("ok"));
    EXPECT_THAT(tuner({"merge", "tilebook.db", "old.db"}), Exits(0));
    EXPECT_EQ(rows(summary), before);
    EXPECT_THAT(rows("SELECT name FROM sqlite_master WHERE name LIKE 'former%'"), IsEmpty());
  }
}

using GpuFormat1 = Format1;

TEST_F(GpuFormat1, ItsBinariesPassARecheck) {
  const LocalDevice gpu = local_devices().front();
  if (gpu.arch != "sm_90a") GTEST_SKIP() << "there is no Hopper GPU";
  sql::Database("tilebook.db", true)
      .prepare("UPDATE keys SET device = ? WHERE backend = 'cuda'")
      .run(gpu.name);
  EXPECT_THAT(tuner({"sweep", "--recheck"}), Exits(0));
}

}  // namespace
}  // namespace tilebook::test

// The file of missed shapes: writing it whatever happens, and sweeping it whatever it holds.
#include "db/lookup/misses.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <random>

#include "support/toy.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

using detail::MissLog;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

const std::string kHeader = "count\top\tshape\tdevice\tlayout\tcache\n";

std::string row(int count, const std::string& shape, const std::string& op = "twice",
                const std::string& rest = "plain\twarm") {
  return fmt::format("{}\t{}\t{}\tA CPU\t{}\n", count, op, shape, rest);
}

class Missed : public Toy {
 protected:
  static MissLog open_log(const std::string& path = "m.tsv") {
    return {path, {.op = "twice", .device = "A CPU", .layout = "plain", .cache = "warm"}, 1};
  }

  static void miss(const MissLog& log, std::int64_t size, int times = 1) {
    const Shape shape{size};
    for (int i = 0; i < times; ++i) log.note(shape, detail::hash_shape(shape));
  }

  static void in_children(int count, const std::function<void()>& action) {
    std::vector<pid_t> children(count);
    for (pid_t& child : children) {
      child = fork();
      if (child != 0) continue;
      alarm(20);
      action();
      _exit(0);
    }
    for (const pid_t child : children) {
      int status = -1;
      waitpid(child, &status, 0);
      EXPECT_EQ(status, 0);
    }
  }

  static Ran sweep_missed(const std::string& text, const Words& more = {}) {
    write("m.tsv", text);
    std::filesystem::remove("tilebook.db");
    return tuner(Words{"sweep", "--missed", "m.tsv", "--kernels", "k", "--device", "cpu"} + more);
  }

  static Words tuned() { return rows("SELECT shape FROM winners ORDER BY id"); }
};

TEST_F(Missed, ADamagedFileIsAddedTo) {
  const std::string cut = "3\ttwice\t5";
  const std::string zeros(40, 0);
  for (const auto& [before, after] : std::vector<std::pair<std::string, std::string>>{
           {kHeader + row(2, "7") + cut, row(3, "7") + cut + "\n"},
           {kHeader + zeros, row(1, "7")},
           {kHeader + zeros + row(2, "7"), row(3, "7")},
           {zeros, row(1, "7")},
           {kHeader.substr(0, 9), row(1, "7")}}) {
    write("m.tsv", before);
    miss(open_log(), 7);
    EXPECT_EQ(read_file("m.tsv"), kHeader + after);
  }
}

TEST_F(Missed, AFileThatCannotBeWrittenCostsNothingAndIsTriedAgain) {
  const std::string own = read_file("k/op.toml");
  mkfifo("pipe", 0600);
  for (const char* path : {"k/op.toml", "k", "pipe"}) miss(open_log(path), 7);
  EXPECT_EQ(read_file("k/op.toml"), own);

  const MissLog log = open_log("later/m.tsv");
  miss(log, 7, 3);
  log.flush();
  std::filesystem::create_directory("later");
  log.flush();
  EXPECT_EQ(read_file("later/m.tsv"), kHeader + row(3, "7"));
}

TEST_F(Missed, ALockedFileStopsNoLookup) {
  const int holder = open("m.tsv", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  flock(holder, LOCK_EX);
  const MissLog log = open_log();
  miss(log, 7, 5000);
  close(holder);
  log.flush();
  EXPECT_EQ(read_file("m.tsv"), kHeader + row(5000, "7"));
}

TEST_F(Missed, ChildrenShareTheCountsOfAnInheritedLog) {
  const MissLog log = open_log();
  miss(log, 7, 2000);
  in_children(3, [&] { miss(log, 9, 5000); });
  log.flush();
  EXPECT_EQ(read_file("m.tsv"), kHeader + row(15000, "9") + row(2000, "7"));
}

TEST_F(Missed, AChildThatEndsWithNoWarningLosesNoShape) {
  in_children(1, [] {
    const MissLog log = open_log();
    miss(log, 7, 5000);
    miss(log, 9);
    _exit(0);
  });
  const std::vector<detail::Miss> misses = detail::parse_misses(read_file("m.tsv"), "");
  ASSERT_EQ(misses.size(), 2);
  EXPECT_GE(misses[0].count, 1024);
  EXPECT_THAT(misses[1].shape, ElementsAre(9));
}

TEST_F(Missed, AChildWritesItsCountsAsItRuns) {
  {
    miss(open_log(), 5);
  }
  in_children(1, [] {
    const MissLog log = open_log();
    miss(log, 7, 5000);
    while (read_file("m.tsv").find(row(5000, "7")) == std::string::npos) usleep(20'000);
  });
}

TEST_F(Missed, AnOddRowCostsNoOther) {
  family("plain", "1", "");
  const Ran ran = sweep_missed(kHeader + row(9, "8", "other") + row(8, "1000000000000") + row(7, "8x8") +
                               row(6, "8", "twice", "tiled\twarm") + row(5, "8", "twice", "plain\twa") +
                               "4\ttwice\t1" + row(3, "8") + std::string(40, 0) + row(2, "16") +
                               row(3, "32") + row(2, "16") + "4\ttwice\t6");
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(tuned(), ElementsAre("16", "32"));
  EXPECT_THAT(ran.err, AllOf(HasSubstr("m.tsv:2: left out"), HasSubstr("too large for memory"),
                             HasSubstr("left out 8x8"), HasSubstr("no layout 'tiled'"), HasSubstr("not 'wa'"),
                             HasSubstr("m.tsv:7: left out"), HasSubstr("m.tsv:11: left out")));
  EXPECT_THAT(sweep_missed(kHeader + row(1, "8", "other")), Exits(2));
}

TEST_F(Missed, AShapeThatStopsASweepCostsNoOther) {
  family("plain", "1", "", "require = ['V // (N - 8) >= -1']");
  const std::string text = kHeader + row(3, "16") + row(2, "8") + row(1, "32");
  const Ran ran = sweep_missed(text);
  EXPECT_THAT(ran, Exits(2));
  EXPECT_THAT(ran.err, HasSubstr("cannot tune 8 of twice"));
  EXPECT_THAT(tuned(), ElementsAre("16", "32"));
}

TEST_F(Missed, AFileFromASpreadsheetReadsAlike) {
  family("plain", "1", "");
  EXPECT_THAT(
      sweep_missed("\xEF\xBB\xBFLast week\r\n\r\nOp;Shape;Count;Device;Layout;Cache;Note\r\n"
                   "twice;16;900;\"A CPU; old\";plain;warm;\r\ntwice;32;1,000;A CPU;plain;warm;big\r\n"
                   "twice;64;n/a;A CPU;plain;warm;\r\nTotal;;2,100;;;;\r\n"),
      Exits(0));
  EXPECT_THAT(tuned(), ElementsAre("32", "16", "64"));
}

TEST_F(Missed, NoDamageLosesAWholeRowOrTheNewMiss) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must come again
  for (int round = 0; round < 60; ++round) {
    std::string damaged = row(12, "11");
    damaged[random() % damaged.size()] = "\t\nx-0 "[random() % 7];
    damaged.resize(random() % (damaged.size() + 1));
    write("m.tsv", kHeader + row(4, "5") + damaged);
    miss(open_log(), 7);
    EXPECT_THAT(read_file("m.tsv"), AllOf(HasSubstr("\n" + row(4, "5")), HasSubstr("\n" + row(1, "7"))));
  }
}

}  // namespace
}  // namespace tilebook::test

#include "reports/books.hpp"
#include "support/sandbox.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

// The new book starts as a copy of the old, as a nightly job's does.
class Diff : public Sandbox {
 protected:
  Diff() {
    hold_final("old.db", small_, {timed("f", "A=1", 10), timed("f", "A=2", 10.2)});
    hold_final("old.db", large_, {timed("f", "A=2", 100)});
    std::filesystem::copy_file("old.db", "new.db");
  }

  static Ran diff(const Words& options = {}) { return tuner(Words{"diff", "old.db", "new.db"} + options); }

  const Workload small_ = workload_at("1x8");
  const Workload large_ = workload_at("64x8");
};

TEST_F(Diff, CannotPassIdle) {
  EXPECT_THAT(diff(), Refuses("no new measurement"));
  screen("new.db", small_, {timed("f", "A=3", 50)});
  hold_final("new.db", workload_at("1x8", "Another GPU"), {timed("f", "A=1", 10)});
  EXPECT_THAT(diff(), Refuses("no new measurement"));
  screen("empty.db", {}, {});
  EXPECT_THAT(tuner({"diff", "old.db", "empty.db"}), Refuses("no new measurement"));
  EXPECT_THAT(tuner({"diff", "empty.db", "old.db"}), Refuses("no new measurement"));
}

TEST_F(Diff, FailsPastTheThresholdAcrossDrivers) {
  Measurement slower = timed("f", "A=1", 10.8);
  slower.driver = "580.2";
  hold_final("new.db", small_, {slower});
  const Ran ran = diff();
  EXPECT_THAT(ran, Exits(1));
  EXPECT_THAT(ran.out, AllOf(ContainsRegex("10.00 +10.80 +\\+8.0% +regressed +driver '570.1' to '580.2'"),
                             HasSubstr("1 slower by more than 5%, 1 not measured again")));
  EXPECT_THAT(diff({"--threshold", "8.5%"}), Exits(0));
  EXPECT_THAT(diff({"--json"}).out, HasSubstr(R"("verdict":"regressed","change_percent":8.0)"));
  EXPECT_THAT(diff({"--markdown", "-"}).out,
              HasSubstr("| **regressed** | 10.00 (9.980–10.02) | 10.80 (10.78–10.82) | +8.0% |"));
}

TEST_F(Diff, NoiseIsNoRegression) {
  hold_final("new.db", small_, {timed("f", "A=1", 11, 0.1)});
  hold_final("new.db", large_, {timed("f", "A=2", 100.9)});
  const Ran ran = diff({"--threshold", "0"});
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.out, HasSubstr("2 within noise"));
}

TEST_F(Diff, NamesChangedAndAddedWinners) {
  hold_final("new.db", small_, {timed("g", "", 8)});
  hold_final("new.db", workload_at("2x8"), {timed("g", "", 9)});
  const Ran ran = diff();
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.out, AllOf(ContainsRegex("-20.0% +faster +g replaces f:A=1"), HasSubstr("1 added"),
                             HasSubstr("1 winner changed")));
}

TEST_F(Diff, AWinnerThatNowFailsIsLostEvenIfAnotherStandsIn) {
  screen("new.db", small_, {failed("f", "A=1", Status::wrong, "c[0] is 3")});
  const Ran ran = diff({"--threshold", "50"});
  EXPECT_THAT(ran, Exits(1));
  EXPECT_THAT(ran.out, ContainsRegex("10.00 +- +- +lost +the old winner now fails: wrong, 'c.0. is 3'"));
}

TEST_F(Diff, AKeyThatTheNewBookLacksIsLostUnlessFilteredOut) {
  std::filesystem::remove("new.db");
  hold_final("new.db", small_, {timed("f", "A=1", 10)});
  const Ran ran = diff();
  EXPECT_THAT(ran, Exits(1));
  EXPECT_THAT(ran.out, ContainsRegex("64x8 .* lost +the new book has no result"));
  EXPECT_THAT(diff({"--shape", "1x8"}), Exits(0));
}

TEST_F(Diff, NeverComparesUnlikeKeys) {
  std::vector<Workload> unlike(3, small_);
  unlike[0].traits = "T=f16";
  unlike[1].inputs = "outliers";
  unlike[2].calls = 8;
  std::filesystem::remove("new.db");
  for (const Workload& workload : unlike) hold_final("new.db", workload, {timed("f", "A=1", 50)});
  EXPECT_THAT(diff(), Refuses("no new measurement"));
  hold_final("new.db", large_, {timed("f", "A=2", 100)});
  EXPECT_THAT(diff().out,
              AllOf(HasSubstr("1 lost, 1 within noise, 3 added"),
                    HasSubstr("only with other traits, inputs or timing"), HasSubstr("cache, T=f16\n"),
                    HasSubstr("cache, inputs outliers\n"), HasSubstr("cache, 8 calls\n")));

  hold_final("old.db", unlike[0], {timed("f", "A=1", 50)});
  hold_final("old.db", unlike[1], {timed("f", "A=1", 25)});
  EXPECT_THAT(diff({"--trait", "T=f16"}), Exits(0));
  EXPECT_THAT(diff({"--inputs", "outliers", "--json"}).out,
              HasSubstr(R"("traits":"","inputs":"outliers","verdict":"regressed","change_percent":100.0)"));
}

TEST_F(Diff, ARenewalIsNoNewTime) {
  const Finalist copy{timed("f", "A=1", 10)};
  Store("new.db", Store::Mode::write).add_final(small_, {&copy, 1}, {.kind = FinalNotes::Kind::renewal});
  EXPECT_THAT(diff(), Refuses("no new measurement"));
}

TEST_F(Diff, RefusesMistakes) {
  const std::string before = read_file("old.db");
  write("notes.txt", "not a book");
  EXPECT_THAT(tuner({"diff", "old.db"}), Refuses("two books"));
  EXPECT_THAT(tuner({"diff", "old.db", "notes.txt"}), Refuses("not a Tilebook book"));
  for (const char* threshold : {"few", "nan", "%", "5x"})
    EXPECT_THAT(diff({"--threshold", threshold}), Refuses("percentage"));
  EXPECT_THAT(diff({"--html", "old.db"}), Refuses("will not overwrite"));
  EXPECT_EQ(read_file("old.db"), before);
}

}  // namespace
}  // namespace tilebook::test

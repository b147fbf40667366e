// What the library may launch after an edit, a failure, a merge or an import: the rules of docs/trust.md.
#include <csignal>
#include <thread>

#include "db/store/store.hpp"
#include "support/dot.hpp"
#include "tuner/sweep/other_sizes.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

using Trust = Dot;

MATCHER_P2(Says, status, text, "") { return arg.status == status && arg.err.find(text) != std::string::npos; }

TEST_F(Trust, BetterInputsWithdrawAWinnerForGood) {
  set_kernel("if (x[0] < 0 || x[1] < 0 || w[0] < 0 || w[k - 1] < 0) sum = 0;");
  edit("k/op.toml", R"("K"], fill = "normal" })", R"("K"], fill = "uniform" })");
  edit("k/op.toml", R"("normal", weight)", R"("uniform", weight)");
  ASSERT_THAT(sweep({"4x8", "16x8"}), Exits(0));
  fs::copy_file("tilebook.db", "copy.db");
  edit("k/op.toml", R"("uniform" })", R"("normal" })");
  edit("k/op.toml", R"("uniform", weight)", R"("normal", weight)");
  EXPECT_THAT(sweep({"4x8"}), Exits(1));
  // The copy's own checks are the weak ones, and its recheck is the newest final.
  ASSERT_THAT(recheck("copy.db"), Exits(0));
  ASSERT_THAT(tuner({"merge", "copy.db", "tilebook.db"}), Exits(0));
  for (const char* book : {"tilebook.db", "copy.db"}) {
    for (const int m : {4, 5, 16}) EXPECT_EQ(launched(m, 8, book), "refused") << book << m;
  }
}

TEST_F(Trust, AProgramThatFailedAnywhereIsGuessedNowhereUntilItPassesThere) {
  set_kernel("if (m == 20) sum += 0.01F;");
  ASSERT_THAT(sweep({"4x8"}), Exits(0));
  ASSERT_THAT(sweep({"20x8"}), Exits(1));
  EXPECT_THAT((Words{launched(4, 8), launched(5, 8), launched(20, 8)}),
              ElementsAre("sum", "refused", "refused"));
  edit("k/op.toml", "atol = 1e-4", "atol = 2e-2");
  ASSERT_THAT(sweep({"4x8"}), Exits(0));
  EXPECT_EQ(launched(5, 8), "sum");
}

TEST_F(Trust, AFailureInOneCacheModeWithdrawsTheProgramInTheOthers) {
  set_kernel(R"(extern char* getenv(const char*); if (getenv("BAD_DRIVER")) sum += 1;)");
  ASSERT_THAT(sweep({"4x8"}), Exits(0));
  const Words flush = {"sweep", "--op",    "dot",   "--kernels", "k",  "--device",
                       "cpu",   "--cache", "flush", "--shape",   "4x8"};
  ASSERT_THAT(run(Words{"env", "BAD_DRIVER=1", tuner_path()} + flush), Exits(1));
  EXPECT_EQ(launched(4, 8), "refused");
}

TEST_F(Trust, AnEditReachesEveryShapeAndAMendBringsThemBack) {
  ASSERT_THAT(sweep({"4,8,16x8"}), Exits(0));
  const std::string time = "SELECT time_us FROM winners WHERE shape = '16x8'";
  const Words before = rows(time);
  set_kernel("sum += 1;");
  EXPECT_THAT(sweep({"4x8"}), Says(1, "16x8: f is withdrawn: wrong"));
  EXPECT_THAT(rows("SELECT * FROM winners"), IsEmpty());
  set_kernel("sum *= 1;");
  EXPECT_THAT(sweep({"4x8"}), Says(0, "renewed 2 shape"));
  EXPECT_THAT(rows("SELECT shape, stale FROM winners ORDER BY 1"), ElementsAre("16x8|1", "4x8|0", "8x8|1"));
  EXPECT_EQ(rows(time), before);
  const Words best = {"best", "--op", "dot", "--cache", "warm", "--shape", "16x8"};
  EXPECT_THAT(tuner(best).out, HasSubstr("stale"));
  EXPECT_THAT(sweep({"4x8"}).err, Not(HasSubstr("renewed")));
  EXPECT_THAT(sweep({"16x8"}), Says(0, "\n1 measured"));
  EXPECT_THAT(tuner(best).out, Not(HasSubstr("stale")));
}

TEST_F(Trust, ARecheckOfAnOldCopyDoesNotBringItsBinaryBack) {
  ASSERT_THAT(sweep({"4,16x8"}), Exits(0));
  fs::copy_file("tilebook.db", "copy.db");
  set_kernel("asm volatile(\"nop\");");
  ASSERT_THAT(sweep({"4x8"}), Exits(0));
  const Words fixed = rows("SELECT program FROM shortlist");
  ASSERT_THAT(recheck("copy.db"), Exits(0));
  ASSERT_THAT(tuner({"merge", "tilebook.db", "copy.db"}), Exits(0));
  EXPECT_EQ(rows("SELECT program FROM shortlist"), fixed);
}

TEST_F(Trust, InAMergeTheNewestDefinitionAndPackerStandInEitherOrder) {
  ASSERT_THAT(sweep({"4x8", "--db", "sum.db"}), Exits(0));
  set_packer(true);
  set_kernel(kRight, false, true);
  ASSERT_THAT(sweep({"8x8", "--db", "reversed.db"}), Exits(0));
  set_reference(true);
  set_kernel(kRight, true, true);
  ASSERT_THAT(sweep({"16x8", "--db", "mean.db"}), Exits(0));
  for (const Words& inputs : {Words{"sum.db", "reversed.db"}, Words{"reversed.db", "sum.db"},
                              Words{"sum.db", "mean.db"}, Words{"mean.db", "reversed.db"}}) {
    fs::remove("tilebook.db");
    ASSERT_THAT(tuner(Words{"merge", "tilebook.db"} + inputs), Exits(0));
    for (const int m : {4, 8, 16})
      EXPECT_EQ(launched(m, 8), std::ranges::count(inputs, "mean.db") ? "mean" : "sum");
  }
  ASSERT_THAT(sweep({"16x8"}), Exits(0));
  EXPECT_THAT(rows("SELECT shape FROM winners ORDER BY 1"), ElementsAre("16x8", "8x8"));
}

TEST_F(Trust, OtherChecksAndCommentsHideNothingInAMerge) {
  ASSERT_THAT(sweep({"4x8", "--db", "other.db"}), Exits(0));
  edit("k/op.toml", "atol = 1e-4", "atol = 1e-3");
  edit("k/op.toml", R"("normal" })", R"("uniform" })");
  edit("k/reference/kernel.cpp", "extern", "// A comment.\nextern");
  edit("k/pack.cpp", "TB_KERNEL", "// A comment.\nTB_KERNEL");
  ASSERT_THAT(sweep({"8x8"}), Exits(0));
  ASSERT_THAT(tuner({"merge", "tilebook.db", "other.db"}), Exits(0));
  EXPECT_THAT(rows("SELECT shape FROM winners ORDER BY 1"), ElementsAre("4x8", "8x8"));
}

TEST_F(Trust, RenamingADimensionLosesNoWinner) {
  ASSERT_THAT(sweep({"4,8x8"}), Exits(0));
  ASSERT_THAT(run({"sed", "-i", "s/\\([\"']\\)M\\1/\"ROWS\"/g", "k/op.toml", "k/f/family.toml",
                   "k/reference/family.toml"}),
              Exits(0));
  ASSERT_THAT(sweep({"4x8"}), Exits(0));
  EXPECT_THAT(
      Book::open("tilebook.db").table("dot", local_devices().back().name, {.cache = "warm"}).shapes().size(),
      2);
}

TEST_F(Trust, ARequirementBarsAVariantAtEveryShapeUntilItIsTakenAway) {
  ASSERT_THAT(sweep({"4x8", "4x16", "8x8"}), Exits(0));
  edit("k/f/family.toml", "require = []", "require = ['K >= 16']");
  EXPECT_THAT(sweep({"4x8"}), Says(1, "8x8: f is withdrawn: it requires K >= 16"));
  EXPECT_THAT((Words{launched(4, 8), launched(8, 8), launched(5, 16)}),
              ElementsAre("refused", "refused", "sum"));
  edit("k/f/family.toml", "require = ['K >= 16']", "require = []");
  ASSERT_THAT(sweep({"4x16"}), Exits(0));
  EXPECT_EQ(rows("SELECT shape FROM winners").size(), 3U);
}

TEST_F(Trust, ABinaryWithNoSourceStaysAloudWhileItPassesAndUntilItIsWithdrawn) {
  ASSERT_THAT(sweep({"4,8x8"}), Exits(0));
  fs::copy_file("tilebook.db", "copy.db");
  set_kernel("what?");
  EXPECT_THAT(sweep({"4x8"}), Says(0, "f now fails (compile_error), so the book's binary stays"));
  fs::remove_all("k/f");
  for (int again = 0; again < 2; ++again) EXPECT_THAT(sweep({"4x8"}), Says(0, "tuner withdraw --family f"));
  EXPECT_EQ(launched(9, 8), "sum");

  fs::copy_file("tilebook.db", "changed.db");
  set_reference(true);
  EXPECT_THAT(sweep({"4x8", "--db", "changed.db"}), Exits(1));
  EXPECT_EQ(launched(8, 8, "changed.db"), "refused");
  set_reference(false);

  EXPECT_THAT(tuner({"withdraw", "--family", "g"}), Refuses("no right result"));
  EXPECT_THAT(tuner({"withdraw", "--variant", "f"}).out, HasSubstr("no winner is left"));
  ASSERT_THAT(recheck("copy.db"), Exits(0));
  ASSERT_THAT(tuner({"merge", "tilebook.db", "copy.db"}), Exits(0));
  EXPECT_THAT(sweep({"4x8"}), Exits(1));
  EXPECT_EQ(launched(8, 8), "refused");
}

TEST_F(Trust, AVariantThatFailsAlongAnotherDimensionIsGuessedOnlyAlongTheDynamicOne) {
  set_kernel("sum += k % 8;");
  EXPECT_THAT(sweep({"4x8"}), Says(0, "f is kept only at its tuned K"));
  EXPECT_THAT((Words{launched(9, 8), launched(4, 9), launched(4, 16)}),
              ElementsAre("sum", "refused", "refused"));
  write("use.cpp",
        tuner({"export", "--format", "header", "--cache", "warm", "--device", "cpu", "--out", "dot.hpp"})
                    .status == 0
            ? "#include \"dot.hpp\"\nstatic_assert(tilebook_dot::best(9, 8) && !tilebook_dot::best(4, 9) && "
              "!tilebook_dot::best(1 << 28, 8));\n"
            : "#error");
  EXPECT_THAT(run({"c++", "-std=c++20", "-fsyntax-only", "use.cpp"}), Exits(0));
}

TEST_F(Trust, OnlyALargeFamilyIsGuessedForHugeTensors) {
  const auto guessed = [](std::int64_t m) {
    return Book::open("tilebook.db")
        .table("dot", local_devices().back().name, {.cache = "warm"})
        .best({m, 8})
        .has_value();
  };
  ASSERT_THAT(sweep({"4x8"}), Exits(0));
  EXPECT_TRUE(guessed((1 << 28) - 1));
  EXPECT_FALSE(guessed(1 << 28));
  edit("k/f/family.toml", "require = []", "large = true");
  ASSERT_THAT(sweep({"4x8"}), Exits(0));
  EXPECT_TRUE(guessed(1 << 28));
}

TEST_F(Trust, ARebuiltVariantIsTriedAgainWhereItHadFailed) {
  set_kernel("if (m == 20) sum += 1;");
  ASSERT_THAT(sweep({"4x8", "20x8"}), Exits(1));
  set_kernel("if (m == 20) sum += 2;");
  sweep({"4x8"});
  EXPECT_EQ(launched(20, 8), "refused");
}

TEST_F(Trust, AReferencesOptionsArePartOfTheDefinition) {
  write("k/reference/kernel.cpp", source("if (MEAN) sum /= k;", false, false));
  edit("k/reference/family.toml", "role", "options = ['-D', 'MEAN=0']\nrole");
  ASSERT_THAT(sweep({"4x8", "--db", "sum.db"}), Exits(0));
  edit("k/reference/family.toml", "MEAN=0", "MEAN=1");
  set_kernel(kRight, true);
  ASSERT_THAT(sweep({"16x8"}), Exits(0));
  ASSERT_THAT(tuner({"merge", "tilebook.db", "sum.db"}), Exits(0));
  EXPECT_EQ(launched(4, 8), "mean");
}

TEST_F(Trust, OtherSizesAreThoseThatTheReferenceTakesAndKIsVariedAtASmallMToo) {
  edit("k/reference/family.toml", "role", "require = ['M <= 64']\nrole");
  set_kernel("if (m > 8 && m % 2) sum += 1;");
  EXPECT_THAT(sweep({"4x8"}), Says(1, "at 61x8"));
  set_kernel("if (m <= 8) sum += k % 8;");
  EXPECT_THAT(sweep({"4x8"}), Exits(0));
  EXPECT_EQ(launched(4, 9), "refused");
}

TEST_F(Trust, AWithdrawalSparesATwinAndLastsUntilItsShapeIsSweptOrItsSourceEdited) {
  ASSERT_THAT(sweep({"4,8x8"}), Exits(0));
  edit("k/f/family.toml", "'f'", "'renamed'");
  ASSERT_THAT(sweep({"4,8x8"}), Exits(0));
  ASSERT_THAT(tuner({"withdraw", "--family", "f"}), Exits(0));
  ASSERT_THAT(sweep({"4,8x8"}), Exits(0));
  EXPECT_THAT(rows("SELECT family FROM winners"), ElementsAre("renamed", "renamed"));
  ASSERT_THAT(tuner({"withdraw", "--family", "renamed"}), Exits(0));
  edit("k/op.toml", "atol = 1e-4", "atol = 1e-3");
  ASSERT_THAT(sweep({"4x8"}), Exits(0));
  EXPECT_THAT(rows("SELECT shape FROM winners"), ElementsAre("4x8"));
  set_kernel("sum *= 1;");
  ASSERT_THAT(sweep({"4x8"}), Exits(0));
  EXPECT_EQ(rows("SELECT shape FROM winners").size(), 2U);
}

TEST_F(Trust, ABinaryWithNoSourceOutlivesABrokenPacker) {
  ASSERT_THAT(sweep({"4x8"}), Exits(0));
  fs::remove_all("k/f");
  set_packer(true);
  EXPECT_THAT(sweep({"4x8"}), Exits(1));
  set_packer(false);
  EXPECT_THAT(sweep({"4x8"}), Exits(0));
  EXPECT_EQ(launched(4, 8), "sum");
}

TEST(SizesToTry, AreASmallAndARaggedOneOfThoseAllowed) {
  const auto multiples = [](std::int64_t own, std::int64_t of) {
    return sizes_to_try(own, [&](std::int64_t size) { return size % of == 0; });
  };
  EXPECT_THAT(multiples(16, 1), ElementsAre(1, 67));
  EXPECT_THAT(multiples(1, 1), ElementsAre(2, 67));
  EXPECT_THAT(multiples(67, 1), ElementsAre(1, 69));
  EXPECT_THAT(multiples(64, 4), ElementsAre(4, 68));
  EXPECT_THAT(multiples(4096, 256), ElementsAre(256, 768));
  EXPECT_THAT(multiples(1 << 20, 1 << 14), ElementsAre(1 << 18, 1 << 19));
  EXPECT_THAT(sizes_to_try(8, [](std::int64_t size) { return size <= 16; }), ElementsAre(1, 13));
  EXPECT_THAT(sizes_to_try(8, [](std::int64_t size) { return size == 8; }), IsEmpty());
}

TEST_F(Trust, TheVerifierSeesWhatOnePoisonWouldHide) {
  // Each reads past the end of x, or an output that it has not written.
  for (const char* fault :
       {"sum += x[m * k];", "if (x[m * k] > 1e20F) sum = 0;", "if (x[-1] < -1e20F) sum = 0;",
        "if (y[row] > 1e20F) continue;", "if (y[row] < -1e20F) continue;",
        "if ((unsigned long)x % 32 != 0) sum = 0;", "if ((unsigned long)w % 32 != 0) sum = 0;"}) {
    set_kernel(fault);
    EXPECT_THAT(sweep({"4x8"}), Says(1, "wrong")) << fault;
  }
}

TEST_F(Trust, AToleranceOrAReferenceThatCannotJudgeStopsTheSweepAndBlamesNoVariant) {
  ASSERT_THAT(sweep({"4x8"}), Exits(0));
  const Words before = rows("SELECT id FROM results");
  edit("k/op.toml", "atol = 1e-4", "atol = 100");
  EXPECT_THAT(sweep({"4x8"}), Says(2, "zeros would pass; use rtol = 0.0001, atol = 0.0"));
  edit("k/op.toml", "atol = 100", "atol = 1e-4");
  write("k/reference/kernel.cpp", source("if (row == 1) continue;", false, false));
  EXPECT_THAT(sweep({"4x8"}), Says(2, "the reference leaves 1 of the 4 elements of y NaN or unwritten"));
  EXPECT_EQ(rows("SELECT id FROM results"), before);
  EXPECT_EQ(launched(4, 8), "sum");
}

TEST_F(Trust, ImportedRowsHideNothing) {
  ASSERT_THAT(sweep({"4x8"}), Exits(0));
  write("other.csv", "A,time_us\n1,0.001\n");
  for (const Words& place :
       {Words{"8x8", "--layout", "packed"}, Words{"8", "--layout", "packed"}, Words{"8x8"}, Words{"9x8"}}) {
    ASSERT_THAT(tuner(Words{"import", "other.csv", "--op", "dot", "--cache", "warm", "--device",
                            local_devices().back().name, "--shape"} +
                      place),
                Exits(0));
  }
  EXPECT_EQ(launched(8, 8), "sum");
  EXPECT_TRUE(Book::open("tilebook.db")
                  .table("dot", local_devices().back().name, {.cache = "warm"})
                  .best({4, 8})
                  .value()
                  .exact());
}

TEST_F(Trust, TimesOfOtherCallsHaveTheirOwnKeyAndARecheckKeepsIt) {
  const Words flush = {"sweep", "--op", "dot", "--kernels", "k", "--device", "cpu", "--cache", "flush"};
  ASSERT_THAT(tuner(flush + Words{"--shape", "4x8", "--calls", "64"}), Exits(0));
  fs::copy_file("tilebook.db", "before.db");
  ASSERT_THAT(tuner(flush + Words{"--recheck"}), Exits(0));
  EXPECT_THAT(rows("SELECT DISTINCT calls FROM results"), ElementsAre("64"));
  ASSERT_THAT(tuner(flush + Words{"--shape", "4x8", "--db", "one.db"}), Exits(0));
  ASSERT_THAT(tuner({"merge", "one.db", "before.db"}), Exits(0));
  EXPECT_THAT(rows("SELECT calls FROM winners ORDER BY 1", "one.db"), ElementsAre("1", "64"));
  const Ran best = tuner({"best", "--op", "dot", "--shape", "4x8", "--cache", "flush", "--calls", "2"});
  EXPECT_THAT(best, Says(1, "2 calls"));
}

}  // namespace
}  // namespace tilebook::test

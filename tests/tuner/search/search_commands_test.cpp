// Shape files, budgets, large spaces, replays, import and export, through the command line.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "support/sandbox.hpp"

namespace tilebook::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

const Words kMine = {"--kernels", "mine", "--op", "mine", "--device", "cpu"};

class SearchCommands : public Sandbox {
 protected:
  /// A family whose axes A1, A2 ... have the values 1 to 10, and share one binary.
  static void write_family(int axes, const std::string& rule) {
    if (!std::filesystem::exists("mine")) {
      ASSERT_THAT(tuner({"new", "mine"}), Exits(0));
    }
    std::string names, values;
    for (int i = 1; i <= axes; ++i) {
      names += fmt::format("'A{}',", i);
      values += fmt::format("A{} = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]\n", i);
    }
    write("mine/cpu/family.toml", fmt::format("name = 'mine_cpu'\nop = 'mine'\nbackend = 'cpu'\nsource = "
                                              "'kernel.cpp'\nrequire = ['{}']\nruntime = [{}]\n"
                                              "[axes]\nUNROLL = [1]\n{}[[step]]\nkernel = 'row_sum'\ngrid = "
                                              "['ceil_div(M, A1)']\nargs = ['x', 'y', 'M', 'K', 'A1']\n",
                                              rule, names, values));
  }

  static std::string variants(const Words& more) {
    return tuner(Words{"variants", "--shape", "8x8"} + kMine + more).out;
  }

  /// 400 configurations with the optimum at a=13, b=6.
  static void write_space(const std::string& file, double scale = 1) {
    std::string text = "a,b,time_ms,status\n";
    for (int a = 1; a <= 20; ++a) {
      for (int b = 1; b <= 20; ++b) {
        text += b > 17 ? fmt::format("{},{},,compile_failed\n", a, b)
                       : fmt::format("{},{},{},ok\n", a, b,
                                     scale * (40 + (a - 13) * (a - 13) + (b - 6) * (b - 6)));
      }
    }
    write(file, text);
  }
};

TEST_F(SearchCommands, ShapesAreReadAsWindowsSavesThem) {
  std::string wide = "\xFF\xFE";
  for (const char c : std::string("k\tn\tm\r\n7168\t2112\t16\r\n100\t64\t1\r\n")) wide += std::string{c, 0};
  write("layers.txt", wide);
  EXPECT_EQ(tuner({"shapes", "layers.txt"}).out, "16x2112x7168\n1x64x100\n");
  const Ran narrowed = tuner({"shapes", "layers.txt", "--op", "mxfp4_gemm"});
  EXPECT_EQ(narrowed.out, "16x2112x7168\n");
  EXPECT_THAT(narrowed.err, HasSubstr("left out 1x64x100"));

  write(
      "config.json",
      R"({"model_type": "llama", "hidden_size": 64, "num_attention_heads": 8, "intermediate_size": 96, "vocab_size": 1000})");
  EXPECT_THAT(tuner({"shapes", "config.json", "--tp", "2", "--m", "3..4"}).out,
              StartsWith("3x96x64\n3x64x32\n3x64x48\n3x500x64\n4x"));
  std::filesystem::resize_file("layers.txt", 65 << 20);
  EXPECT_THAT(tuner({"shapes", "layers.txt"}), Refuses("longer than the limit"));
}

TEST_F(SearchCommands, CountsAgreeWithListing) {
  for (const char* rule : {"A1 * A2 * A3 * A4 <= 60", "A1 % A2 == 0 and A3 != A4", "A4 + A1 == A2 * A3",
                           "A1 == 3 or A2 // (A1 - 3) > A4", "(A1 if A4 > 5 else A2) < A3"}) {
    write_family(4, rule);
    EXPECT_EQ(variants({"--count"}), fmt::format("{}\n", std::ranges::count(variants({}), '\n'))) << rule;
  }
}

TEST_F(SearchCommands, AHugeSparseSpaceIsCountedExactlyAndSampled) {
  write_family(12, "A1 + A2 + A3 + A4 + A5 + A6 + A7 + A8 + A9 + A10 + A11 + A12 == 21");
  EXPECT_EQ(variants({"--count"}), "167960\n");  // 20 choose 11
  EXPECT_EQ(std::ranges::count(variants({"--sample", "50"}), '\n'), 50);
  write_family(12, "A12 + A11 + A10 + A9 + A8 + A7 + A6 + A5 + A4 + A3 + A2 + 9 * A1 == 29");
  EXPECT_EQ(variants({"--count"}), "92379\n");  // 19 choose 10, and one with A1 = 2
  EXPECT_THAT(variants({"--sample", "1"}), HasSubstr(",A1=1,"));
  write_family(12, "A1 + A2 + A3 + A4 + A5 + A6 + A7 + A8 + A9 + A10 + A11 + A12 == 11");
  EXPECT_THAT(tuner(Words{"variants", "--shape", "8x8"} + kMine), Exits(1));
}

TEST_F(SearchCommands, ATrillionVariantsAreSearchedButNotSwept) {
  write_family(12, "K > 0");
  const Words sweep = Words{"sweep", "--cache", "warm"} + kMine;
  EXPECT_THAT(tuner(sweep + Words{"--shape", "8x64"}), Refuses("1000000000000 variants"));
  EXPECT_THAT(tuner(sweep + Words{"--shape", "8x64", "--strategy", "best"}), Refuses("--strategy is"));
  ASSERT_THAT(tuner(sweep + Words{"--shape", "8x64", "--budget", "14"}), Exits(0));
  EXPECT_THAT(rows("SELECT count(DISTINCT params) FROM results"), ElementsAre("14"));

  // Only a hint could lead a search with another seed to one of those 14.
  ASSERT_THAT(tuner(sweep + Words{"--shape", "9x64", "--budget", "4", "--seed", "5"}), Exits(0));
  EXPECT_GE(rows("SELECT params FROM results WHERE shape = '9x64' INTERSECT SELECT params FROM results WHERE "
                 "shape = '8x64'")
                .size(),
            2);
}

TEST_F(SearchCommands, AReplayNeedsNoOpAndGoesOnWhereItStopped) {
  write_space("bowl.csv");
  const Words replay = {"sweep", "--device", "replay:bowl.csv"};
  ASSERT_THAT(tuner(replay + Words{"--budget", "20"}), Exits(0));
  ASSERT_THAT(tuner(replay + Words{"--budget", "60"}), Exits(0));
  EXPECT_THAT(rows("SELECT count(*), count(DISTINCT params), origin FROM results GROUP BY origin"),
              ElementsAre("60|60|replayed"));
  EXPECT_THAT(rows("SELECT op, device, params, time_us FROM winners"),
              ElementsAre("bowl|replay:bowl|a=13,b=6|40000.0"));
  ASSERT_THAT(tuner(replay + Words{"--where", "a < 3", "--db", "part.db"}), Exits(0));
  EXPECT_THAT(rows("SELECT count(*), sum(status = 'compile_error') FROM results", "part.db"),
              ElementsAre("40|6"));
  EXPECT_THAT(tuner(replay + Words{"--shard", "0/2"}), Refuses("does not go with a replay"));
}

TEST_F(SearchCommands, AnotherDevicesResultsGuideTheSearch) {
  write_space("old.csv");
  write_space("new.csv", 0.5);
  ASSERT_THAT(tuner({"import", "old.csv", "--op", "bowl"}), Exits(0));
  ASSERT_THAT(tuner({"sweep", "--device", "replay:new.csv", "--op", "bowl", "--budget", "2"}), Exits(0));
  EXPECT_THAT(rows("SELECT params FROM winners WHERE origin = 'replayed'"), ElementsAre("a=13,b=6"));
}

TEST_F(SearchCommands, ResultsSurviveExportAndImport) {
  write_space("bowl.csv");
  EXPECT_THAT(tuner({"import", "bowl.csv", "--shape", "4x4", "--device", "it's \"a\" card"}).out,
              HasSubstr("400 of them new"));
  EXPECT_THAT(tuner({"import", "bowl.csv", "--shape", "4x4", "--device", "it's \"a\" card"}).out,
              HasSubstr(" 0 of them new"));
  ASSERT_THAT(tuner({"export", "--format", "t4", "--out", "t4.json"}), Exits(0));
  ASSERT_THAT(tuner({"import", "t4.json", "--db", "again.db"}), Exits(0));
  const std::string table =
      "SELECT op, shape, device, family, params, status, round(time_us, 6), origin FROM results ORDER BY "
      "params";
  EXPECT_EQ(rows(table), rows(table, "again.db"));
  EXPECT_THAT(tuner({"export", "--format", "t4", "--out", "none.json", "--op", "other"}),
              Refuses("no such result"));

  write("bad.csv", "a,time_ms\n1,fast\n");
  EXPECT_THAT(tuner({"import", "bowl.csv", "bad.csv", "--db", "fresh.db"}), Refuses("bad.csv:2"));
  EXPECT_FALSE(std::filesystem::exists("fresh.db"));
}

}  // namespace
}  // namespace tilebook::test

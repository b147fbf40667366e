// `tuner report` as CSV and Markdown, and the figures and advice that Markdown shares with the page.
#include <nlohmann/json.hpp>
#include <random>

#include "reports/analysis/failures.hpp"
#include "reports/books.hpp"
#include "reports/render/escape.hpp"
#include "reports/render/page.hpp"
#include "reports/serving_book.hpp"
#include "support/sandbox.hpp"
#include "variants/core/text.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;
using testing::StartsWith;

// RFC 4180, but for the line ends.
std::vector<Words> parse_csv(std::string_view text) {
  std::vector<Words> table = {{""}};
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      if (!quoted && i > 0 && text[i - 1] == '"') table.back().back() += '"';
      quoted = !quoted;
    } else if (!quoted && text[i] == ',') {
      table.back().emplace_back();
    } else if (!quoted && text[i] == '\n') {
      table.push_back({""});
    } else {
      table.back().back() += text[i];
    }
  }
  table.pop_back();
  return table;
}

Words column(const std::string& csv, const std::string& name) {
  const std::vector<Words> table = parse_csv(csv);
  const auto index = std::ranges::find(table.at(0), name) - table[0].begin();
  Words cells;
  for (std::size_t row = 1; row < table.size(); ++row) cells.push_back(table[row].at(index));
  return cells;
}

class Report : public Sandbox {
 protected:
  static std::string print(const std::string& format, const Words& options = {}) {
    const Ran ran = tuner(Words{"report", format, "-"} + options);
    EXPECT_THAT(ran, Exits(0));
    return ran.out;
  }

  const std::string book_ = "tilebook.db";
};

TEST_F(Report, CsvHoldsEveryRowOfTheBookExactly) {
  write_sample_book(book_);
  screen(book_, workload_at("8x512"), {timed("naive", "", 100.0 / 3)});
  const std::string csv = print("--csv");
  EXPECT_THAT(csv, StartsWith("op,shape,device,layout,cache,family,params,status,time_us,"));
  EXPECT_THAT(column(csv, "id"), testing::UnorderedElementsAreArray(rows("SELECT id FROM results")));
  EXPECT_EQ(std::stod(column(print("--csv", {"--family", "naive", "--latest"}), "time_us").at(0)), 100.0 / 3);
}

TEST_F(Report, CsvFilters) {
  write_sample_book(book_);
  screen(book_, workload_at("8x512", "Other GPU"), {timed("naive", "", 7)});
  const std::string winners = print("--csv", {"--winners", "--device", "test gpu"});
  EXPECT_THAT(column(winners, "shape"), ElementsAre("8x512", "64x512", "512x512"));
  EXPECT_THAT(column(winners, "params"),
              ElementsAre("TILE=16,STAGES=2", "TILE=32,STAGES=2", "TILE=128,STAGES=2"));
  EXPECT_THAT(column(print("--csv", {"--winners", "--device", "cuda:0", "--shape", "8 X 512"}), "time_us"),
              ElementsAre("7", "10"));
  EXPECT_THAT(column(print("--csv", {"--status", "compile_error,wrong"}), "time_us"),
              AllOf(SizeIs(12), testing::Each("")));
  EXPECT_THAT(column(print("--csv", {"--layout", "vendor_layout"}), "time_us"),
              ElementsAre("20", "30", "80"));
}

TEST_F(Report, ShowsAndFiltersTraitsInputsAndCalls) {
  write_serving_book(book_);
  Workload flushed = workload_at("4x4");
  flushed.cache = "flush";
  flushed.calls = 8;
  screen(book_, flushed, {timed("f", "", 1)});
  EXPECT_THAT(print("--markdown"), AllOf(HasSubstr("`cold` cache, `T=f16`, inputs `outliers`\n"),
                                         HasSubstr("`flush` cache, 8 calls\n")));
  const Words winners = {"--winners", "--layout", "plain", "--shape", "1x768x512"};
  EXPECT_THAT(column(print("--csv", winners + Words{"--trait", "T=f16"}), "inputs"),
              ElementsAre("normal", "outliers"));
  EXPECT_THAT(column(print("--csv", winners + Words{"--op", "dual", "--inputs", "normal"}), "traits"),
              ElementsAre("T=bf16", "T=f16"));
  EXPECT_THAT(tuner({"report", "--csv", "-", "--trait", "T=f1"}), Refuses("no result has the trait 'T=f1'"));
  EXPECT_THAT(tuner({"report", "--csv", "-", "--inputs", "odd"}),
              Refuses("no result has the input set 'odd'"));
  EXPECT_THAT(tuner({"report", "--csv", "-", "--shape", "1x768x512", "2..9x768x512"}),
              Refuses("the shape '2x768x512'"));
}

TEST_F(Report, CsvMarksAnOldSource) {
  screen(book_, workload_at("1x4"), {from_source(timed("f", "A=1", 10)), from_source(timed("f", "A=2", 20))});
  screen(book_, workload_at("1x4"), {from_source(timed("f", "A=1", 5), "edited")});
  EXPECT_THAT(column(print("--csv", {"--latest"}), "stale"), ElementsAre("0", "1"));
}

TEST_F(Report, HostileTextStaysTextInCsv) {
  write_hostile_book(book_);
  ASSERT_THAT(tuner({"report", "--csv", "out.csv"}), Exits(0));
  const std::string csv = print("--csv");
  EXPECT_EQ(read_file("out.csv"), "\uFEFF" + csv);
  EXPECT_THAT(column(csv, "family"), AllOf(SizeIs(3), testing::Each("'" + kHostile)));
  EXPECT_THAT(column(csv, "message"), testing::Contains("'" + kHostile + "\nline two \uFFFD\uFFFD"));
}

TEST_F(Report, HostileTextStaysTextInMarkdown) {
  write_hostile_book(book_);
  const std::string markdown = print("--markdown");
  EXPECT_THAT(markdown, StartsWith("### `` " + kHostile + " `` on `` "));
  EXPECT_THAT(
      markdown,
      HasSubstr(
          "| `` =1+1 </script><img src=x onerror=alert(1)><!-- \"q\" 'a' `c` \\| \\ Привет 漢字 `` | 5.000"));
}

TEST(Escapes, AnyBytesComeBackFromEachFormat) {
  const Words pieces = {"\"", ",", ";", "\n", "\r",       "\\",           "<",        "`",   "=", "@",
                        " ",  "a", "é", "😀", "\xE2\x82", "\xED\xA0\x80", "\xC0\xAF", {'\0'}};
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text;
    for (auto length = random() % 8; length > 0; --length) text += pieces[random() % pieces.size()];
    const std::string clean = reports::clean_text(text);
    // The data end at the first `<`, which must be that of their script element's end.
    const std::string page = reports::html_report({}, "b.db", reports::Model{text});
    const std::size_t start = page.find(R"({"book":)");
    ASSERT_EQ(nlohmann::json::parse(page.substr(start, page.find('<', start) - start))["model"]["name"],
              clean);
    const bool formula = trim(clean).starts_with('=') || trim(clean).starts_with('@');
    ASSERT_THAT(parse_csv("a," + reports::csv_cell(text) + "\n"),
                ElementsAre(Words{"a", (formula ? "'" : "") + clean}));
    ASSERT_THAT(reports::markdown_code(text), Not(HasSubstr("\n")));
  }
}

TEST_F(Report, RefusesMistakesAndHarmsNothing) {
  write_sample_book(book_);
  write_sample_book("other.db");
  std::filesystem::create_symlink(book_, "link");
  const std::string before = read_file(book_);
  for (const char* path : {"tilebook.db", "./link", "other.db", "tilebook.db-journal"}) {
    EXPECT_THAT(tuner({"report", "--csv", path}), Refuses("will not overwrite"));
  }
  EXPECT_THAT(tuner({"report", "--html", book_}), Refuses("will not overwrite"));
  EXPECT_THAT(tuner({"report"}), Refuses("--html FILE"));
  EXPECT_THAT(tuner({"report", "--csv", "out", "--html", "./out"}), Refuses("cannot both go to"));
  EXPECT_THAT(tuner({"report", "--csv", "no/folder/out"}), Refuses("cannot write no/folder/out"));
  EXPECT_THAT(tuner({"report", "--csv", "out", "--db", "missing.db"}), Refuses("missing.db"));
  EXPECT_THAT(tuner({"report", "--csv", "out", "--op", "conv"}), Refuses("'conv'; there are 'matmul'"));
  EXPECT_THAT(tuner({"report", "--csv", "out", "--status", "fine"}), Refuses("'fine' is no status"));
  EXPECT_THAT(tuner({"report", "--html", "out", "--winners"}), Refuses("goes with --csv"));
  EXPECT_EQ(read_file(book_), before);
  EXPECT_FALSE(std::filesystem::exists("out") || std::filesystem::exists("missing.db"));
}

TEST_F(Report, ComparesWinnersWithBaselineSingleVariantAndFloor) {
  write_sample_book(book_);
  // TILE=32 takes 1.2, 1 and 2 times as long as the winners, which no other variant beats.
  EXPECT_THAT(
      print("--markdown"),
      AllOf(HasSubstr("| `8x512` | `tiled:TILE=16,STAGES=2` | `plain` | 10.00 (9.980–10.02) | 2.00× | 1.20× "
                      "| 90% | 4 `compile_error` |"),
            HasSubstr("| 100.0 (99.80–100.2) | 0.80× | 2.00× | 25% |"),
            HasSubstr("| geometric mean |  |  |  | 1.34× | 1.34× | 48% |"),
            HasSubstr("Best single variant: `tiled:TILE=32,STAGES=2`"), HasSubstr("Driver: `570.1`")));
}

TEST_F(Report, TakesABaselineFromItsFinalAndKeepsItUnderALayoutFilter) {
  write_sample_book(book_);
  screen(book_, workload_at("8x512"), {peer(Role::baseline, "vendor", 50)});
  EXPECT_THAT(print("--markdown", {"--layout", "plain", "--shape", "8x512"}),
              HasSubstr("| 2.00× |  | 90% |"));
}

TEST_F(Report, AdviceFollowsFromTheTimes) {
  write_sample_book(book_);
  EXPECT_THAT(print("--markdown"),
              AllOf(HasSubstr("`TILE=128`, the largest value measured. Try a larger one. (`512x512`)"),
                    HasSubstr("`TILE=16`, the smallest value measured. Try a smaller one. (`8x512`)"),
                    HasSubstr("winning: `STAGES=1` (at best 50% slower), `TILE=64` (25% slower). "),
                    HasSubstr("`naive` never comes near winning"),
                    HasSubstr("`vendor` beats every candidate. (`512x512`)"),
                    HasSubstr("among them. (`8x512`, `64x512`, `512x512`)"),
                    HasSubstr("little is left to gain. (`8x512`)"), Not(HasSubstr("wins with `STAGES"))));
}

TEST_F(Report, GivesNoAdviceThatTheTimesDoNotSupport) {
  // The larger TILE failed, the smaller SPLIT would be 0, and the equal time is of the winner's own binary.
  std::vector<Measurement> results = {timed("f", "TILE=2,SPLIT=1", 10), timed("f", "TILE=2,SPLIT=2", 10.9),
                                      timed("f", "TILE=1,SPLIT=1", 10.8),
                                      failed("f", "TILE=4,SPLIT=1", Status::launch_error, ""),
                                      timed("twin", "", 10)};
  results.front().identity = results.back().identity = "same";
  screen(book_, workload_at("4x4"), results);
  hold_final(book_, workload_at("4x4"), {results.front()});
  offer(book_, workload_at("4x4"),
        {{"f", "plain", 4, ",TILE=1,TILE=2,TILE=4,SPLIT=1,SPLIT=2,"}, {"twin", "plain", 1, ","}});
  EXPECT_THAT(print("--markdown"), Not(HasSubstr("\n- ")));
}

TEST_F(Report, MarksStaleProvisionalAndImportedWinners) {
  Measurement result = timed("f", "A=1", 10);
  hold_final(book_, workload_at("1x4"), {result});
  result.build = "newer";
  screen(book_, workload_at("1x4"), {result});
  result.origin = "imported";
  screen(book_, workload_at("2x4"), {result});
  EXPECT_THAT(print("--markdown"),
              AllOf(HasSubstr("| stale |\n| `2x4`"), HasSubstr("| provisional, `imported` |")));
}

TEST_F(Report, TakesTheNewestResultWhateverOrderAMergeLeftThemIn) {
  Measurement newer = timed("f", "A=2", 20);
  Measurement older = failed("f", "A=2", Status::crash, "");
  newer.checks = Checks::screening;
  newer.created = 2'000'000;
  older.created = 1'000'000;
  screen(book_, workload_at("4x4"), {timed("f", "A=1", 10), newer, older});
  offer(book_, workload_at("4x4"), {{"f", "plain", 2, ",A=1,A=2,"}});
  EXPECT_THAT(print("--markdown"), AllOf(HasSubstr("`A=2` (at best 100% slower)"), Not(HasSubstr("crash"))));
}

TEST_F(Report, SaysWhenThereIsNothingToShow) {
  screen(book_, {}, {});
  EXPECT_THAT(print("--markdown"), HasSubstr("no measurements"));
  EXPECT_THAT(parse_csv(print("--csv")), SizeIs(1));
  screen(book_, workload_at("4x4"), {failed("f", "", Status::crash, "signal 11")});
  EXPECT_THAT(print("--markdown"), HasSubstr("there is no winner"));
}

TEST(Failures, ShareACauseWhenOnlyNumbersDifferAndEachCauseKeepsAMessage) {
  reports::Group group{.shapes = {{}}};
  for (const char* message :
       {"c[1, 20] is -1.5e-03, not 2", "c[7, 3] is 4, not 0.25", "note: 1\nk.cu: error: mma16\nmore"}) {
    group.shapes[0].results.push_back({.status = Status::wrong, .message = message});
  }
  const reports::Failures failures = reports::sort_failures(group, 70);
  EXPECT_THAT(failures.causes, ElementsAre(testing::FieldsAre("c[1, 20] is -1.5e-03, not 2", true),
                                           testing::FieldsAre("k.cu: error: mma16", false)));
  EXPECT_THAT(failures.messages, ElementsAre(StartsWith("c[1, 20]"), StartsWith("note: 1")));
  EXPECT_EQ(failures.entries.at(&group.shapes[0].results[1]).message, -1);
}

}  // namespace
}  // namespace tilebook::test

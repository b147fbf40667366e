// The rules of docs/book.md.
#include "db/store/store.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include "support/sandbox.hpp"

namespace tilebook::test {
namespace {

using testing::ElementsAre;

const Workload kWorkload{{"op", "4x8", "chip"}, "M,K"};

// A time of 0 is a failure.
Measurement result(int value, float time_us, const std::string& build = "first") {
  return {.variant = {"f", "V=" + std::to_string(value)},
          .status = time_us > 0 ? Status::ok : Status::wrong,
          .timing = time_us > 0 ? summarize({time_us}) : Timing(),
          .build = build,
          .fingerprint = word_value(std::to_string(value) + build),
          .checks = Checks::screening};
}

void screen(Store& store, const std::vector<Measurement>& results) { store.append(kWorkload, results); }

void final(Store& store, const std::vector<Measurement>& results, std::int64_t seen_until = INT64_MAX) {
  std::vector<Finalist> finalists;
  finalists.reserve(results.size());
  for (const Measurement& one : results) {
    finalists.push_back({.measurement = one,
                         .program = {.image = {.recipe = {.dims = {"M", "K"}, .steps = {Step()}},
                                               .binary = one.variant.params + one.build}}});
  }
  store.add_final(kWorkload, finalists, {.fixture = "fixture", .seen_until = seen_until});
}

class BookRules : public Sandbox {
 protected:
  // The winner, whether it is provisional, and whether it is stale.
  static std::string winner() {
    const Words found = rows("SELECT params, provisional, stale FROM winners");
    return found.empty() ? "none" : found.front();
  }

  std::string winning_binary() {
    Finalist first = store_.shortlists(kWorkload).at(0);
    store_.load(first);
    return first.program.image.binary;
  }

  Store store_{"tilebook.db", Store::Mode::write};
};

TEST(Timing, GivesTheMedianItsIntervalAndTheSpread) {
  std::vector<float> samples(15);
  std::iota(samples.rbegin(), samples.rend(), 1.0F);
  const Timing timing = summarize(samples);
  // The tables of the sign test give the 4th and the 12th of 15.
  EXPECT_THAT((std::array{timing.median, timing.low, timing.high, timing.spread}),
              ElementsAre(8, 4, 12, 7.0 / 8));
  EXPECT_EQ(timing.samples, samples);
  const Timing few = summarize({4, 1, 2, 100});
  EXPECT_THAT((std::array{few.median, few.low, few.high}), ElementsAre(3, 1, 100));
}

TEST_F(BookRules, WithNoFinalTheFastestCandidateIsProvisional) {
  Measurement baseline = result(9, 1);
  baseline.role = Role::baseline;
  screen(store_, {baseline, result(0, 0)});
  EXPECT_EQ(winner(), "none");
  screen(store_, {result(1, 10), result(2, 5), result(3, 7)});
  EXPECT_EQ(winner(), "V=2|1|0");
  EXPECT_TRUE(store_.awaits_final(kWorkload));
  screen(store_, {result(2, 0)});
  EXPECT_EQ(winner(), "V=3|1|0");
  EXPECT_THAT(rows("SELECT count(*), count(DISTINCT id), count(time_us) FROM results"), ElementsAre("6|6|4"));
}

TEST_F(BookRules, TheNewestFinalDecidesEvenIfTheClockIsBehind) {
  screen(store_, {result(1, 5), result(2, 6)});
  final(store_, {result(1, 5), result(2, 6)});
  store_.database().execute(
      "UPDATE keys SET updated = 2 * updated; UPDATE finals SET created = 2 * created, swept = 2 * swept");
  final(store_, {result(2, 9.05F), result(1, 9)});
  EXPECT_EQ(winner(), "V=2|0|0");
  EXPECT_FALSE(store_.awaits_final(kWorkload));
  EXPECT_EQ(winning_binary(), "V=2first");
}

TEST_F(BookRules, AnUnseenResultMakesTheWinnerProvisional) {
  final(store_, {result(1, 100)});
  screen(store_, {result(2, 104)});
  EXPECT_EQ(winner(), "V=1|0|0");
  screen(store_, {result(3, 50)});
  EXPECT_EQ(winner(), "V=1|1|0");  // it alone has a binary
  final(store_, {result(3, 50), result(1, 100)});
  EXPECT_EQ(winner(), "V=3|0|0");
}

TEST_F(BookRules, AFinalDoesNotCoverWhatAnotherSweepAddedWhileItRan) {
  screen(store_, {result(1, 100)});
  const std::int64_t chosen_at = store_.latest(kWorkload).front().created;
  screen(store_, {result(2, 50)});
  final(store_, {result(1, 100)}, chosen_at);
  EXPECT_TRUE(store_.awaits_final(kWorkload));
}

TEST_F(BookRules, AStaleWinnerServesAndAFailedOneStaysWithdrawn) {
  final(store_, {result(1, 5), result(2, 6)});
  screen(store_, {result(2, 0, "second")});
  screen(store_, {result(1, 0)});
  EXPECT_EQ(winner(), "V=2|0|1");
  screen(store_, {result(1, 4, "second")});
  EXPECT_EQ(winner(), "V=2|0|1");
}

TEST_F(BookRules, EachLayoutDeviceAndCacheModeHasItsOwnWinner) {
  Measurement packed = result(2, 9);
  packed.layout = "packed";
  screen(store_, {result(1, 5), packed});
  store_.append({{"op", "4x8", "chip", "warm"}}, std::vector{result(3, 1)});
  store_.append({{"op", "4x8", "it's; --"}}, std::vector{result(4, 1)});
  EXPECT_THAT(rows("SELECT device, layout, cache FROM winners ORDER BY params"),
              ElementsAre("chip|plain|cold", "chip|packed|cold", "chip|plain|warm", "it's; --|plain|cold"));
}

TEST_F(BookRules, AfterAMergeTheFastestFinalistIsProvisional) {
  Store other("odd ?#% name.db", Store::Mode::write);
  final(other, {result(1, 5)});
  final(store_, {result(2, 9)});
  EXPECT_EQ(store_.merge("odd ?#% name.db"), 1);
  EXPECT_EQ(store_.merge("odd ?#% name.db"), 0);
  EXPECT_EQ(winner(), "V=1|1|0");
  EXPECT_EQ(winning_binary(), "V=1first");
}

// A merge settles every key afresh, so a copy also checks the short cuts that appending takes.
TEST_F(BookRules, MergingRandomHistoriesDoesNotDependOnOrder) {
  const std::string list = "SELECT rank, hex(measurement), provisional, program FROM shortlist";
  std::mt19937 random(1);
  const auto open = [](const std::string& name) {
    std::filesystem::remove(name);
    Store store(name, Store::Mode::write);
    store.database().execute("PRAGMA synchronous = OFF");
    return store;
  };
  for (int round = 0; round < 25; ++round) {
    Words books = {"a.db", "b.db", "c.db"};
    for (const std::string& book : books) {
      Store store = open(book);
      for (int event = 0; event < 15; ++event) {
        const int value = static_cast<int>(random() % 4);
        const auto time = static_cast<float>(random() % 5);
        const std::string build = random() % 4 == 0 ? "second" : "first";
        random() % 5 == 0 ? final(store, {result(value, time + 1, build), result(value + 1, time + 2)})
                          : screen(store, {result(value, time, build)});
      }
      open("copy.db").merge(book);
      ASSERT_EQ(rows(list, "copy.db"), rows(list, book)) << round;
    }
    for (const char* name : {"forward.db", "backward.db"}) {
      Store merged = open(name);
      for (const std::string& book : books) merged.merge(book);
      std::ranges::reverse(books);
    }
    for (const std::string& query : {list, std::string("SELECT * FROM results ORDER BY id")})
      ASSERT_EQ(rows(query, "forward.db"), rows(query, "backward.db")) << round;
  }
}

}  // namespace
}  // namespace tilebook::test

// Which results count as today's, and how much of a space they cover.
#include "reports/analysis/results.hpp"

#include "reports/serving_book.hpp"
#include "support/sandbox.hpp"

namespace tilebook::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Results : public Sandbox {
 protected:
  static void measure(const std::string& shape, const std::string& params, const std::string& source,
                      const std::string& book = "tilebook.db") {
    screen(book, workload_at(shape), {from_source(timed("f", params, 10), source)});
  }

  static reports::Group group() {
    Store book("tilebook.db", Store::Mode::read);
    return reports::read_groups(book, {.shapes = {{"1x1"}}}).at(0);
  }

  static Words stale() {
    const reports::Group read = group();
    Words names;
    for (const reports::Result& result : read.shapes[0].results) {
      if (result.stale) names.push_back(read.variant_name(result.variant));
    }
    return names;
  }

  static std::pair<int, int> extent() {
    const reports::Extent found = group().shapes[0].extent;
    return {found.measured, found.offered};
  }
};

TEST_F(Results, AnEditShowsFromAnyShapeAndCanBeUndone) {
  measure("1x1", "A=1", "first");
  measure("2x1", "A=1", "second");
  EXPECT_THAT(stale(), ElementsAre("f:A=1"));
  measure("3x1", "A=1", "first");
  EXPECT_THAT(stale(), IsEmpty());
  measure("2x1", "A=1,B=1", "third");
  EXPECT_THAT(stale(), ElementsAre("f:A=1"));
}

TEST_F(Results, VariantsWithHeadersOfTheirOwnAreNoEdit) {
  measure("1x1", "A=1", "with one header");
  measure("1x1", "A=2", "with another");
  EXPECT_THAT(stale(), IsEmpty());
}

TEST_F(Results, ARecheckOfAnOldBinaryDoesNotBringItsSourceBack) {
  measure("2x1", "A=1", "first");
  measure("1x1", "A=1", "second");
  Measurement rechecked = from_source(timed("f", "A=1", 10));
  rechecked.checks = Checks::none;
  hold_final("tilebook.db", workload_at("2x1"), {rechecked});
  EXPECT_THAT(stale(), IsEmpty());
}

TEST_F(Results, OfAnotherDefinitionAreStale) {
  Workload workload = workload_at("1x1");
  workload.definition = 1;
  screen("tilebook.db", workload, {timed("f", "A=1", 10)});
  workload.definition = 2;
  Store("tilebook.db", Store::Mode::write).define(workload);
  EXPECT_THAT(stale(), ElementsAre("f:A=1"));
}

TEST_F(Results, ShardsAddUpAndTheNewestSpaceStands) {
  measure("1x1", "A=1", "first");
  EXPECT_EQ(extent(), std::pair(1, -1));
  offer("tilebook.db", workload_at("1x1"), {{"f", "plain", 2, ",A=1,A=2,"}});
  EXPECT_EQ(extent(), std::pair(1, 2));
  measure("1x1", "A=2", "first", "shard.db");
  offer("shard.db", workload_at("1x1"), {{"f", "plain", 2, ",A=1,A=2,"}});
  Store("tilebook.db", Store::Mode::write).merge("shard.db");
  EXPECT_EQ(extent(), std::pair(2, 2));

  offer("tilebook.db", workload_at("1x1"), {{"f", "plain", 2, ",A=2,A=3,"}, {"g", "packed", 5, ","}});
  Store("tilebook.db", Store::Mode::write).merge("shard.db");
  EXPECT_EQ(extent(), std::pair(1, 7));
}

}  // namespace
}  // namespace tilebook::test

// Writes the pages that page_test.mjs then opens, all in one browser.
#include "reports/render/page.hpp"

#include "reports/books.hpp"
#include "support/sandbox.hpp"

namespace tilebook::test {
namespace {

constexpr int kNoBrowser = 77;

class Page : public Sandbox {
 protected:
  static void write_books() {
    write_sample_book("sample.db");
    write_hostile_book("hostile.db");
    screen("empty.db", {}, {});
    screen("failures.db", workload_at("4x4"),
           {failed("f", "A=1", Status::crash, "signal 11"), failed("f", "A=2", Status::timeout, "")});

    Measurement result = timed("f", "A=1", 10);
    hold_final("marks.db", workload_at("1x4"), {result});
    result.build = "newer";
    screen("marks.db", workload_at("1x4"), {result});
    result.origin = "imported";
    screen("marks.db", workload_at("2x4"), {result});
    result.origin = "replayed";
    result.layout = "packed";
    screen("marks.db", workload_at("3x4"), {result});

    std::filesystem::copy_file("sample.db", "later.db");
    hold_final("later.db", workload_at("8x512"), {timed("tiled", "TILE=16,STAGES=2", 12)});
    hold_final("later.db", workload_at("64x512"), {timed(kHostile, "", 15)});
  }
};

TEST_F(Page, WorksInABrowser) {
  const std::string folder = TILEBOOK_SOURCE_DIR "/tests/reports/render/";
  if (!reports::has_charts() || !std::filesystem::exists(folder + "node_modules")) {
    GTEST_SKIP() << "the chart libraries or the browser's driver are missing; run `scripts/setup test`";
  }
  write_books();
  for (const std::string name : {"sample", "hostile", "empty", "failures", "marks"}) {
    ASSERT_THAT(tuner({"report", "--db", name + ".db", "--html", name + ".html"}), Exits(0));
  }
  ASSERT_THAT(tuner({"diff", "sample.db", "later.db", "--html", "diff.html"}), Exits(1));
  write("hostile.txt", kHostile);
  write("book.json", rows("SELECT json_group_array(json_object('shape', shape, 'family', family, 'params', "
                          "params, 'time', time_us, "
                          "'low', low_us, 'high', high_us, 'registers', registers, 'shared', shared_bytes, "
                          "'spills', spill_bytes, "
                          "'winner', id IN (SELECT id FROM winners))) FROM results WHERE latest",
                          "sample.db")
                         .at(0));

  const Ran ran = run({"env", "node", folder + "page_test.mjs"});
  if (ran.status == kNoBrowser) GTEST_SKIP() << ran.err;
  EXPECT_THAT(ran, Exits(0));
}

}  // namespace
}  // namespace tilebook::test

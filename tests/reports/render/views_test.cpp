// Writes the pages that views_test.mjs opens. Their book is partly made up, and partly swept.
#include "reports/render/page.hpp"
#include "reports/serving_book.hpp"
#include "support/toy.hpp"

namespace tilebook::test {
namespace {

constexpr int kNoBrowser = 77;

class Views : public Toy {
 protected:
  static Ran sweep_by_whole_paths(const Words& more) {
    return tuner(Words{"sweep", "--op", "twice", "--device", "cpu", "--cache", "warm", "--kernels",
                       whole("k"), "--db", whole("tilebook.db")} +
                 more);
  }

  static std::string whole(const std::string& name) { return std::filesystem::absolute(name); }

  // 256 is swept, and after an edit swept again in part. 512 is only renewed, and 1024 has a budget.
  static void sweep_and_edit() {
    family("slope", "1, 2, 3, 4", "work(20 * v * v);");
    ASSERT_THAT(sweep_by_whole_paths({"--shape", "256,512"}), Exits(0));
    std::filesystem::copy_file("tilebook.db", "before.db");
    edit("k/slope/kernel.cpp", "20 * v", "30 * v");
    family("broken", "1", "no_such_name;");
    ASSERT_THAT(sweep_by_whole_paths({"--shape", "256", "--where", "V <= 2"}), Exits(0));
    ASSERT_THAT(sweep_by_whole_paths({"--shape", "1024", "--family", "slope", "--budget", "2"}), Exits(0));
  }

  static void add_shipped_list() {
    std::vector<Measurement> list = {timed("tiled", "TILE=64", 10), timed("tiled", "TILE=32", 15)};
    for (Measurement& result : list) result.origin = "shipped";
    hold_final("tilebook.db", gemm_at("shipped", "1x64x64"), list);
    offer("tilebook.db", gemm_at("shipped", "1x64x64"),
          {{"tiled", "plain", 40, ",TILE=32,TILE=64,TILE=128,"}});
  }

  // One winner turns out wrong on other inputs, and so is withdrawn on both.
  static void add_wrong_winner() {
    Workload workload = gemm_at("dual", "16x768x512");
    workload.flops *= 2;
    workload.traits = "T=f16";
    workload.inputs = "outliers";
    screen("tilebook.db", workload,
           {from_source(failed("tiled", "TILE=16", Status::wrong, "in " + whole("k/op.toml")))});
  }
};

TEST_F(Views, WorkInABrowser) {
  const std::string folder = TILEBOOK_SOURCE_DIR "/tests/reports/render/";
  if (!reports::has_charts() || !std::filesystem::exists(folder + "node_modules")) {
    GTEST_SKIP() << "the chart libraries or the browser's driver are missing; run `scripts/setup test`";
  }
  write_serving_book("tilebook.db");
  ASSERT_NO_FATAL_FAILURE(sweep_and_edit());
  add_shipped_list();
  add_wrong_winner();
  write("dense/config.json", kDenseModel);
  ASSERT_THAT(
      tuner({"report", "--db", whole("tilebook.db"), "--model", whole("dense"), "--html", "book.html"}),
      Exits(0));
  ASSERT_THAT(tuner({"report", "--shape", "1,2,4..16x768x512", "--op", "linear", "--html", "range.html"}),
              Exits(0));
  ASSERT_THAT(tuner({"diff", whole("before.db"), whole("tilebook.db"), "--html", "diff.html"}), Exits(1));

  const Ran ran = run({"env", "TUNER=" + tuner_path(), "node", folder + "views_test.mjs"});
  if (ran.status == kNoBrowser) GTEST_SKIP() << ran.err;
  EXPECT_THAT(ran, Exits(0));
}

}  // namespace
}  // namespace tilebook::test

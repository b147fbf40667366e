#include "reports/serving_book.hpp"
#include "support/sandbox.hpp"

namespace tilebook::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class ModelReport : public Sandbox {
 protected:
  ModelReport() {
    write_serving_book("tilebook.db");
    write("dense/config.json", kDenseModel);
    write("sparse/config.json", kSparseModel);
  }

  static Ran report(const Words& options) { return tuner(Words{"report", "--markdown", "-"} + options); }
};

TEST_F(ModelReport, CountsEachLayersCalls) {
  EXPECT_THAT(report({"--model", "dense/config.json"}).out,
              AllOf(HasSubstr("#### The model `dense`"),
                    HasSubstr("| q, k and v | `1x768x512` | 4 | 24.00 | 48.00 | 20.00 | depends on data |"),
                    HasSubstr("| output head | `1x4000x512` | 1 |  |  |  | not tuned |"),
                    HasSubstr("| the tuned layers |  |  | 144.0 | 288.0 | 108.0 |"),
                    HasSubstr("repay most in `down`")));

  // Each of a token's 2 experts is a call, and 64 tokens give all 8 of them 16 each.
  EXPECT_THAT(report({"--model", "sparse", "--prefill", "64"}).out,
              AllOf(HasSubstr("| routed experts' down | `1x512x1024` | 8 | 80.00 |"),
                    HasSubstr("| routed experts' down | `16x512x1024` | 32 | 640.0 |"),
                    HasSubstr("| q, k and v | `64x768x512` | 4 |  |  |  | not tuned |")));
  EXPECT_THAT(report({"--model", "dense", "--decode", "9"}).out,
              HasSubstr("| down | `9x512x1024` | 4 | 80.00 | 160.0 | 32.00 | timed at `16x512x1024` |"));
}

TEST_F(ModelReport, RefusesWhatItCannotCount) {
  EXPECT_THAT(report({"--model", "dense", "--op", "dual"}), Refuses("no result is of a layer of dense"));
  EXPECT_THAT(report({"--model", "missing"}), Refuses("missing"));
  EXPECT_THAT(report({"--tp", "2"}), Refuses("--tp goes with --model"));
  EXPECT_THAT(report({"--model", "dense", "--prefill", "0"}),
              Refuses("--prefill takes a whole number from 1"));
  edit("sparse/config.json", "num_experts_per_tok", "other");
  EXPECT_THAT(report({"--model", "sparse"}), Refuses("needs 'num_experts_per_tok'"));
  edit("sparse/config.json", "num_hidden_layers", "another");
  EXPECT_THAT(report({"--model", "sparse"}), Refuses("needs 'num_hidden_layers'"));
}

}  // namespace
}  // namespace tilebook::test

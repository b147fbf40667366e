// The timed input set as a part of the key, and what a sample does to its inputs.
#include "support/toy.hpp"

namespace tilebook::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Data : public Toy {
 protected:
  Data() {
    edit(
        "k/op.toml", "tensor = [",
        R"(inputs.big = { typical = true, source = "big.cpp", step = [{ kernel = "big", items = "N", args = ["x", "N"] }] }
tensor = [)");
    write("k/big.cpp", "TB_KERNEL(big, float* x, int n) { TB_FOR_EACH(i, n) x[i] += 100; }\n");
  }

  static std::string best(const Words& more) {
    return tuner(command("best", Words{"--shape", "256", "--cache", "warm"} + more)).out;
  }
};

TEST_F(Data, EachTimedSetHasItsOwnWinnerAndOneThatDependsOnItIsMarked) {
  family("f", "1, 2", "work(v == 2 ? 10 : x[0] > 50 ? 100 : 1);");
  const Ran usual = sweep();
  EXPECT_THAT(usual.out, HasSubstr("x as long on big")) << usual;
  EXPECT_THAT(sweep({"--json"}).out, HasSubstr(R"("data_dependent":true)"));
  EXPECT_THAT(sweep({"--inputs", "big"}), Measures(2));
  EXPECT_THAT(sweep({"--inputs", "fill"}), Measures(0));
  EXPECT_THAT(sweep({"--inputs", "small"}), Refuses("twice has no input set 'small'; it has fill, big"));
  EXPECT_THAT(sweep({"--recheck"}), Exits(0));
  EXPECT_THAT(rows("SELECT inputs, params FROM winners ORDER BY inputs"), ElementsAre("|V=1", "big|V=2"));
  EXPECT_THAT(best({"--inputs", "fill"}), HasSubstr("f:V=1"));
  EXPECT_THAT(best({"--inputs", "big"}), HasSubstr("f:V=2"));
}

TEST_F(Data, AVariantThatIsWrongOnlyOnAnotherTypicalSetFailsTheFinal) {
  family("f", "1, 2", "work(v == 2 ? 10 : 1); if (v == 1 && x[0] > 50) y[0] = 0;");
  ASSERT_THAT(sweep(), Exits(0));
  EXPECT_THAT(winners(), ElementsAre("V=2"));
  EXPECT_THAT(message_of("V=1"), HasSubstr("big inputs"));
}

TEST_F(Data, AnOpWithNoDynamicDimensionIsNeitherTriedNorGuessedAtOtherSizes) {
  edit("k/op.toml", "flops =", "dynamic = false\nbytes = \"N // 2\"\nflops =");
  family("f", "1", "if (n != 256) abort();");
  ASSERT_THAT(tuner({"sweep", "--op", "twice", "--kernels", "k", "--device", "cpu", "--shape", "256"}),
              Exits(0));
  EXPECT_THAT(rows("SELECT bytes FROM winners"), ElementsAre("128"));
  EXPECT_THAT(tuner(command("best", {"--shape", "256"})), Exits(0));
  EXPECT_THAT(tuner(command("best", {"--shape", "255"})), Exits(1));
}

// A sample has at most 4096 calls, and a sweep makes many times more.
TEST_F(Data, ATensorThatIsReadAndWrittenIsRestoredBetweenSamples) {
  edit("k/op.toml", "output = true", R"(output = true, fill = "zeros")");
  edit("k/reference/kernel.cpp", "y[i] = x[i] + x[i]", "y[i] += 1");
  family("f", "1", "if (y[0] > 4100) abort();");
  edit("k/f/kernel.cpp", "y[i] = 2 * x[i]", "y[i] += 1");
  const Ran ran = sweep();
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.out, Not(HasSubstr("crash")));
}

}  // namespace
}  // namespace tilebook::test

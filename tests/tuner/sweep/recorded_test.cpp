// Ops whose inputs and answers are files, as tilebook.autotune writes them.
#include <cmath>

#include "support/toy.hpp"

namespace tilebook::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Recorded : public Toy {
 protected:
  Recorded() {
    std::filesystem::remove_all("k/reference");
    write("k/op.toml", R"(name = "twice"
dims = ["N"]
dynamic = false
equal_nan = true
tolerance = [{ output = "y", mtol = 0.01 }]
reference = { files = { y = "y.npy" } }
tensor = [
  { name = "x", dtype = "f32", shape = ["N"], file = "x.npy" },
  { name = "y", dtype = "f32", shape = ["N"], output = true },
]
)");
    // A quarter are a mask's huge values, and the others are 5 or 10 after doubling.
    for (const auto& [name, factor] : {std::pair("k/x.npy", 1.0F), std::pair("k/y.npy", 2.0F)}) {
      std::vector<float> values(256, 2.5F * factor);
      std::fill_n(values.begin() + 192, 64, -1e30F * factor);
      values[0] = NAN;
      std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (256,), }";
      header.resize(117, ' ');
      write(name, std::string("\x93NUMPY\1\0\x76\0", 10) + header + '\n' +
                      std::string(reinterpret_cast<const char*>(values.data()), 4 * values.size()));
    }
  }
};

TEST_F(Recorded, NanMustMatchAndTheToleranceFollowsTheAnswer) {
  family("f", "1, 2, 3, 4", "y[1] += v == 2 ? 0.5F : v == 3 ? 0.7F : 0; if (v == 4) y[0] = 0;");
  ASSERT_THAT(sweep(), Exits(0));
  EXPECT_THAT(statuses(), ElementsAre("V=1|ok", "V=2|ok", "V=3|wrong", "V=4|wrong"));
  EXPECT_THAT(tuner({"sweep", "--recheck", "--device", "cpu", "--cache", "warm"}), Exits(0));

  edit("k/op.toml", "equal_nan = true", "");
  EXPECT_THAT(sweep().err, HasSubstr("NaN"));
}

TEST_F(Recorded, ARecheckGoesOnWhenTheFilesAreGone) {
  family("f", "1", "");
  ASSERT_THAT(sweep(), Exits(0));
  std::filesystem::remove_all("k");
  const Ran ran = tuner({"sweep", "--recheck", "--device", "cpu", "--cache", "warm"});
  EXPECT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.err, HasSubstr("cannot recheck twice"));
}

TEST_F(Recorded, AnswersNeedInputsThatNeverChange) {
  edit("k/op.toml", "file = \"x.npy\"", "fill = \"normal\"");
  EXPECT_THAT(sweep(), Refuses("a `file` for every input"));
}

}  // namespace
}  // namespace tilebook::test

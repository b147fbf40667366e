// Small inputs that must cost neither unlimited work nor a user's files.
#include "support/toy.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

class Limits : public Toy {
 protected:
  /// A family with the axes A0, A1 ..., each of the values 1 to 10.
  static void wide_family(int axes, const std::string& rule) {
    family("wide", "1", "", "require = ['" + rule + "']");
    std::string more;
    for (int axis = 0; axis < axes; ++axis) more += fmt::format("A{} = [{}], ", axis, numbers(10));
    edit("k/wide/family.toml", "axes = { ", "axes = { " + more);
  }

  /// A number that every axis changes in a way of its own.
  static std::string mixture(int axes) {
    std::string sum = "0";
    for (std::int64_t axis = 0, factor = 1; axis < axes; ++axis, factor = factor * 11)
      sum += fmt::format(" + A{} * {}", axis, factor);
    return "(" + sum + ")";
  }
};

TEST_F(Limits, ASpaceWhoseVariantsCannotBeFoundIsRefused) {
  wide_family(14, mixture(14) + " % 1000003 == 1000004");
  EXPECT_THAT(tuner(command("variants", {"--shape", "8"})),
              Refuses("wide are too rare to find among its 1e+14"));
  EXPECT_THAT(sweep({"--budget", "3"}), Refuses("too rare to find"));
}

// Each requirement joins an early axis with a late one, so the manifest's order has 10^12 dead ends.
TEST_F(Limits, ASpaceThatIsCountedInAnotherOrderIsListedInItsOwn) {
  std::string rule = "A0 < 3";
  for (int axis = 0; axis < 12; ++axis)
    rule += fmt::format("', '(A{} + A{}) * {} == {}", axis, axis + 12, axis + 1,
                        (axis == 0 ? 3 : 2) * (axis + 1));
  wide_family(24, rule);
  const Ran ran = tuner(command("variants", {"--shape", "8"}));
  EXPECT_THAT(ran.out, testing::MatchesRegex("wide:A0=1,[^\n]*A12=2,[^\n]*\nwide:A0=2,[^\n]*A12=1,[^\n]*\n"));
}

TEST_F(Limits, RunOverwritesNoInput) {
  const std::string ones("\0\0\x80\x3F", 4);
  const auto run_into = [](const std::string& out) {
    return tuner(command("run", {"--shape", "1", "--in", "data", "--out", out}));
  };
  write("data/x.bin", ones);
  EXPECT_THAT(run_into("data"), Exits(0));
  EXPECT_EQ(read_file("data/y.bin"), std::string("\0\0\0\x40", 4));

  std::filesystem::create_directory("linked");
  std::filesystem::create_symlink("../data/x.bin", "linked/y.bin");
  EXPECT_THAT(run_into("linked"), Refuses("would overwrite the input data/x.bin"));

  edit("k/op.toml", "output = true", "output = true, fill = 'ones'");
  write("data/y.bin", ones);
  for (const char* out : {"data", "./data/", "new/../data"})
    EXPECT_THAT(run_into(out), Refuses("would overwrite the input data/y.bin"));
  EXPECT_EQ(read_file("data/x.bin") + read_file("data/y.bin"), ones + ones);
}

}  // namespace
}  // namespace tilebook::test

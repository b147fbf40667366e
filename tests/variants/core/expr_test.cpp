// Expressions, shapes and recipes.
#include <gmock/gmock.h>

#include <random>
#include <tilebook/error.hpp>

#include "variants/core/recipe.hpp"

namespace tilebook {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Values = std::vector<std::int64_t>;

const std::vector<std::string> kNames = {"A", "B", "C"};

Expr parse(const std::string& text) { return Expr::parse(text, Expr::scope_of(kNames)); }

std::string repeat(const std::string& text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

std::string random_text(std::mt19937& random, int depth) {
  const auto one_of = [&](const std::vector<std::string>& words) { return words[random() % words.size()]; };
  if (depth == 0)
    return one_of({"A", "B", "C", "0", "1", "2", "7", "63", "4294967296", "9223372036854775807"});
  const std::string a = random_text(random, depth - 1);
  const std::string b = random_text(random, static_cast<int>(random() % depth));
  switch (random() % 8) {
    case 0:
      return "(" + one_of({"-", "~", "not ", "abs"}) + "(" + a + "))";
    case 1:
      return one_of({"min", "max", "ceil_div", "round_up"}) + "(" + a + ", " + b + ")";
    case 2:
      return "(" + a + " if " + b + " else " + random_text(random, 0) + ")";
    case 3:
      return "(" + a + one_of({" and ", " or ", " < ", " <= ", " > ", " >= ", " == ", " != "}) + b + ")";
    default:
      return a + one_of({"+", "-", "*", "//", "%", "**", "<<", ">>", "&", "|", "^"}) + b;
  }
}

// The answers are Python's, for A = 7, B = -2 and C = 0.
TEST(Expr, FollowsPython) {
  const std::pair<const char*, std::int64_t> cases[] = {
      {"1 + 2 * 3", 7},       {"A // B", -4},          {"A % B", -1},
      {"-A % 4", 1},          {"-A // B", 3},          {"-2 ** 2", -4},
      {"2 ** 3 ** 2", 512},   {"B ** 63", INT64_MIN},  {"1 << 2 + 1", 8},
      {"B >> 100", -1},       {"1 | 6 ^ 3 & 2", 5},    {"A & 1 == 1", 1},
      {"B < C < A", 1},       {"3 > 2 > 1", 1},        {"not A == 1", 1},
      {"C or A", 7},          {"A and B", -2},         {"C and 1 // C", 0},
      {"10 - 4 - 3", 3},      {"A in (1, 7,)", 1},     {"A not in [7]", 0},
      {"0x10 + 1_000", 1016}, {"True + ~C", 0},        {"1 // C if C else 2 if B else 3", 2},
      {"min(A, B, C)", -2},   {"ceil_div(A, 2)", 4},   {"ceil_div(A, B)", -3},
      {"abs(B)", 2},          {"round_up(-A, 4)", -4}, {"(1 << 40) // 3", 366503875925}};
  for (const auto& [text, value] : cases) EXPECT_EQ(parse(text).evaluate(Values{7, -2, 0}), value) << text;
}

TEST(Expr, AFaultNamesTheExpression) {
  for (const char* text : {"A // 0", "A % 0", "ceil_div(A, 0)", "A ** 30", "A << 61", "A << -1", "A ** -1",
                           "B - 1", "-B", "abs(B)", "B // -1", "B * 2", "round_up(~B, 2)"}) {
    EXPECT_THAT([&] { parse(text).evaluate(Values{7, INT64_MIN}); }, ThrowsMessage<Error>(HasSubstr(text)));
  }
}

TEST(Expr, BadTextSaysWhatIsWrong) {
  const std::pair<std::string, const char*> cases[] = {
      {"A / 2", "write '//'"},          {"A && B", "write 'and'"},
      {"D", "unknown name 'D'"},        {"A +", "ends too soon"},
      {"(A", "expected ')'"},           {"1.5", "not a 64-bit integer"},
      {"min(A)", "no function 'min'"},  {"A == 'x", "not closed"},
      {"A B", "unexpected 'B'"},        {"9223372036854775808", "not a 64-bit integer"},
      {repeat("(", 100000), "deeply"},  {repeat("A+", 301) + "A", "deeply"},
      {repeat("not ", 9999), "deeply"}, {repeat("A+", 100000) + "A", "terms"}};
  for (const auto& mistake : cases)
    EXPECT_THAT([&] { parse(mistake.first); }, ThrowsMessage<Error>(HasSubstr(mistake.second)));
}

TEST(Expr, TheDeepestThatIsReadCanBeReadBack) {
  for (const std::string& text : {repeat("A+", 300) + "A", repeat("-", 300) + "A", repeat("A**", 300) + "-1",
                                  repeat("not ", 300) + "A", repeat("A if B else ", 300) + "A"}) {
    const std::string written = parse(text).format(kNames);
    EXPECT_EQ(parse(written).format(kNames), written);
  }
}

TEST(Expr, FormattingAndFoldingKeepTheValue) {
  std::mt19937 random(1);
  const Values interesting = {0, 1, -1, 2, -3, 64, 1000, INT32_MAX, INT64_MAX, INT64_MIN};
  int with_value = 0;
  for (int round = 0; round < 3000; ++round) {
    const std::string text = random_text(random, 1 + round % 4);
    Values slots(3);
    for (std::int64_t& slot : slots) slot = interesting[random() % interesting.size()];
    const Expr expr = parse(text);
    const auto value = expr.try_evaluate(slots);
    with_value += value ? 1 : 0;
    const Expr partial = expr.bind(1, Expr::Slots(slots).subspan(1));
    ASSERT_EQ(expr.bind(0, slots).constant(), value) << text;
    ASSERT_EQ(parse(expr.format(kNames)).try_evaluate(slots), value) << text;
    ASSERT_EQ(parse(partial.format(kNames)).try_evaluate(Values{slots[0]}), value) << text;
  }
  EXPECT_GT(with_value, 1500);
}

TEST(Shape, IsReadAsPeopleWriteIt) {
  for (const char* text : {"16x2112x7168", "16X2112X7168", " 16 x 2112 \u00D7 7168\r"})
    EXPECT_THAT(parse_shape(text), ElementsAre(16, 2112, 7168));
  for (const char* text : {"", "x", "16x", "0x10", "-1", "1.5", "1,2", "1x1x1x1x1x1x1x1x1"})
    EXPECT_THROW(parse_shape(text), Error) << text;
}

// As books hold it, so this text must stay readable.
constexpr const char* kRecipe =
    "dims\tM;K\n"
    "require\t((K % 64) == 0)\n"
    "buffer\tx\tbf16\tinput\t1\tM;K\n"
    "buffer\ty\tf32\toutput\t0\t\n"
    "map\t0\tbf16\tK;M\t(2 * K)\t64;8\t128\t0\n"
    "step\tclear\t\t\t(K > 64)\t1;1;1\t1;1;1\t1;1;1\t0\t0\t0\n"
    "arg\tbuffer\ti32\t1\n"
    "step\tkernel\tsum<4>\t_Z3sum\t1\tceil_div(M, 8);1;1\t128;1;1\t2;1;1\t1024\t0\t1\n"
    "arg\tmap\ti32\t0\n"
    "arg\tinteger\ti64\t(M * K)\n"
    "step\thost\tBlas\ttb_host_0\t1\t1;1;1\t1;1;1\t1;1;1\t0\t0\t0\n"
    "create\treal\tf32\t4602678819172646912\n";

TEST(Recipe, ReadsWhatItWrites) {
  const Recipe recipe = Recipe::parse(kRecipe);
  EXPECT_EQ(recipe.format(), kRecipe);
  EXPECT_EQ(recipe.buffers[0].bytes(Values{3, 64}), 384);
  EXPECT_EQ(recipe.buffers[1].bytes(Values{3, 64}), 4);
  EXPECT_THROW(recipe.buffers[0].bytes(Values{1LL << 40, 1LL << 40}), Error);
  EXPECT_TRUE(recipe.allows(Values{3, 64}));
  EXPECT_FALSE(recipe.allows(Values{3, 65}));
  EXPECT_FALSE(recipe.allows(Values{3, 64, 1}));
}

TEST(Recipe, BindingDropsWhatItSettles) {
  const Recipe bound = Recipe::parse(kRecipe).bind(1, Values{64});
  EXPECT_TRUE(bound.require.empty());
  ASSERT_EQ(bound.steps.size(), 2U);
  EXPECT_EQ(bound.steps[0].args[1].value.format(bound.dims), "(M * 64)");
}

TEST(Recipe, DamagedTextIsRefusedOrStillSound) {
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string text = kRecipe;
    text.replace(random() % text.size(), random() % 3, random() % 2, "\t\n;09-(M"[random() % 8]);
    try {
      const std::string written = Recipe::parse(text).format();
      ASSERT_EQ(Recipe::parse(written).format(), written);
      for (const Step& step : Recipe::parse(text).steps) {
        for (const Arg& arg : step.args)
          ASSERT_TRUE(arg.kind != Arg::Kind::buffer || static_cast<std::size_t>(*arg.value.constant()) < 2);
      }
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace tilebook

// Reading manifests, and enumerating their variants.
#include <random>
#include <set>

#include "support/sandbox.hpp"
#include "variants/core/text.hpp"
#include "variants/space/selection.hpp"

namespace tilebook::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kOp = R"(name = "row_sum"
dims = ["M", "K"]
flops = "M * K"
tolerance = { rtol = 1e-4, atol = 1e-4 }
require = ["K % 2 == 0"]
[[tensor]]
name = "x"
dtype = "f32"
shape = ["M", "K"]
fill = "normal"
[[tensor]]
name = "y"
dtype = "f32"
shape = ["M"]
output = true
[suite.small]
shapes = ["4x8"]
)";

const std::string kFamily = R"toml(name = "tiled"
op = "row_sum"
backend = "cuda"
arch = ["sm_80"]
source = "tiled.cu"
require = ["K % UNROLL == 0"]
offer = ["ROWS <= M"]
[axes]
UNROLL = [1, 8]
ROWS = [1, 16, 64]
MODE = ["fast", "safe"]
[let]
THREADS = "32 * ROWS"
[presets.plain]
UNROLL = 1
ROWS = 1
MODE = "safe"
[[step]]
kernel = "row_sum"
grid = ["ceil_div(M, ROWS)"]
block = ["THREADS"]
args = ["x", "y", "M", "K"]
)toml";

class Manifests : public Sandbox {
 protected:
  Manifests() {
    write("k/tiled.cu", "");
    restore();
  }

  static void restore() {
    write("k/op.toml", kOp);
    write("k/family.toml", kFamily);
  }

  static Words names(const Shape& shape, const Filter& filter = {}, std::size_t sample = 0, int seed = 0) {
    const Registry registry({"k"});
    const Selection selection(registry, registry.op("row_sum"), target_for_arch("sm_90a"), filter);
    Words found;
    for (const Variant& variant : list_variants(selection.chosen(shape), sample, seed)) {
      const std::string recipe = variant.resolve(selection.target(), shape).format();
      EXPECT_EQ(Recipe::parse(recipe).format(), recipe);
      EXPECT_EQ(registry.variant(found.emplace_back(variant.name())).point, variant.point);
    }
    return found;
  }

  static std::string complaint(const std::function<void()>& action = [] { const Registry registry({"k"}); }) {
    try {
      action();
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  }
};

TEST_F(Manifests, AFamilyBuildsOnItsBase) {
  write("shared/tiled.cu", "");
  write("shared/base.toml", kFamily + "[lists]\nDATA = ['x', 'y']\n");
  edit("shared/base.toml", R"("x", "y")", R"("*DATA")");
  write("k/family.toml", R"(base = "../shared/base.toml"
name = "derived"
require = "MODE == 'safe'"
[axes]
UNROLL = [1, 2]
THREADS = [96]
[presets.plain]
ROWS = 16
[lists]
DATA = ["y", "x", 7]
)");
  EXPECT_THAT(names({2, 8}), ElementsAre("derived:UNROLL=1,ROWS=16,MODE=safe,THREADS=96",
                                         "derived:UNROLL=1,ROWS=1,MODE=safe,THREADS=96",
                                         "derived:UNROLL=2,ROWS=1,MODE=safe,THREADS=96"));
  const Registry registry({"k"});
  const Family& family = registry.family("derived");
  EXPECT_EQ(family.source, std::filesystem::canonical("shared/tiled.cu"));
  EXPECT_EQ(registry.variant("derived:plain").params(), "UNROLL=1,ROWS=16,MODE=safe,THREADS=96");
  EXPECT_EQ(family.recipe.steps[0].args.size(), 5U);
  EXPECT_THAT(family.require_places, testing::IsSupersetOf({testing::EndsWith("/shared/base.toml:6"),
                                                            testing::EndsWith("/k/family.toml:3")}));

  edit("shared/base.toml", "*DATA", "*DATE");
  EXPECT_THAT(complaint(), HasSubstr("/shared/base.toml:22: 'step.args': there is no [lists] name 'DATE'"));
  edit("shared/base.toml", "name =", "base = 'base.toml'\nname =");
  EXPECT_THAT(complaint(), HasSubstr("/shared/base.toml:1: 'base': more than 4 bases, or a loop"));
}

// The shared keys are kFamily's without its name, and end on line 21.
const std::string kTables = kFamily.substr(kFamily.find('\n') + 1) + R"([family.first]
[family.second]
backend = "hip"
arch = ["gfx950"]
large = true
require = "MODE == 'safe'"
axes = { UNROLL = [2, 1], THREADS = [96] }
presets.plain.ROWS = 16
step = [{ kernel = "other", grid = 1, block = "THREADS", args = ["x"] }]
)";

TEST_F(Manifests, EachTableOverlaysTheSharedKeys) {
  write("k/family.toml", kTables);
  const Registry registry({"k"});
  EXPECT_EQ(registry.families(registry.op("row_sum")).size(), 2U);
  EXPECT_EQ(registry.variant("first:plain").params(), "UNROLL=1,ROWS=1,MODE=safe");
  EXPECT_EQ(registry.variant("second:plain").params(), "UNROLL=1,ROWS=16,MODE=safe,THREADS=96");
  const Family &first = registry.family("first"), &second = registry.family("second");
  EXPECT_EQ(first.backend + " " + second.backend, "cuda hip");
  EXPECT_TRUE(second.large && !first.large);
  EXPECT_THAT(second.axes[0].texts, ElementsAre("2", "1"));
  EXPECT_THAT(second.recipe.steps, ElementsAre(testing::Field(&Step::name, "other")));
  EXPECT_THAT(second.require_places, testing::IsSupersetOf({testing::EndsWith("family.toml:5"),
                                                            testing::EndsWith("family.toml:27")}));
  EXPECT_THAT(first.require_places, testing::Not(testing::Contains(testing::EndsWith("family.toml:27"))));
}

TEST_F(Manifests, ANamedFileStaysAFamilyBesideItsTables) {
  write("k/family.toml", kFamily + "[family.wide]\naxes.ROWS = [1, 128]\n");
  const Registry registry({"k"});
  EXPECT_THAT(registry.family("tiled").axes[1].texts, ElementsAre("1", "16", "64"));
  EXPECT_THAT(registry.family("wide").axes[1].texts, ElementsAre("1", "128"));
}

TEST_F(Manifests, ATableMayChooseItsBaseAndInheritsNoFamilies) {
  write("k/one.toml", kTables);
  write("k/two.toml", "base = 'one.toml'\ndescription = 'two'\nlarge = true\n");
  write("k/family.toml",
        "base = 'one.toml'\ndescription = 'shared'\n[family]\na = {}\nb.base = 'two.toml'\n");
  const Registry registry({"k"});
  EXPECT_EQ(registry.families(registry.op("row_sum")).size(), 2U);
  EXPECT_TRUE(registry.family("b").large && !registry.family("a").large);
  EXPECT_EQ(registry.family("b").description, "shared");
}

TEST_F(Manifests, AMistakeInATableNamesItsFileLineAndKey) {
  const std::array<std::string, 3> mistakes[] = {
      {"large = true", "lrage = true", "family.toml:26: 'family.second.lrage': unknown key"},
      {"[2, 1]", "[2, 2]", "family.toml:28: 'family.second.axes.UNROLL': 2 is listed twice"},
      {"large = true", "name = 'third'", "family.toml:26: 'family.second.name': the table's own key"},
      {"large = true", "family.third = {}", "family.toml:26: 'family.second.family': a family holds no"},
      {"[family.first]", "[family.1st]", "family.toml:22: 'family.1st': must be made of letters"},
      {"[family.first]", "[family]\nfirst = 1", "family.toml:23: 'family.first': must be a table"},
      {"[family.first]", "[family.second]", "family.toml:23: '[family.second]'"},
      {"op =", "name = 'first'\nop =", "family.toml:23: 'family.first': first is already defined by"},
      {"op =", "#", "family.toml:22: 'op': is missing (in family first)"},
      {"arch = [\"gfx950\"]", "",
       "family.toml:3: 'arch': a hip architecture starts with gfx (in family second)"}};
  for (const auto& [right, wrong, message] : mistakes) {
    write("k/family.toml", kTables);
    edit("k/family.toml", right, wrong);
    EXPECT_THAT(complaint(), HasSubstr(message));
  }
  write("k/family.toml", kTables);
  write("k/more/family.toml", "base = '../family.toml'\n[family.second]\n");
  EXPECT_THAT(complaint(), HasSubstr("more/family.toml:2: 'family.second': second is already defined by"));
}

TEST_F(Manifests, EachMistakeNamesItsFileLineAndKey) {
  struct Mistake {
    std::string right, wrong, place, cause;
  };
  const Mistake mistakes[] = {
      {"flops =", "flop =", "op.toml:3: 'flop'", "unknown key"},
      {"flops =", "format = 2\nflops =", "op.toml:3: 'format'", "format 1"},
      {"M * K", "M * N", "op.toml:3: 'flops'", "unknown name 'N'"},
      {R"("M", "K")", R"("M", "M")", "op.toml:2: 'dims'", "already taken"},
      {R"("M", "K")", R"("M", "seed")", "op.toml:2: 'dims'", "taken"},
      {"rtol = 1e-4", "rtol = nan", "op.toml:4: 'tolerance.rtol'", "finite"},
      {"f32", "float", "op.toml:8: 'tensor.dtype'", "none of i8"},
      {"fill = \"normal\"", "", "op.toml:6: 'tensor.fill'", "is missing"},
      {"output = true", "output = 1", "op.toml:15: 'tensor.output'", "true or false"},
      {"4x8", "4x7", "op.toml:17: 'suite.small.shapes'", "K % 2 == 0"},
      {"\"row_sum\"", "\"row_sum", "op.toml:1: 'name", ""},
      {"op = \"row_sum\"", "op = \"sum\"", "family.toml:2: 'op'", "unknown op 'sum'"},
      {"cuda", "metal", "family.toml:3: 'backend'", "none of cpu"},
      {"sm_80", "gfx950", "family.toml:4: 'arch'", "starts with sm_"},
      {"sm_80", "sm_100x", "family.toml:4: 'arch'", "written as sm_80, sm_90a or sm_100f"},
      {"tiled.cu", "tile.cu", "family.toml:5: 'source'", "cannot find"},
      {"K % UNROLL", "K / UNROLL", "family.toml:6: 'require'", "write '//'"},
      {"ROWS <= M", "MODE == 'slow'", "family.toml:7: 'offer'", "no axis has the value 'slow'"},
      {"offer", "tolerance = { atol = 1 }\noffer", "family.toml:7: 'tolerance'", "only a baseline"},
      {"offer", "runtime = ['ROW']\noffer", "family.toml:7: 'runtime'", "no axis 'ROW'"},
      {"offer", "options = [{ when = 'M > 1' }]\noffer", "family.toml:7: 'options.when'", "specialize"},
      {"[1, 8]", "[]", "family.toml:9: 'axes.UNROLL'", "at least one"},
      {"[1, 8]", "[1, 1]", "family.toml:9: 'axes.UNROLL'", "twice"},
      {"[1, 8]", "[1, true]", "family.toml:9: 'axes.UNROLL'", "one kind"},
      {"\"fast\"", "\"a; b\"", "family.toml:11: 'axes.MODE'", "identifier"},
      {"THREADS =", "x =", "family.toml:13: 'let.x'", "already taken"},
      {"ROWS = 1\n", "ROWS = 2\n", "family.toml:14: 'presets.plain'", "one of 1, 16, 64"},
      {"ROWS = 1\n", "like = 'plain'\n", "family.toml:16: 'presets.plain.like'", "no earlier preset"},
      {"kernel = \"row_sum\"", "kernel = \"f(); g\"", "family.toml:19: 'step.kernel'", "not a name"},
      {"block =", "blocks =", "family.toml:21: 'step.blocks'", "unknown key"},
      {R"("x", "y")", R"("x", "z")", "family.toml:22: 'step.args'", "unknown name 'z'"}};
  for (const Mistake& mistake : mistakes) {
    edit("k/" + mistake.place.substr(0, mistake.place.find(':')), mistake.right, mistake.wrong);
    EXPECT_THAT(complaint(), AllOf(HasSubstr("/k/" + mistake.place), HasSubstr(mistake.cause)));
    restore();
  }
  write("k/copy/family.toml", kFamily);
  write("k/copy/tiled.cu", "");
  EXPECT_THAT(complaint(), HasSubstr("family.toml:1: 'name': tiled is already defined"));
}

TEST_F(Manifests, AreReadAsEditorsSaveThem) {
  const Words clean = names({16, 8});
  std::string windows = "\xEF\xBB\xBF";
  std::string utf16 = "\xFF\xFE";
  for (const char c : kFamily) {
    windows += c == '\n' ? "\r\n" : std::string(1, c);
    utf16 += {c, '\0'};
  }
  for (const std::string& saved : {windows, utf16, std::string(trim(kFamily))}) {
    write("k/family.toml", saved);
    EXPECT_EQ(names({16, 8}), clean);
  }
  write("k/family.toml", kFamily + std::string(1 << 20, '\n'));
  EXPECT_THAT(complaint(), HasSubstr("longer than the limit"));
}

TEST_F(Manifests, AMutatedOneIsReadOrRefusedWithItsPlace) {
  const Words pieces = {"",
                        "\"",
                        "[",
                        "]",
                        "{",
                        "=",
                        "\n",
                        "-",
                        "0",
                        ".",
                        "#",
                        "\xFF",
                        "\\",
                        "[]",
                        "true",
                        "99999999999999999999",
                        "\"M\"",
                        "[[step]]\n",
                        std::string(1, '\0')};
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string text = round % 2 == 0 ? kOp : kFamily;
    const std::size_t at = random() % text.size();
    const std::size_t length = round % 5 == 0 ? text.find('\n', at) - at : random() % 3;
    text.replace(at, length, pieces[random() % pieces.size()]);
    restore();
    write(round % 2 == 0 ? "k/op.toml" : "k/family.toml", text);
    const std::string message = complaint();
    if (message.empty()) {
      accepted += complaint([] { names({16, 8}); }).empty() ? 1 : 0;
    } else {
      ASSERT_THAT(message, testing::ContainsRegex("^/[^:]*\\.toml:[0-9]+: '")) << text;
      ASSERT_THAT(message, Not(HasSubstr("\n"))) << text;
    }
  }
  EXPECT_GT(accepted, 20);
}

using Enumeration = Manifests;

TEST_F(Enumeration, FollowsTheFileAndItsConditions) {
  EXPECT_THAT(names({4, 4}),
              ElementsAre("tiled:UNROLL=1,ROWS=1,MODE=fast", "tiled:UNROLL=1,ROWS=1,MODE=safe"));
  EXPECT_EQ(names({64, 8}).size(), 8U);  // 64 rows would need 2048 threads
  EXPECT_THAT(names({64, 8}, {.where = "THREADS > 32 and MODE != 'fast' and UNROLL == K"}),
              ElementsAre("tiled:UNROLL=8,ROWS=16,MODE=safe"));
}

TEST_F(Enumeration, WhereLeavesOutFamiliesThatLackItsAxis) {
  write("k/more/family.toml",
        "name = 'bare'\nop = 'row_sum'\nbackend = 'cuda'\nsource = '../tiled.cu'\nstep = [{ kernel = 'k' }]");
  EXPECT_EQ(names({4, 4}).size(), 3U);
  EXPECT_EQ(names({4, 4}, {.where = "ROWS == 1"}).size(), 2U);
  EXPECT_THAT(names({4, 4}, {.where = "family == 'bare'"}), ElementsAre("bare"));
  EXPECT_THAT(names({4, 4}, {.families = {"bare"}}), ElementsAre("bare"));
  edit("k/family.toml", "sm_80", "sm_100a");
  EXPECT_THAT(names({4, 4}), ElementsAre("bare"));
  EXPECT_THAT(complaint([] { names({4, 4}, {.families = {"tiled"}}); }), HasSubstr("does not run on sm_90a"));
}

TEST_F(Enumeration, SaysWhatExcludedEachVariant) {
  const Registry registry({"k"});
  const Selection selection(registry, registry.op("row_sum"), target_for_arch("sm_80"),
                            {.where = "ROWS > 16"});
  EXPECT_THAT(selection.why_none(Shape{64, 4}),
              AllOf(HasSubstr("K % UNROLL == 0"), HasSubstr("family.toml:6) excludes 6"),
                    HasSubstr("device.max_block"), HasSubstr("family.toml:21) excludes 2"),
                    HasSubstr("(--where) excludes 4")));
}

TEST_F(Enumeration, AVariantIsNamedInAnyOrderOrByAPreset) {
  const Registry registry({"k"});
  EXPECT_EQ(registry.variant("tiled: MODE=safe, ROWS=1, UNROLL=1").point,
            registry.variant("tiled:plain").point);
  for (const char* name : {"tiled", "tiled:ROWS=1", "tiled:fancy", "tiled:UNROLL=1,ROWS=1,MODE=safe,ROWS=16"})
    EXPECT_THROW(registry.variant(name), Error) << name;
}

TEST_F(Enumeration, APresetIsOfferedWhereverItIsValid) {
  write("k/family.toml", kFamily + "[presets.tall]\nlike = 'plain'\nUNROLL = 8\nROWS = 16\n");
  const std::string tall = "tiled:UNROLL=8,ROWS=16,MODE=safe";
  EXPECT_THAT(names({2, 8}), testing::AllOf(testing::SizeIs(5), testing::Contains(tall)));
  EXPECT_THAT(names({16, 8}), testing::AllOf(testing::SizeIs(8), testing::Contains(tall)));
  EXPECT_THAT(names({2, 4}), testing::SizeIs(2));
  EXPECT_THAT(names({2, 8}, {.where = "MODE == 'fast'"}), testing::SizeIs(2));

  // Too sparse for blind draws.
  edit("k/family.toml", "ROWS <= M", "ROWS == 1 and UNROLL == 1 and MODE == 'safe' and WIDE == 0");
  std::string values = "0";
  for (int i = 1; i < 1000; ++i) values += ", " + std::to_string(i);
  edit("k/family.toml", "[let]", "WIDE = [" + values + "]\n[let]");
  edit("k/family.toml", "[presets.plain]", "[presets.plain]\nWIDE = 0");
  const Registry registry({"k"});
  const Variant preset = registry.variant("tiled:tall");
  const Space space(*preset.family, target_for_arch("sm_90a"), Shape{2, 8});
  EXPECT_EQ(space.size(), 2);
  EXPECT_TRUE(space.contains(preset.point));
  std::mt19937_64 random(1);
  int drawn = 0;
  for (int i = 0; i < 200; ++i) drawn += space.sample(random) == preset.point ? 1 : 0;
  EXPECT_NEAR(drawn, 100, 30);
}

TEST_F(Enumeration, AHugeSpaceIsPrunedAndSampledButNeverListed) {
  std::string axes;
  for (int i = 0; i < 12; ++i) axes += "A" + std::to_string(i) + " = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]\n";
  write("k/family.toml", kFamily.substr(0, kFamily.find("require")) +
                             "require = ['A0 < M']\nstep = [{ kernel = 'k' }]\n[axes]\n" + axes);
  EXPECT_THAT(complaint([] { names({5, 2}); }), HasSubstr("--sample"));
  EXPECT_THAT(names({5, 2}, {.where = "A0 == 5"}), ElementsAre());

  const Words sample = names({5, 2}, {}, 30, 1);
  std::set<std::string_view> settings;
  for (const std::string& name : sample) {
    for (const std::string_view setting : split(std::string_view(name).substr(6), ','))
      settings.insert(setting);
  }
  EXPECT_EQ(std::set(sample.begin(), sample.end()).size(), 30U);
  EXPECT_EQ(settings.size(), 115U);
  EXPECT_EQ(sample, names({5, 2}, {}, 30, 1));
  EXPECT_NE(sample, names({5, 2}, {}, 30, 2));
}

}  // namespace
}  // namespace tilebook::test

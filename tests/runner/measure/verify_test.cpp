// What the runner makes of kernels that are right, wrong and ill-formed.
#include "runner/compile/source_tree.hpp"
#include "support/toy.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Verify : public Toy {
 protected:
  // A family named `own`, from the rest of its manifest and its source.
  static void own(const std::string& keys, const std::string& source) {
    write("k/own/family.toml", "name = 'own'\nop = 'twice'\nbackend = 'cpu'\n" + keys);
    write("k/own/kernel.cpp", source);
  }

  static Ran check() { return tuner(command("check", {"--shape", "256"})); }
};

TEST_F(Verify, WrongKernelsAreRecordedAndNeverWin) {
  own(R"(source = "kernel.cpp"
runtime = ["V"]
axes = { V = [0, 1, 2, 3, 4, 5, 6, 7, 8] }
workspace = [{ name = "w", dtype = "f32", shape = ["N"] }]
step = [{ kernel = "twice", args = ["x", "y", "w", "N", "V"] }])",
      R"(extern "C" void twice(tilebook::Block, float* x, float* y, float* w, int n, int v) {
  static int launches = 0;
  if (v == 0) for (int i = 0; i < 50000; ++i) asm volatile("");  // the right one is the slowest
  if (v == 4 && launches++ > 0) return;
  for (int i = 0; i < n; ++i) {
    if (v != 1 || i / 16 != 3) y[i] = v == 5 ? __builtin_nanf("") : 2 * x[i] + (v == 7 ? w[i] : 0);
  }
  if (v == 2) y[n] = 0;
  if (v == 3) x[8] = 0;
  if (v == 6) y[-1] = 0;
  if (v == 8) w[n + 100] = 0;
})");
  const Ran ran = sweep();
  ASSERT_THAT(ran, Exits(0));
  EXPECT_THAT(ran.out, HasSubstr("8 wrong"));
  EXPECT_THAT(rows("SELECT params FROM shortlist"), ElementsAre("V=0"));
  EXPECT_THAT(rows("SELECT count(*) FROM results WHERE status = 'wrong' AND time_us IS NULL"),
              ElementsAre("8"));
  EXPECT_THAT(message_of("V=1"), AllOf(HasSubstr("y[48] is"), HasSubstr("16 of 256")));
  EXPECT_THAT(message_of("V=2"), HasSubstr("past the end of y"));
  EXPECT_THAT(message_of("V=3"), HasSubstr("changed the input x, near byte 32"));
  EXPECT_THAT(message_of("V=4"), HasSubstr("launch 2"));
  EXPECT_THAT(message_of("V=5"), HasSubstr("y[0] is nan"));
  EXPECT_THAT(message_of("V=6"), HasSubstr("4 bytes before the start of y"));
  EXPECT_THAT(message_of("V=7"), HasSubstr("nan"));
  EXPECT_THAT(message_of("V=8"), HasSubstr("past the end of w"));
}

TEST_F(Verify, AShapeWithNoRightVariantHasNoWinner) {
  family("bad", "1, 2", "y[v] += 1;");
  const Ran ran = sweep();
  EXPECT_THAT(ran, Exits(1));
  EXPECT_THAT(ran.out, HasSubstr("none"));
  EXPECT_THAT(winners(), ElementsAre());
  EXPECT_THAT(check(), Exits(1));
}

TEST_F(Verify, AFinalistThatFailsAtARaggedSizeGivesWay) {
  family("tiled", "1, 100", "work(v); if (v == 1 && n % 16 != 0) y[n - 1] = 0;");
  ASSERT_THAT(sweep(), Exits(0));
  EXPECT_THAT(statuses(), ElementsAre("V=1|wrong", "V=100|ok"));
  EXPECT_THAT(message_of("V=1"), HasSubstr("at 1: "));
  EXPECT_THAT(winners(), ElementsAre("V=100"));
}

TEST_F(Verify, TheShortListKeepsAReproducibleVariantAndOneForAnySize) {
  edit("k/op.toml", "flops", "tolerance = { atol = 0.5 }\nflops");
  family("mixed", "1, 30, 1000", "work(v); static int turn; if (v == 1) y[0] += 0.01F * (++turn % 7);",
         "require = ['V >= 100 or N % 256 == 0']");
  ASSERT_THAT(sweep(), Exits(0));
  EXPECT_THAT(rows("SELECT params, reproducible, any_size FROM shortlist ORDER BY rank"),
              ElementsAre("V=1|0|0", "V=30|1|0", "V=1000|1|1"));
}

TEST_F(Verify, BaselinesAndFloorsAreTimedButNeverWin) {
  family("slow", "20", "work(v);");
  family("loose", "0", "y[0] += 0.25F;", "role = 'baseline'\ntolerance = { atol = 0.5 }");
  family("bare", "0", "y[0] += 0.25F;", "role = 'floor'");
  ASSERT_THAT(sweep(), Exits(0));
  EXPECT_THAT(rows("SELECT family FROM winners"), ElementsAre("slow"));
  EXPECT_THAT(rows("SELECT role FROM results WHERE stage = 'final' AND time_us > 0 ORDER BY role"),
              ElementsAre("baseline", "candidate", "floor"));
}

TEST_F(Verify, AClearStepZeroesWhatAKernelAddsTo) {
  own(R"(source = "kernel.cpp"
axes = { CLEAR = [true, false] }
runtime = ["CLEAR"]
step = [
  { clear = "y", when = "CLEAR" },
  { kernel = "add", items = "N", args = ["x", "y", "N"] },
  { kernel = "add", items = "N", args = ["x", "y", "N"] },
])",
      "TB_KERNEL(add, const float* x, float* y, int n) { TB_FOR_EACH(i, n) y[i] += x[i]; }");
  EXPECT_THAT(check().out, AllOf(HasSubstr("ok  own:CLEAR=true"), HasSubstr("wrong  own:CLEAR=false")));
}

TEST_F(Verify, AnOutputWithAFillIsReadToo) {
  edit("k/op.toml", "output = true", "output = true, fill = 'uniform'");
  edit("k/reference/kernel.cpp", "y[i] = x[i] + x[i]", "y[i] += x[i]");
  own(R"(source = "kernel.cpp"
axes = { KEEP = [0, 1] }
runtime = ["KEEP"]
step = [{ kernel = "add", items = "N", args = ["x", "y", "N", "KEEP"] }])",
      "TB_KERNEL(add, const float* x, float* y, int n, int keep) { TB_FOR_EACH(i, n) y[i] = keep * y[i] + "
      "x[i]; }");
  ASSERT_THAT(sweep(), Exits(0));
  EXPECT_THAT(statuses(), ElementsAre("KEEP=0|wrong", "KEEP=1|ok"));

  const auto bytes = [](float value) {
    return std::string(reinterpret_cast<const char*>(&value), sizeof value);
  };
  write("in/x.bin", bytes(1) + bytes(2));
  write("in/y.bin", bytes(10) + bytes(20));
  ASSERT_THAT(
      tuner(command("run", {"--shape", "2", "--variant", "own:KEEP=1", "--in", "in", "--out", "out"})),
      Exits(0));
  EXPECT_EQ(read_file("out/y.bin"), bytes(11) + bytes(22));
}

TEST_F(Verify, HostStepsAreCreatedRunAndMayFail) {
  own(R"(host_source = "kernel.cpp"
axes = { V = [0, 1, 2] }
runtime = ["V"]
step = [{ host = "Scale", create = [{ type = "f32", value = 2.0 }, "V"], args = ["x", "y", { type = "i64", value = "N" }] }])",
      R"(#include <stdexcept>
struct Scale {
  Scale(float by, int v) : factor(by), fails(v == 2) { if (v == 1) throw std::runtime_error("no plan"); }
  void run(void*, const float* x, float* y, long long n) {
    if (fails) throw std::runtime_error("no luck");
    while (n-- > 0) y[n] = factor * x[n];
  }
  float factor;
  bool fails;
};)");
  ASSERT_THAT(sweep(), Exits(0));
  EXPECT_THAT(statuses(), ElementsAre("V=0|ok", "V=1|launch_error", "V=2|launch_error"));
  EXPECT_THAT(message_of("V=1"), HasSubstr("no plan"));
  EXPECT_THAT(message_of("V=2"), HasSubstr("no luck"));
}

TEST_F(Verify, EveryKindOfAxisReachesTheSource) {
  own(R"(source = "kernel.cpp"
specialize = ["N"]
constants = ["HALF"]
options = ["-DALWAYS", { when = "TILE < 0", flags = ["-DNEGATIVE"] }, { when = "TILE > 0", flags = ["-DPOSITIVE"] }]
axes = { TILE = [-4], BIG = [5000000000], FUSED = [true], T = ["float"], MODE = ["fast"] }
let = { HALF = "N // 2" }
step = [{ kernel = "twice<T, TILE>", args = ["x", "y"] }])",
      R"(#if TB_TILE != -4 || !TB_FUSED || !TB_MODE_fast || !ALWAYS || !NEGATIVE || POSITIVE
#error macros
#endif
static_assert(BIG == 5000000000 && FUSED && MODE == "fast" && MODE != "fas" && HALF == 128);
template <class Real, int STEP>
void twice(tilebook::Block, const Real* x, Real* y) { for (int i = 0; i < TB_N; ++i) y[i] = x[i] * STEP / -2; })");
  EXPECT_THAT(check(), Exits(0));
}

TEST_F(Verify, AnAxisInAPreprocessorConditionIsAnError) {
  for (const char* test : {"\n#if TILE > 1", "\n#ifdef TILE", "#define WIDE (TILE > 1)\n#if WIDE"}) {
    own("source = 'kernel.cpp'\naxes = { TILE = [2] }\nstep = [{ kernel = 'k' }]",
        test + std::string("\n#endif\nvoid k(tilebook::Block) {}"));
    EXPECT_THAT(check().out,
                AllOf(HasSubstr("compile_error"), HasSubstr("kernel.cpp:2:"), HasSubstr("TB_TILE")));
  }
}

TEST_F(Verify, ArgumentsThatDoNotMatchAreACompileError) {
  for (const char* args :
       {"'x', 'y'", "'x', 'N', 'y'", "'x', 'y', { type = 'i64', value = 'N' }", "'x', 'y', 0.5"}) {
    own(fmt::format("source = '../reference/kernel.cpp'\nstep = [{{ kernel = 'twice', args = [{}] }}]", args),
        "");
    EXPECT_THAT(check().out, HasSubstr("args do not match the parameters of twice")) << args;
  }
}

TEST_F(Verify, AValueTooLargeForItsArgumentNamesTheExpression) {
  own("source = '../reference/kernel.cpp'\nstep = [{ kernel = 'twice', args = ['x', 'y', 'N << 30'] }]", "");
  EXPECT_THAT(check().out, AllOf(HasSubstr("launch_error"), HasSubstr("N << 30"), HasSubstr("i32")));
}

TEST_F(Verify, TheFlattenedSourceMeansWhatTheFilesDo) {
  write("once.hpp", "#pragma once\nonce\n");
  write("outer.hpp", "#pragma once\n#include \"once.hpp\"\nouter\n");
  write("guarded.hpp", "#ifndef GUARDED\n#define GUARDED\n#include \"guarded.hpp\"\nguarded\n#endif\n");
  write("again.inc", "again\n");
  write("main.cpp", R"(#ifdef FIRST
#include "outer.hpp"
#include "guarded.hpp"
#elif defined(SECOND)
#include "once.hpp"
#endif
// #include "again.inc"
#include "again.inc"
#include "outer.hpp"
#include "once.hpp"
#include "guarded.hpp"
#include "again.inc"
)");
  const SourceTree tree = read_source_tree("main.cpp", {}, {});
  EXPECT_EQ(tree.files.size(), 5U);
  write("elsewhere/flat.cpp", tree.flattened);
  const auto preprocess = [](const char* file, const char* macro) {
    std::string text = run({"c++", "-E", "-P", macro, file}).out;
    std::erase_if(text, [](char c) { return c <= ' '; });
    return text;
  };
  for (const char* macro : {"-DFIRST", "-DSECOND", "-DNEITHER"}) {
    EXPECT_THAT(preprocess("main.cpp", macro), HasSubstr("outer"));
    EXPECT_EQ(preprocess("elsewhere/flat.cpp", macro), preprocess("main.cpp", macro)) << macro;
  }
}

}  // namespace
}  // namespace tilebook::test

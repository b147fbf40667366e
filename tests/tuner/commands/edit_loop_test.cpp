// What a kernel's author does between two edits: sweep, compare, list, and read warnings and prints.
#include <nlohmann/json.hpp>

#include "support/scale.hpp"
#include "support/toy.hpp"

namespace tilebook::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += part.size()) ++count;
  return count;
}

class EditLoop : public Toy {
 protected:
  static Ran time(const Words& more) {
    return tuner(command("time", Words{"--shape", "256", "--cache", "warm"} + more));
  }

  static Ran check(const Words& more = {}) { return tuner(command("check", Words{"--shape", "256"} + more)); }

  static Ran best(const Words& more, const std::string& shape = "256") {
    return tuner(command("best", Words{"--shape", shape, "--cache", "warm"} + more));
  }

  static std::vector<int> values_of(const Ran& ran) {
    std::vector<int> values;
    for (const json& row : json::parse(ran.out)) values.push_back(row["params"]["V"]);
    return values;
  }
};

TEST_F(EditLoop, ASweepShowsEachWinnersTimeFromBeforeTheEdit) {
  family("f", "1", "work(v);");
  const Words other_shape = command("sweep", {"--shape", "512", "--json"});
  const json first = json::parse(sweep({"--json"}).out).at(0);
  const json other = json::parse(tuner(other_shape).out).at(0);
  EXPECT_FALSE(first.contains("was_us"));
  EXPECT_THAT(sweep().out, Not(HasSubstr("was")));

  edit("k/f/kernel.cpp", "work(v)", "work(20 * v)");
  const Ran slower = sweep();
  EXPECT_THAT(slower.out, AllOf(HasSubstr("was \u00B5s"), Not(HasSubstr("earlier winner"))));
  EXPECT_THAT(slower.out,
              ContainsRegex(fmt::format(" {:.2f} +~?\\+[0-9.]+ %", first["time_us"].get<double>())));

  // The renewal has rebuilt the other shape, and has kept its time.
  const json renewed = json::parse(tuner(other_shape).out).at(0);
  EXPECT_EQ(renewed["was_us"], other["time_us"]);
  EXPECT_EQ(renewed["was_winner"], "f:V=1");

  // An edit that was wrong does not lose the last good time.
  const json good = json::parse(sweep({"--json"}).out).at(0);
  edit("k/f/kernel.cpp", "work(20 * v)", "y[0] += 1");
  EXPECT_THAT(sweep(), Exits(1));
  edit("k/f/kernel.cpp", "y[0] += 1", "work(2 * v)");
  EXPECT_EQ(json::parse(sweep({"--json"}).out).at(0)["was_us"], good["time_us"]);
}

TEST_F(EditLoop, ASweepNamesAWinnerThatHasLostItsPlace) {
  family("f", "1, 2", "work(v == 1 ? 1 : 200);");
  ASSERT_THAT(sweep(), Exits(0));
  edit("k/f/kernel.cpp", "v == 1", "v == 2");
  EXPECT_THAT(sweep().out, ContainsRegex("earlier winner\n256 +f:V=2 .* f:V=1\n"));
}

TEST_F(EditLoop, TimeComparesOnlyWhatIsNamedAndRight) {
  family("f", "1, 2, 3, 4, 100", "work(v); if (v == 2) y[5] += 1; if (v == 3) abort(); if (v == 4) exit(9);");
  family("unfinished", "7", "syntax error");
  const Ran ran = time({"--json", "--variant", "f:V=100", "f:V=2", "unfinished", "f:V=3", "f:V=1"});
  EXPECT_THAT(ran, Exits(1));
  EXPECT_THAT(ran.err, HasSubstr("wrong: f:V=2: y[5]"));
  EXPECT_THAT(values_of(ran), ElementsAre(100, 2, 7, 3, 1));
  const json results = json::parse(ran.out);
  Words statuses;
  for (const json& result : results) {
    statuses.push_back(result["status"]);
    EXPECT_EQ(result["time_us"].is_null(), result["status"] != "ok");
  }
  EXPECT_THAT(statuses, ElementsAre("ok", "wrong", "compile_error", "crash", "ok"));
  EXPECT_GT(results[0]["time_us"], results[4]["time_us"]);
  EXPECT_EQ(results[0]["samples_us"].size(), 15U);  // as in a final
  EXPECT_FALSE(std::filesystem::exists("tilebook.db"));

  const Ran table = time({"--variant", "f:V=100", "f:V=1"});
  EXPECT_THAT(table, Exits(0));
  EXPECT_THAT(table.out, ContainsRegex("\nf:V=100 .* - +ok\nf:V=1 .*-[0-9.]+ % +ok\n"));
  EXPECT_THAT(time({"--variant", "unfinished"}), Exits(1));
  EXPECT_THAT(time({}), Refuses("--variant is missing"));
  EXPECT_THAT(time({"--variant", "f:V=8"}), Refuses("V of f is one of"));
}

TEST_F(EditLoop, TimeMakesTheFinalsChecks) {
  family("f", "1", "if (reinterpret_cast<size_t>(x) % 32 != 0) y[0] += 1;");
  EXPECT_THAT(time({"--variant", "f"}).err, HasSubstr("aligned to only 16 bytes"));
}

TEST_F(EditLoop, TopListsTheVerifiedFromTheWinnerDown) {
  family("f", "1, 2, 20, 400", "work(v); if (v == 2) y[5] += 1;");
  family("slow", "3", "work(3000);", "role = 'baseline'");
  ASSERT_THAT(sweep(), Exits(0));
  EXPECT_THAT(values_of(best({"--top", "9", "--json"})), ElementsAre(1, 20, 400));
  EXPECT_THAT(values_of(best({"--top", "2", "--json"})), ElementsAre(1, 20));
  EXPECT_THAT(best({"--top", "3"}).out,
              ContainsRegex("\nf:V=1 .* in a final\nf:V=20 .* in screening\nf:V=400 "));
  EXPECT_THAT(best({"--top", "0"}), Refuses("--top takes a whole number from 1"));
  EXPECT_THAT(best({}, "300"), Exits(0));
  EXPECT_THAT(best({"--top", "3"}, "300"), Exits(1));

  edit("k/f/kernel.cpp", "work(v)", "work(v + 1)");
  ASSERT_THAT(sweep({"--where", "V != 20"}), Exits(0));
  EXPECT_THAT(best({"--top", "3"}).out, ContainsRegex("\nf:V=400 .* in screening\nf:V=20 .*, stale\n"));
  ASSERT_THAT(tuner({"withdraw", "--variant", "f:V=1"}), Exits(0));
  EXPECT_THAT(best({"--top", "3"}).out, Not(HasSubstr("f:V=1 ")));
}

TEST_F(EditLoop, AWarningIsShownOnceAndAlsoFromTheCache) {
  family("f", "1, 2", "#warning mind the gap");
  edit("k/f/family.toml", "runtime = [\"V\"]", "");
  const Words compile = {"compile", "--kernels", "k", "--op", "twice", "--shape", "256", "--arch", "cpu"};
  for (const Ran& ran : {tuner(compile), tuner(compile), check(), time({"--variant", "f:V=1", "f:V=2"})}) {
    EXPECT_THAT(ran, Exits(0));
    EXPECT_THAT(ran.err, ContainsRegex("kernel.cpp:7:.*mind the gap"));
    EXPECT_EQ(occurrences(ran.err, "the compiler said"), 1);
    EXPECT_THAT(ran.out, Not(HasSubstr("mind the gap")));
  }
  EXPECT_THAT(json::parse(check({"--json"}).out).at(1)["warnings"].get<std::string>(),
              HasSubstr("mind the gap"));
}

TEST_F(EditLoop, WhatAKernelPrintsGoesToStandardError) {
  family("f", "1, 2, 3, 4", R"(if (v == 1) printf("n is %d", n);
    if (v == 3) { printf("last words\n"); abort(); }
    for (int i = 0; v == 4 && i < 100000; ++i) printf("%20d\n", i);)");
  const Ran ran = check({"--json"});
  EXPECT_THAT(values_of(ran), ElementsAre(1, 2, 3, 4));
  EXPECT_TRUE(ran.err.starts_with("f:V=1 printed:\nn is 256")) << ran.err.substr(0, 200);
  EXPECT_EQ(occurrences(ran.err, "f:V=2"), 0);
  EXPECT_EQ(occurrences(ran.err, "256\nf:V=3 printed:\nlast words\n"), 1);
  EXPECT_EQ(occurrences(ran.err, "more bytes are left out"), 1);
  EXPECT_LT(ran.err.size(), 1100000U);

  write("in/x.bin", std::string(32, 0));
  EXPECT_EQ(tuner(command("run", {"--shape", "8", "--variant", "f:V=1", "--in", "in", "--out", "out"})).err,
            "f:V=1 printed:\nn is 8\n");
  EXPECT_THAT(sweep({"--where", "V == 1"}).err, Not(HasSubstr("n is")));
}

TEST_F(EditLoop, EachInputSetHasItsOwnTimesAndRunnersUp) {
  edit(
      "k/op.toml", "tensor = [",
      R"(inputs.big = { typical = true, source = "big.cpp", step = [{ kernel = "big", items = "N", args = ["x", "N"] }] }
tensor = [)");
  write("k/big.cpp", "TB_KERNEL(big, float* x, int n) { TB_FOR_EACH(i, n) x[i] += 100; }\n");
  family("f", "1, 2", "work(v == 2 ? 20 : x[0] > 50 ? 400 : 1);");
  const json usual = json::parse(time({"--json", "--variant", "f:V=1", "f:V=2"}).out);
  EXPECT_LT(usual.at(0)["time_us"], usual.at(1)["time_us"]);
  const json big = json::parse(time({"--json", "--inputs", "big", "--variant", "f:V=1", "f:V=2"}).out);
  EXPECT_GT(big.at(0)["time_us"], big.at(1)["time_us"]);
  EXPECT_THAT(time({"--variant", "f:V=1"}).out, HasSubstr("\u00B5s on big"));
  EXPECT_THAT(time({"--variant", "f:V=1", "--inputs", "small"}), Refuses("no input set 'small'"));

  ASSERT_THAT(sweep(), Exits(0));
  EXPECT_THAT(sweep({"--inputs", "big"}).out, AllOf(HasSubstr("f:V=2"), Not(HasSubstr("was"))));
  EXPECT_THAT(values_of(best({"--top", "2", "--json"})), ElementsAre(1, 2));
  EXPECT_THAT(values_of(best({"--top", "2", "--json", "--inputs", "big"})), ElementsAre(2, 1));
}

using EditLoopWithTraits = Scale;

TEST_F(EditLoopWithTraits, TimeTopAndMacrosFollowThem) {
  edit("k/fast/family.toml", "axes = { FAULT = [0] }", "macros = true\naxes = { FAULT = [0, 5] }");
  edit("k/fast/kernel.cpp", "TB_KERNEL",
       "#if fused && defined(T)\n#warning with a residual\n#endif\nTB_KERNEL");
  write("k/other/op.toml", "[[[");
  const Words fused = {"--trait", "fused=true"};
  const Words at = {"--device", "cpu", "--cache", "warm", "--shape", "4x32"};
  const Words both = at + Words{"--variant", "fast:FAULT=0", "fast:FAULT=5"};
  const Ran plain = command("time", both);
  EXPECT_THAT(plain, Exits(0));
  EXPECT_THAT(plain.err, Not(HasSubstr("with a residual")));
  const Ran ignored = command("time", both + fused);
  EXPECT_THAT(ignored, Exits(1));
  EXPECT_THAT(ignored.err, AllOf(HasSubstr("with a residual"), HasSubstr("wrong: fast:FAULT=5"),
                                 HasSubstr("traits T=f32,fused=true"), HasSubstr("other/op.toml")));

  ASSERT_THAT(sweep(), Exits(0));
  EXPECT_THAT(sweep(fused).out, AllOf(HasSubstr("FAULT=0"), Not(HasSubstr("was"))));
  const Words top = at + Words{"--top", "5", "--json"};
  EXPECT_EQ(json::parse(command("best", top).out).size(), 2U);
  EXPECT_EQ(json::parse(command("best", top + fused).out).size(), 1U);
}

class GpuEditLoop : public Sandbox {};

TEST_F(GpuEditLoop, AKernelPrintsAndHasTheRegistersThatCompileGives) {
  if (!has_gpu()) GTEST_SKIP() << "no GPU";
  ASSERT_THAT(tuner({"new", "mine"}), Exits(0));
  const Words one = {"--kernels", "mine",      "--op",
                     "mine",      "--shape",   "8x64",
                     "--json",    "--variant", "mine_cuda:ROWS=4,UNROLL=4"};
  const json timed = json::parse(tuner(Words{"time"} + one).out).at(0);
  const json compiled = json::parse(tuner(Words{"compile"} + one).out).at(0);
  EXPECT_EQ(compiled.at("registers"), timed.at("registers"));
  EXPECT_EQ(compiled.at("spill_bytes"), timed.at("spill_bytes"));
  edit("mine/cuda/kernel.cu", "float sum = 0;",
       R"(float sum = 0; if (r + threadIdx.x == 0) printf("k is %d\n", k);)");
  EXPECT_THAT(tuner(Words{"check"} + one).err, HasSubstr("printed:\nk is 64\n"));
}

}  // namespace
}  // namespace tilebook::test

// A source export computes what the book's binaries do, or is refused.
#include "reports/export/embed.hpp"
#include "support/sandbox.hpp"
#include "variants/core/target.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

using reports::TunedFlags;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Each program is its options, as a book keeps them, and a source that defines `double f()`.
using Programs = std::vector<std::pair<std::string, std::string>>;

class ExactExport : public Sandbox {
 protected:
  // What each program's function gives when they are built as one file.
  static std::string results(const Programs& programs) {
    reports::Embedder embedder;
    std::vector<TunedFlags> each;
    std::string calls;
    for (const auto& [options, source] : programs) {
      detail::ProgramRow row;
      row.source = source;
      row.options = options;
      each.emplace_back("p" + std::to_string(each.size()), options, true);
      calls += "printf(\"%g \", space::" + embedder.add(row, {.steps = {{.name = "f"}}}, each.back())[0] +
               "());\n";
    }
    const TunedFlags flags = reports::merge_flags(each);
    write("all.cpp", embedder.sources("space", flags) + "#include <stdio.h>\nint main() {\n" + calls + "}\n");
    EXPECT_THAT(run(Words{"c++", "-std=c++20", "-O2", "-fopenmp", "all.cpp"} + flag_words(flags.folders) +
                    flag_words(flags.instructions) + flag_words(flags.others)),
                Exits(0));
    return run({"./a.out"}).out;
  }

  static void expect_refusal(const Programs& programs, const std::string& reason) {
    EXPECT_THAT([&] { results(programs); }, ThrowsMessage<Error>(AllOf(HasSubstr("p0"), HasSubstr(reason))));
  }
};

TEST_F(ExactExport, AHeaderSeesTheMacrosAndConditionsAboveIt) {
  write("lib/bias.h", "#pragma once\n#ifdef NO_BIAS\n#define BIAS 0\n#else\n#define BIAS 1000\n#endif\n");
  write("lib/never.h", "#error it was not included\n");
  const std::string source =
      "#if 0\n#include <never.h>\n#endif\n#include <bias.h>\ndouble f() { return BIAS; }\n";
  EXPECT_EQ(results({{"-isystem\nlib", "#define NO_BIAS\n" + source}, {"-D\nX", "double f() { return X; }"}}),
            "0 1 ");
  EXPECT_EQ(results({{"-I\nlib\n-DNO_BIAS\n-include\nbias.h", "double f() { return BIAS; }"}}), "0 ");
  expect_refusal({{"-isystem\nlib\n-DNO_BIAS", source}, {"-isystem\nlib", source}}, "macro NO_BIAS");
  const std::string chosen = "#if TB_V == 1\n#define NO_BIAS\n#endif\n" + source;
  expect_refusal({{"-DTB_V=1", chosen}, {"-DTB_V=2", chosen}}, "macro NO_BIAS");
}

TEST_F(ExactExport, VariantsShareALibraryUnlessItReadsTheirAxes) {
  write("lib/ten.h", "#pragma once\nconstexpr int ten = 10;\n");
  const std::string source = "#include <ten.h>\ndouble f() { return ten + TB_V; }\n";
  const Programs programs = {{"-isystem\nlib\n-DTB_V=1", source}, {"-isystem\nlib\n-DTB_V=2", source}};
  EXPECT_EQ(results(programs), "11 12 ");
  write("lib/ten.h", "#pragma once\nconstexpr int ten = 10 * TB_V;\n");
  expect_refusal(programs, "macro TB_V");
}

TEST_F(ExactExport, MacrosHoldForTheirOwnSourceOnly) {
  const std::string asserts = "#include <cassert>\ndouble f() { int x = 0; assert(++x); return x; }\n";
  EXPECT_EQ(results({{"", asserts}, {"-DNDEBUG", asserts}, {"-DNDEBUG\n-UNDEBUG", asserts}}), "1 0 1 ");
  const std::string pi =
      "extern \"C\" {\n#include <math.h>\n}\n#ifndef M_PI\n#define M_PI 3\n#endif\ndouble f() { return M_PI; "
      "}\n";
  EXPECT_EQ(results({{"-DA", pi}, {"-DB", pi}}), "3.14159 3.14159 ");
}

TEST_F(ExactExport, TheFilesOpenMpDoesNotReachAKernel) {
  EXPECT_EQ(results({{"",
                      "double f() {\n  int x = 0;\n#ifdef _OPENMP\n  x = 10;\n#endif\n"
                      "#pragma omp parallel num_threads(2) reduction(+ : x)\n  ++x;\n  return x;\n}\n"}}),
            "1 ");
}

TEST_F(ExactExport, AKernelThatWasTunedWithoutFmaRoundsAsItDid) {
  if (!cpu_has("fma")) GTEST_SKIP() << "this CPU has no fused multiply-add";
  const std::string source =
      "volatile float x = 1 + 0x1p-12F, y = 1;\ndouble f() { return (x * x - y) * 0x1p24 ; }\n";
  EXPECT_EQ(results({{"-march=x86-64", source}, {"-march=x86-64\n-mavx2\n-mfma", source}}), "8192 8193 ");
}

TEST_F(ExactExport, WhatOneFileCannotHoldIsRefusedByName) {
  const std::string one = "double f() { return 1; }\n";
  expect_refusal({{"-funsigned-char", one}, {"", one}}, "with -funsigned-char and p1 without");
  expect_refusal({{"-mno-avx", one}, {"", one}}, "-mno-avx");
  expect_refusal({{"-isystem\na", one}, {"-isystem\nb", one}}, "-isystem b");
  expect_refusal({{"-march=x86-64", "#ifdef __AVX2__\n#endif\n" + one}, {"-mavx2", one}}, "__AVX2__");
  expect_refusal({{"", "#define H <a.h>\n#include H\n" + one}}, "by a macro");
  expect_refusal({{"", "int table[] = {\n#include <table.inc>\n};\n" + one}}, "<table.inc> inside braces");
}

TEST_F(ExactExport, OptionsKeepTheirValuesAndTheirOrder) {
  const char* options = "-Xptxas\n-O1\n-Xptxas\n-v\n-Wall";
  EXPECT_THAT(flag_words(reports::merge_flags({{"a", options, false}, {"b", options, false}}).others),
              ElementsAre("-Xptxas", "-O1", "-Xptxas", "-v"));
}

TEST_F(ExactExport, HoldsAHeaderOfASystemFolder) {
  ASSERT_THAT(tuner({"new", "s"}), Exits(0));
  write("lib/bias.h", "#ifdef NO_BIAS\n#define BIAS 0\n#else\n#define BIAS 1000\n#endif\n");
  write("s/cpu/family.toml", "options = ['-isystem', 'lib']\n" + read_file("s/cpu/family.toml"));
  write("s/cpu/kernel.cpp", "#define NO_BIAS\n#include <bias.h>\n" + read_file("s/cpu/kernel.cpp"));
  edit("s/cpu/kernel.cpp", "y[r] = sum;", "y[r] = sum + BIAS;");
  ASSERT_THAT(
      tuner({"sweep", "--device", "cpu", "--kernels", "s", "--op", "s", "--shape", "1x64", "--budget", "1"}),
      Exits(0));
  std::filesystem::remove_all("lib");
  ASSERT_THAT(tuner({"export", "--format", "source", "--device", "cpu", "--out", "out.cpp"}), Exits(0));
  write("main.cpp", R"(#include "out.cpp"
    alignas(64) float x[64] = {1, 2}, y[1];
    int main() { tilebook_s::run(x, y, nullptr, 1, 64, nullptr); return int(y[0]); })");
  ASSERT_THAT(run({"c++", "-std=c++20", "main.cpp"}), Exits(0));
  EXPECT_THAT(run({"./a.out"}), Exits(3));
}

}  // namespace
}  // namespace tilebook::test

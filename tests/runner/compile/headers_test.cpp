// Which headers a build depends on.
#include <random>

#include "runner/compile/builder.hpp"
#include "support/toy.hpp"
#include "support/variable.hpp"
#include "variants/source/files.hpp"
#include "variants/space/selection.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

struct Planned {
  std::string key, hash, code_hash, own_hash;
  StoredProgram stored;
  std::string error;
};

class Headers : public Toy {
 protected:
  // The kernel compiles only while BIAS is 0.
  void kernel(const std::string& options, const std::string& top) const {
    write("k/f/family.toml", fmt::format(R"(name = "f"
op = "twice"
backend = "{}"
source = "kernel.cpp"
options = [{}]
axes = {{ V = [1, 2] }}
step = [{{ kernel = "twice", args = ["x", "y"] }}]
{})",
                                         target_.backend, options, keys_));
    write("k/f/kernel.cpp", top + "\nstatic_assert(BIAS == 0);\nTB_KERNEL(twice, float*, float*) {}\n");
  }

  // As a new run of the tuner sees the variant.
  Planned plan(std::uint32_t variant = 0, bool build = false) const {
    const Registry registry({"k"});
    Builder builder;
    const BuildPlan plan = builder.plan({&registry.family("f"), {variant}}, target_, Shape{8});
    return {plan.units[0].key, plan.hash,           plan.code_hash,
            plan.own_hash,     to_stored(plan, {}), build ? builder.build({&plan})[0].error : ""};
  }

  // Writes `file` so that the kernel no longer compiles.
  void expect_to_count(const std::string& file, std::uint32_t variant = 0) const {
    const Planned before = plan(variant, true);
    EXPECT_EQ(before.error, "");
    write(file, "#define BIAS 1000\n");
    const Planned after = plan(variant);
    EXPECT_NE(after.key, before.key);
    EXPECT_NE(after.hash, before.hash);
    EXPECT_NE(after.code_hash, before.code_hash);
    EXPECT_NE(after.own_hash, before.own_hash);
    EXPECT_THAT(after.stored.source, HasSubstr("BIAS 1000"));
  }

  Target target_ = target_for_arch("cpu");
  std::string keys_;
};

TEST_F(Headers, EveryWayToReachOneCounts) {
  for (const auto& [options, top] : {std::pair("'-Ilib'", "#include <bias.h>"),
                                     {"'-I', 'lib'", "# include /* it */ \\\n <bias.h>"},
                                     {"'-isystem', 'lib'", "char c = '\"'; /* \" */\n#include <bias.h>"},
                                     {"'-iquotelib'", "#include \"bias.h\""},
                                     {"'-idirafter', 'lib'", "#include <bias.h>"},
                                     {"'--include-path=lib'", "#include <bias.h>"},
                                     {"'-include', 'lib/bias.h'", ""},
                                     {"'-Ifirst', '-Ilib'", "#include <bias.h>"},
                                     {"'-Ilib', '-DH=<bias.h>'", "#include H"},
                                     {"", "#define H \"../../lib/bias.h\"\n#include H"}}) {
    SCOPED_TRACE(std::string(options) + top);
    write("first/bias.h", "#include_next <bias.h>\n");
    write("lib/bias.h", "#define BIAS 0\n");
    kernel(options, top);
    expect_to_count("lib/bias.h");
  }
  for (const char* name : {"CPATH", "CPLUS_INCLUDE_PATH"}) {
    const Variable variable(name, "none:lib");
    write("lib/bias.h", "#define BIAS 0\n");
    kernel("", "#include <bias.h>");
    expect_to_count("lib/bias.h");
  }
}

TEST_F(Headers, ANewOneThatShadowsAnotherCounts) {
  write("lib/bias.h", "#define BIAS 0\n");
  kernel("'-isystem', 'lib', '-Inew'", "#include <bias.h>");
  expect_to_count("new/bias.h");

  kernel("'-Inew'", "#include <cstdint>\n#define BIAS 0");
  const Planned before = plan();
  write("new/stdint.h", "#include_next <stdint.h>\n");  // only the system's header includes it
  EXPECT_NE(plan().hash, before.hash);
}

TEST_F(Headers, OneThatOnlyTheCompilerKnowsOfCounts) {
  write("options", "-Ilib -include forced.h");
  kernel("'@options'", "#include <bias.h>");
  for (const char* file : {"lib/bias.h", "forced.h"}) write(file, "");
  for (const char* file : {"lib/bias.h", "forced.h", "options"}) {
    const Planned before = plan();
    write(file, read_file(file) + "\n");
    EXPECT_NE(plan().hash, before.hash) << file;
  }
}

TEST_F(Headers, OneThatOnlySomeVariantsTakeCounts) {
  for (const char* top : {"#if TB_V == 1\n#include <v1.h>\n#else\n#include <v2.h>\n#endif",
                          "#define JOIN(a, b) <a##b.h>\n#define OF(n) JOIN(v, n)\n"
                          "#include OF(TB_V)",
                          "#define H <choose.h>\n#include H"}) {
    SCOPED_TRACE(top);
    write("lib/choose.h", "#define JOIN(a, b) <a##b.h>\n#define OF(n) JOIN(v, n)\n#include OF(TB_V)\n");
    for (const char* file : {"lib/v1.h", "lib/v2.h"}) write(file, "#define BIAS 0\n");
    kernel("'-isystem', 'lib'", top);
    expect_to_count("lib/v2.h", 1);

    // What one variant has found must not be taken for another's.
    const Registry registry({"k"});
    Builder builder;
    builder.plan({&registry.family("f"), {0}}, target_, Shape{8});
    EXPECT_EQ(builder.plan({&registry.family("f"), {1}}, target_, Shape{8}).hash, plan(1).hash);
  }
}

TEST_F(Headers, PathsCommentsAndOtherFilesDoNotCount) {
  const auto planned_in = [&](const std::string& folder, const std::string& comment) {
    write(folder + "/lib/bias.h", "#define BIAS 0" + comment);
    write(folder + "/lib/" + folder + ".h", "");
    fs::copy("k", folder + "/k", fs::copy_options::recursive);
    fs::current_path(folder);
    kernel("'-isystem', '" + fs::absolute("lib").string() + "'", "#define H <bias.h>\n#include H");
    const Variable cache("TILEBOOK_CACHE", fs::absolute("cache"));
    Planned planned = plan();
    fs::current_path("..");
    return planned;
  };
  const Planned first = planned_in("first", "");
  const Planned moved = planned_in("moved", "");
  EXPECT_EQ(moved.key, first.key);
  EXPECT_EQ(moved.hash, first.hash);
  EXPECT_EQ(moved.stored.options, "");
  EXPECT_EQ(planned_in("commented", " // none").code_hash, first.code_hash);
}

TEST_F(Headers, ALargeLibraryIsHashedAndNotCopied) {
  write("lib/large.h", "#include <bias.h>\n/*" + std::string(5 << 20, ' ') + "*/\n");
  write("lib/bias.h", "#define BIAS 0\n");
  kernel("'-Ilib'", "#include <large.h>");
  const Planned before = plan();
  EXPECT_THAT(before.stored.source,
              testing::AllOf(HasSubstr("#include <large.h>"), Not(HasSubstr("BIAS 0"))));
  EXPECT_EQ(before.stored.options, "-isystem\n" + fs::absolute("lib").string());
  write("lib/bias.h", "#define BIAS 1\n");
  EXPECT_NE(plan().hash, before.hash);
  EXPECT_NE(plan().own_hash, before.own_hash);
}

TEST_F(Headers, ATestForOneIsAnsweredInTheFlattenedSource) {
  kernel("", "#if __has_include(\"bias.h\") && 2\n#endif");
  const Planned before = plan();
  write("k/f/bias.h", "");
  EXPECT_NE(plan().hash, before.hash);
  EXPECT_THAT(plan().stored.source, HasSubstr("#if 1 && 2\n"));
}

TEST_F(Headers, AHostStepGetsTheFoldersOfItsGpuFamily) {
  write("k/f/family.toml", R"(name = "f"
op = "twice"
backend = "cuda"
host_source = "host.cpp"
options = ["-I", "one", "-isystem", "two", "-Xptxas", "-v", "-D", "X=1"]
step = [{ host = "Twice", args = ["x", "y"] }])");
  write("k/f/host.cpp", "");
  const Registry registry({"k"});
  EXPECT_THAT(
      Builder().plan({&registry.family("f"), {}}, target_for_arch("sm_80"), Shape{8}).units[0].job.flags,
      ElementsAre("-Ione", "-isystem", "two", "-DX=1"));
}

class HeadersOfCompiler : public Headers, public testing::WithParamInterface<std::string> {};

TEST_P(HeadersOfCompiler, Count) {
  const std::string& name = GetParam();
  target_ = target_for_arch(name.starts_with("nv") || name == "model" ? "sm_80" : "gfx90a");
  target_.model = name == "model";
  if (name.ends_with("cc")) keys_ = "compiler = '" + name + "'";
  const std::string fetched = TILEBOOK_SOURCE_DIR "/.tools/rocm";
  const Variable rocm("ROCM_PATH", name == "hiprtc" && fs::exists(fetched) ? fetched
                                   : name == "clang"                       ? "/none"
                                                                           : "/usr");
  try {
    CompilePool(0).version(name);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  write("forced.h", "#define JOIN(a, b) <a##b.h>\n#define OF(n) JOIN(v, n)\n");
  write("one/v1.h", "#include <bias.h>\n");
  write("two/bias.h", "#define BIAS 0\n");
  kernel(
      "'-I', 'one', '-isystem', 'two', '-include', '" + fs::absolute("forced.h").string() + "'",
      "#if defined(__CUDA_ARCH__) || defined(__gfx90a__)\n#include OF(TB_V)\n#else\n#define BIAS 0\n#endif");
  expect_to_count("two/bias.h");
}

INSTANTIATE_TEST_SUITE_P(Each, HeadersOfCompiler,
                         testing::Values("nvrtc", "nvcc", "hiprtc", "hipcc", "clang", "model"),
                         [](const auto& each) { return each.param; });

TEST(Directives, AnyTextIsReadInPlace) {
  const Words pieces = {"#", "include", " ", "\n", "\\", "/", "*", "\"",
                        "'", "R",       "(", ")",  "<",  ">", "1", "if"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 5000; ++round) {
    std::string text;
    while (random() % 24 != 0) text += pieces[random() % pieces.size()];
    const std::string code = without_comments(text);
    ASSERT_EQ(code.size(), text.size());
    ASSERT_EQ(without_comments(code).size(), text.size());
    for (const Directive& directive : directives_of(code)) {
      ASSERT_EQ(directive.line, 1 + std::count(text.data(), &text[directive.start], '\n')) << text;
      ASSERT_EQ(directive.last_line, 1 + std::count(text.data(), &text[directive.end], '\n')) << text;
    }
  }
}

TEST(Flags, SpellingThemAgainChangesNothing) {
  const Words words = {"-I",       "-Ia", "a", "-isystem", "-D", "-Xptxas", "-O3", "--include-path=b",
                       "-include", "@f"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 2000; ++round) {
    Words given;
    while (random() % 6 != 0) given.push_back(words[random() % words.size()]);
    const std::vector<Flag> flags = parse_flags(given);
    ASSERT_EQ(parse_flags(flag_words(flags)), flags) << testing::PrintToString(given);
  }
}

}  // namespace
}  // namespace tilebook::test

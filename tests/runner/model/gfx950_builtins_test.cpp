// The model's builtins against the ones that clang has for gfx950.
#include <fmt/core.h>

#include <regex>
#include <set>

#include "raw_kernels.hpp"
#include "support/sandbox.hpp"

namespace tilebook::test {
namespace {

class Gfx950Builtins : public Sandbox {
 protected:
  void SetUp() override {
    write("empty.hip", "");
    if (const Ran ran = run(for_the_gpu() + Words{"empty.hip"}); ran.status != 0) GTEST_SKIP() << ran.err;
  }

  static Words for_the_gpu() {
    return {find_clang(), "--offload-arch=gfx950", "--cuda-device-only", "-nogpuinc",
            "-nogpulib",  "-fsyntax-only"};
  }

  static std::set<std::string> names_in_the_model() {
    const std::string root = data_folder();
    const Ran ran =
        run({find_clang(), "-xc++", "-std=c++20", "-E", "-D__gfx950__", "-I" + root + "/model",
             "-I" + root + "/hip", "-I" + root + "/kernels/include", root + "/model/tilebook/model/hip.hpp"});
    EXPECT_THAT(ran, Exits(0));
    const std::regex name(R"(__builtin_amdgcn_\w+)");
    return {std::sregex_token_iterator(ran.out.begin(), ran.out.end(), name), {}};
  }

  // clang declares a builtin where it is first named. The host has no address spaces.
  static std::map<std::string, std::string> real_types(const std::set<std::string>& names) {
    std::string uses;
    for (const std::string& name : names) uses += name + ";\n";
    write("uses.hip", "__attribute__((device)) void f() {\n" + uses + "}\n");
    std::string tree = run(for_the_gpu() + Words{"-ferror-limit=0", "-Xclang", "-ast-dump", "uses.hip"}).out;
    tree = std::regex_replace(tree, std::regex("__device__ |__shared__ | noexcept"), "");
    tree = std::regex_replace(
        tree, std::regex(R"(__attribute__\(\(__vector_size__\((\d+) \* sizeof\(([\w ]+)\)\)\)\) \2)"),
        "TB_AMDGCN::Vector<$2, $1>");
    const std::regex declaration(R"(implicit used (\w+) '([^']+)')");
    std::map<std::string, std::string> types;
    for (std::sregex_iterator match(tree.begin(), tree.end(), declaration); match != std::sregex_iterator();
         ++match)
      types[match->str(1)] = match->str(2);
    return types;
  }
};

TEST_F(Gfx950Builtins, HaveClangsNamesAndTypes) {
  const std::set<std::string> names = names_in_the_model();
  ASSERT_THAT(names, testing::Contains("__builtin_amdgcn_mfma_scale_f32_32x32x64_f8f6f4"));
  const std::map<std::string, std::string> types = real_types(names);
  CompileJob job = job_for("tilebook/gpu.hpp", "gfx950");
  job.epilogue = "template <class Function> void has_type(Function*) {}\nvoid check() {\n";
  for (const std::string& name : names) {
    ASSERT_TRUE(types.contains(name)) << "clang has no " << name;
    job.epilogue += fmt::format("has_type<{}>({});\n", types.at(name), name);
  }
  job.epilogue += "}\n";
  const Binary binary = model_compiler().compile(job);
  EXPECT_TRUE(binary.ok) << binary.log;
}

TEST_F(Gfx950Builtins, TheTestsKernelsAlsoCompileForTheGpu) {
  for (const char* file : {"gfx950_probes.hip", "gfx950_mistakes.hip"}) {
    const Binary binary = clang_compiler().compile(job_for(test_kernel(file), "gfx950"));
    EXPECT_TRUE(binary.ok) << binary.log;
  }
}

}  // namespace
}  // namespace tilebook::test

// The exports, each used as a user would: from another program.
#include <algorithm>
#include <random>

#include "reports/export/code.hpp"
#include "reports/export/plan.hpp"
#include "runner/launch/library.hpp"
#include "support/books.hpp"
#include "support/programs.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class Export : public Sandbox {
 protected:
  static Ran exported(const std::string& format, const std::string& out, const Words& more = {}) {
    return tuner(Words{"export", "--format", format, "--out", out} + more);
  }
};

TEST_F(Export, TheHeaderAnswersAtCompileTimeAsTheLibraryDoes) {
  const std::string device = "A \"GPU\" \\\n*/ ?\?/ (100 SMs)";
  add_gemm("16x640x64", {tiled(16, 5, "M <= 40"), tiled(64, 5.5, "M % 2 == 0")}, device);
  add_gemm("128x640x64", {tiled(64, 9, "M % 2 == 0")}, device);
  add_gemm("16x640x4096", {tiled(8, 50, "K > 1000")}, device);
  ASSERT_THAT(exported("header", "table.hpp"), Exits(0));
  std::string program = R"(#include "table.hpp"
    using tilebook_gemm::best;
    static_assert(best(16, 640, 64).exact && best(16, 640, 64).time_us == 5 && !best(15, 640, 64).exact);
    static_assert(best(16, 640, 64)->param("FUSED") == 1 && best(16, 640, 64)->param_text("MODE") == "fast");
    static_assert(!best(0, 640, 64) && !best(1LL << 31, 640, 64) && !best(1LL << 62, 1LL << 62, 64));
    static_assert(best(3, 64, 2048)->param("TILE") == 8);
    constexpr long long tile(int m) { return best(m, 640, 64) ? best(m, 640, 64)->param("TILE") : 0; }
  )";
  const Table table = Book::open("tilebook.db").table("gemm", device);
  for (int m = 1; m < 140; ++m) {
    const auto choice = table.best({m, 640, 64});
    program += fmt::format("static_assert(tile({}) == {});\n", m, choice ? choice->param("TILE") : 0);
  }
  write("use.cpp", program);
  EXPECT_THAT(run({"c++", "-std=c++17", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "use.cpp"}),
              Exits(0));
  EXPECT_THAT(exported("header", "tilebook.db"), Exits(2));
  EXPECT_THAT(exported("pdf", "x"), Refuses("--format is one of"));
}

TEST_F(Export, ExpressionsKeepTheirValues) {
  add_gemm("1x1x1", {tiled(1, 1)});
  ASSERT_THAT(exported("header", "table.hpp"), Exits(0));
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): a failure must come again
  const std::function<Expr(int)> draw = [&](int depth) -> Expr {
    if (depth == 0)
      return random() % 2 == 0 ? Expr::slot(random() % 2) : Expr(static_cast<int>(random() % 50) - 9);
    const auto op = static_cast<Expr::Op>(2 + (random() % 28));
    const bool small = op == Expr::Op::shift_left || op == Expr::Op::shift_right || op == Expr::Op::power;
    return Expr::apply(op, draw(depth - 1), small ? Expr(2) : draw(depth - 1), draw(depth - 1));
  };
  std::string program =
      "#include \"table.hpp\"\nnamespace tilebook_gemm::detail {\nconstexpr Size M = 37, new_ = -5;\n";
  const reports::CppWriter writer({"M", "new"});
  for (int i = 0; i < 400; ++i) {
    const Expr expr = draw(3);
    if (const auto value = expr.try_evaluate(Shape{37, -5}))
      program += fmt::format("static_assert(Size({}) == {});\n", writer.expr(expr), *value);
  }
  write("use.cpp", program + "}\n");
  EXPECT_THAT(run({"c++", "-std=c++20", "-w", "-fsyntax-only", "use.cpp"}), Exits(0));
}

TEST_F(Export, FewerVariantsLoseTheLeastAndSaySo) {
  // A greedy choice would start with the last row, and regret it.
  EXPECT_THAT(reports::least_loss({{0, 9}, {9, 0}, {2, 2}}, 2), ElementsAre(0, 1));
  add_gemm("16x640x64", {tiled(16, 10), tiled(32, 11)});
  add_gemm("128x640x64", {tiled(128, 20, "M > 16"), tiled(32, 22), tiled(16, 40)});
  const Ran one = exported("header", "table.hpp", {"--max-variants", "1"});
  EXPECT_THAT(one.out, HasSubstr("1 variant for 2 tuned shapes; against their 2 winners this loses 10.0 %"));
  EXPECT_THAT(read_file("table.hpp"),
              testing::AllOf(HasSubstr("TILE=32"), testing::Not(HasSubstr("TILE=16"))));
  add_gemm("16x640x128", {tiled(8, 1, "K == 128")}, kGpu, "two.db");
  add_gemm("16x640x256", {tiled(8, 1, "K == 256")}, kGpu, "two.db");
  EXPECT_THAT(exported("header", "none.hpp", {"--db", "two.db", "--max-variants", "1"}), Refuses("too few"));
  EXPECT_FALSE(fs::exists("none.hpp"));
}

TEST_F(Export, GivenShapesKeepOnlyTheirVariants) {
  add_gemm("16x640x64", {tiled(16, 5, "K == 64")});
  add_gemm("128x640x64", {tiled(64, 9, "K == 64")});
  add_gemm("16x640x4096", {tiled(8, 50, "K > 1000")});
  EXPECT_THAT(exported("header", "table.hpp", {"--shape", "9x640x4096", "128x640x64", "128x640x64"}).out,
              HasSubstr("2 variants for 1 tuned shape and 1 guessed"));
  write("use.cpp", R"(#include "table.hpp"
    using tilebook_gemm::best;
    static_assert(best(128, 640, 64).exact && best(128, 640, 64)->param("TILE") == 64);
    static_assert(!best(9, 640, 4096).exact && best(9, 640, 4096)->param("TILE") == 8);
    static_assert(!best(16, 640, 64).exact && best(16, 640, 64)->param("TILE") == 64);)");
  EXPECT_THAT(run({"c++", "-std=c++17", "-fsyntax-only", "use.cpp"}), Exits(0));
  EXPECT_THAT(exported("header", "none.hpp", {"--shape", "1x640x128"}).err,
              HasSubstr("no variant of gemm for 1x640x128"));
  EXPECT_THAT(exported("header", "none.hpp", {"--shape", "1x640"}), Refuses("its shapes are MxNxK"));
  EXPECT_THAT(exported("header", "none.hpp", {"--shape", "16x640x64", "--max-variants", "1"}),
              Refuses("does not go with it"));
  EXPECT_THAT(exported("header", "none.hpp", {"--default-stream"}), Refuses("source or torch"));
  EXPECT_FALSE(fs::exists("none.hpp"));
}

// With ROCm's own headers. tests/examples/leaderboard runs such a file.
TEST_F(Export, HipSourceBuildsWithHipcc) {
  if (run({"env", "hipcc", "--version"}).status != 0) GTEST_SKIP() << "no hipcc";
  add_winners({{{4, 128, 256}, "hip_mxfp4_portable:TILE_M=4,COLUMNS=1,LANES_K=4"}}, "gfx90a", kGpu);
  ASSERT_THAT(exported("source", "gemm.hip"), Exits(0));
  EXPECT_THAT(read_file("gemm.hip"), HasSubstr("Size K, void* stream);"));
  ASSERT_THAT(run(Words{"env"} + compiler_of("gemm.hip") + Words{"-c", "gemm.hip", "-o", "gemm.o"}),
              Exits(0));
  EXPECT_THAT(read_file("gemm.o"), HasSubstr("amdgcn-amd-amdhsa--gfx90a"));
}

TEST_F(Export, TheSourceBuildsAloneAndIsRight) {
  add_scale_rows();
  ASSERT_THAT(exported("source", "scale.cpp", {"--device", "cpu"}), Exits(0));
  write("use.cpp", R"(#include "scale.cpp"
    namespace op = tilebook_scale_rows;
    float x[70 * 16], w[16], turned[16], y[70 * 16];
    char workspace[8192];
    int main() {
      for (int i = 0; i < 70 * 16; ++i) x[i] = w[i % 16] = i;
      op::pack(w, turned, 1, 16, nullptr);
      for (int m = 0; m <= 70; ++m) {
        if (!op::takes(m, 16) || op::takes(m + 1, 3)) return 4;
        if (op::turned_size(m, 16) != sizeof turned || op::workspace_bytes(m, 16) > sizeof workspace) return 1;
        op::run(x, y, turned, workspace, m, 16, nullptr);
        for (int i = 0; i < 70 * 16; ++i) if (y[i] != (i < m * 16 ? x[i] * w[i % 16] : 0)) return 2;
      }
      try { op::run(x, y, turned, workspace, 1, 3, nullptr); } catch (const std::runtime_error&) { return 0; }
      return 3;
    })");
  ASSERT_THAT(run(compiler_of("scale.cpp") + Words{"use.cpp", "-o", "use"}), Exits(0));
  EXPECT_THAT(run({"./use"}), Exits(0));
}

// The linker makes an `inline` variable one for the whole process, even among libraries that are loaded
// apart.
TEST_F(Export, TwoLibrariesKeepTheirOwnTables) {
  for (const int tile : {16, 32}) {
    const std::string name = std::to_string(tile);
    add_gemm("16x640x64", {tiled(tile, tile)}, kGpu, name + ".db");
    ASSERT_THAT(exported("header", "table.hpp", {"--db", name + ".db"}), Exits(0));
    write("use.cpp", R"(#include "table.hpp"
      extern "C" long tile_and_time(long m) {
        const auto choice = tilebook_gemm::best(m, 640, 64);
        return choice->param("TILE") + long(choice.time_us);
      })");
    ASSERT_THAT(run({"c++", "-std=c++17", "-shared", "-fPIC", "use.cpp", "-o", name + ".so"}), Exits(0));
    const Library library = Library::from_bytes(read_file(name + ".so"));
    EXPECT_EQ(reinterpret_cast<long (*)(long)>(library.symbol("tile_and_time"))(16), 2 * tile);
  }
}

}  // namespace
}  // namespace tilebook::test

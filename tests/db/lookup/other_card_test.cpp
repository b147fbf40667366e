// What a table lends to another card of the same architecture.
#include "support/books.hpp"

namespace tilebook::test {
namespace {

using testing::HasSubstr;

class OtherCard : public Sandbox {
 protected:
  // What a GPU family with these keys needs of a device, as the book would store it.
  static std::string needs(const std::string& keys) {
    write("k/family.toml", "name = 'f'\nop = 'scale_rows'\nbackend = 'cuda'\nsource = 'f.cu'\n" + keys);
    write("k/f.cu", "extern \"C\" __global__ void f() {}\n");
    const Registry registry({kKernels, "k"});
    Builder builder;
    const BuildPlan plan = builder.plan(registry.variant("f"), target_for_arch("sm_90a"), Shape{8, 16});
    return builder.build({&plan}).front().image.needs;
  }
};

TEST_F(OtherCard, AProgramThatIsSizedByTheSmsNeedsThatManyUnlessItsFamilySaysOtherwise) {
  if (!has_nvrtc()) GTEST_SKIP() << "there is no NVRTC";
  const std::string plain = "let.ALL = 'device.sms'\nstep = [{ kernel = 'f', grid = 'M', args = [] }]\n";
  const std::string sized = "let.ALL = 'device.sms'\nstep = [{ kernel = 'f', block = 'ALL', args = [] }]\n";
  EXPECT_EQ(needs(plain + "offer = ['M < ALL']"), "");
  EXPECT_EQ(needs(plain + "require = ['M < ALL']"), "sms=132");
  EXPECT_EQ(needs(plain + "constants = ['ALL']"), "sms=132");
  EXPECT_EQ(needs(sized), "sms=132");
  EXPECT_EQ(needs(sized + "any_sms = true"), "");
  EXPECT_THAT(error_of([&] { needs(plain + "require = ['M < ALL']\nany_sms = true"); }),
              HasSubstr("`require` reads device.sms"));
}

TEST_F(OtherCard, GetsSuchAProgramOnlyIfItHasAsMany) {
  Finalist tied = tiled(64, 5);
  tied.program.image.needs = "sms=100";
  add_gemm("64x640x64", {tied, tiled(8, 9)});
  const auto tile_on = [](const std::string& card, std::int64_t m) {
    const Table table = Book::open("tilebook.db").table("gemm", card, {.fallback_arch = "sm_90a"});
    return table.best({m, 640, 64}).value().param("TILE");
  };
  for (const int m : {64, 63}) {
    for (const std::string& card : {kGpu, std::string("Its twin (100 SMs)")}) EXPECT_EQ(tile_on(card, m), 64);
    for (const char* card : {"Smaller (80 SMs)", "Larger (120 SMs)"}) EXPECT_EQ(tile_on(card, m), 8);
  }
}

TEST_F(OtherCard, TheShippedBookServesAnH100PcieWithNoKernelWhoseBlocksWaitForEachOther) {
  if (!has_nvrtc()) GTEST_SKIP() << "there is no NVRTC";
  const Book book = Book::open(TILEBOOK_BUILD_DIR "/share/tilebook/shipped.db");
  const auto families_on = [&](const char* card) {
    const Table table = book.table("nvfp4_linear", card, {.fallback_arch = "sm_90a"});
    std::set<std::string> families;
    for (const Shape& shape : book.table("nvfp4_linear", table.device()).shapes())
      families.insert(table.best(shape).value().family());
    return families;
  };
  std::set<std::string> families = families_on("NVIDIA H200 (132 SMs)");
  EXPECT_EQ(families.erase("sm90_nvfp4_linear_stream_k"), 1);
  EXPECT_EQ(families_on("NVIDIA H100 PCIe (114 SMs)"), families);
}

TEST_F(OtherCard, AMissNamesTheWayOut) {
  add_gemm("64x640x64", {tiled(64, 5, "N == 640")});
  const Book book = Book::open("tilebook.db");
  EXPECT_THAT(error_of([&] { book.table("gemm", "Other"); }), HasSubstr("fallback_arch"));
  EXPECT_THAT(error_of([&] { book.table("gemm", kGpu, {.cache = "warm"}); }),
              HasSubstr("`tuner sweep --op gemm --shape SHAPE --cache warm`"));
  EXPECT_THAT(tuner({"best", "--op", "gemm", "--shape", "64x64x64"}).err,
              HasSubstr("`tuner sweep --op gemm --shape 64x64x64`"));
}

}  // namespace
}  // namespace tilebook::test

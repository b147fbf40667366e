// The tricks by which the CUDA kernels of mxfp4_gemm round and fold their operands, at the edges of each.
// Every sum here is exact, so the output must equal the CPU reference's, which definitions_test.cpp checks.
#include <cstring>
#include <random>

#include <tilebook/formats.hpp>
#include "support/sandbox.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

constexpr const char* kInt8 = "sm90_mxfp4_int8:TILE_M=64,TILE_N=64,TEAMS=2,TILE_K=256,PREFETCH=4";

class Mxfp4Edges : public Sandbox, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() != "hopper") return;
    if (!has_gpu() || tuner({"devices"}).out.find("sm_90a") == std::string::npos)
      GTEST_SKIP() << "needs an sm_90a GPU";
  }

  void save() const {
    write("in/a.bin", {reinterpret_cast<const char*>(a_.data()), 2 * a_.size()});
    write("in/b.bin", codes_);
    write("in/b_scale.bin", scales_);
  }

  static std::vector<float> result(const std::string& shape, const Words& where) {
    EXPECT_THAT(
        tuner(Words{"run", "--op", "mxfp4_gemm", "--shape", shape, "--in", "in", "--out", "out"} + where),
        Exits(0));
    const std::string bytes = read_file("out/c.bin");
    std::vector<float> values;
    for (std::size_t at = 0; at < bytes.size(); at += 2) {
      u16 bits = 0;
      std::memcpy(&bits, &bytes[at], 2);
      values.push_back(bf16_to_float(bits));
    }
    return values;
  }

  static void expect_exact(const std::string& shape, const std::string& arch, const std::string& variant) {
    const std::vector<float> wanted = result(shape, {"--device", "cpu"});
    const std::vector<float> got = result(
        shape, {"--device", GetParam() == "hopper" ? "cuda:0" : "model:" + arch, "--variant", variant});
    ASSERT_EQ(got.size(), wanted.size());
    for (std::size_t i = 0; i < got.size(); ++i) ASSERT_EQ(got[i], wanted[i]) << variant << " at " << i;
  }

  std::vector<u16> a_;
  std::string codes_;
  std::string scales_;
};

// The weights are the identity, so the output is the rounded activations.
TEST_P(Mxfp4Edges, EveryValueUnderALargestOneIsRoundedAsTheDefinitionSays) {
  constexpr std::size_t kK = 128;
  for (const int largest : {0x0001, 0x005F, 0x0160, 0x01DF, 0x3FDF, 0x3FE0, 0x7B5F, 0x7BE0, 0x7F5F}) {
    for (int bits = larger(largest - 6 * 128, 0); bits <= largest; ++bits) {
      if (a_.size() % 32 == 0) a_.insert(a_.end(), {static_cast<u16>(largest), 0x8000});
      a_.insert(a_.end(), {static_cast<u16>(bits), static_cast<u16>(bits | 0x8000)});
    }
    a_.resize(ceil_div(a_.size(), kK) * kK);
  }
  codes_.assign(kK * kK / 2, 0);
  for (std::size_t row = 0; row < kK; ++row)
    codes_[(row * kK + row) / 2] = static_cast<char>(2 << row % 2 * 4);
  scales_.assign(kK * kK / 32, 127);
  save();
  const std::string shape = std::to_string(a_.size() / kK) + "x128x128";
  expect_exact(shape, "sm_80",
               "sm80_mxfp4_mma:TILE_M=32,TILE_N=64,WARPS_N=4,WARPS_K=1,SPLIT_K=1,STAGES=2,FUSED=true");
  expect_exact(shape, "sm_80", "sm80_mxfp4_direct:TILE_M=32,TILE_N=48");
  expect_exact(shape, "sm_90a",
               "sm90_mxfp4_wgmma:TILE_M=64,TILE_N=128,WARPGROUPS=2,TEAMS=1,TILE_K=128,GROUP=2,SPLIT_K=1,"
               "IN_CLUSTER=true,MULTICAST=1,STAGES=3,EVICT_FIRST=false,QUANTIZERS=2");
  expect_exact(shape, "sm_90a", kInt8);
}

// Each tile of 64 tokens, and of 64 weight rows, has one kind of row in one place, among rows that fit.
TEST_P(Mxfp4Edges, RowsAreFoldedUpToTheLimitsAndNoFurther) {
  struct Row {
    int top, span;  // of its blocks' scales; with a top of 0, all zeros
  };
  const std::vector<Row> kinds = {{127, 3}, {127, 4}, {79, 3}, {78, 0}, {175, 3}, {176, 0}, {0, 0}};
  constexpr int kBlocks = 20;  // more than a warp's share of a token, and half a stage at the end
  std::mt19937 random(1);
  for (int row = 0; row < 64 * std::ssize(kinds); ++row) {
    const Row kind = row % 64 == row / 64 * 9 ? kinds[row / 64] : Row{120 + row % 15, row % 4};
    for (int block = 0; block < kBlocks; ++block) {
      const int scale = kind.top - (block == (row + 17) % kBlocks ? kind.span : 0);
      scales_ += static_cast<char>(scale);
      for (int i = 0; i < 32; ++i) {
        const u32 code = i == 0 ? 7 + 8 * (block % 2) : random() % 16;
        a_.push_back(
            kind.top == 0 ? 0 : float_to_bf16(e2m1_to_float(code) * e8m0_to_float(static_cast<u8>(scale))));
        if (i % 2 == 0) codes_ += static_cast<char>(kind.top == 0 ? 0 : random());
      }
    }
  }
  save();
  expect_exact("448x448x640", "sm_90a", kInt8);
}

INSTANTIATE_TEST_SUITE_P(Model, Mxfp4Edges, testing::Values("model"));
INSTANTIATE_TEST_SUITE_P(Gpu, Mxfp4Edges, testing::Values("hopper"));

}  // namespace
}  // namespace tilebook::test

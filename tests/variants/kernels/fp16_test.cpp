// The linear and experts' ops with the trait T=f16, whose range is far smaller than that of the weights.
#include <cmath>
#include <cstring>
#include <functional>
#include <random>

#include <tilebook/formats.hpp>
#include "support/sandbox.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

template <class Value>
std::string_view bytes_of(const std::vector<Value>& values) {
  return {reinterpret_cast<const char*>(values.data()), sizeof(Value) * values.size()};
}

class Fp16 : public Sandbox, public testing::WithParamInterface<std::string> {
 protected:
  static constexpr int kM = 3, kN = 256, kK = 320;

  struct Block {
    int scale;  // as its byte
    bool zeros = false;
  };

  void SetUp() override {
    if (GetParam() != "hopper") return;
    if (!has_gpu() || tuner({"devices"}).out.find("sm_90a") == std::string::npos)
      GTEST_SKIP() << "needs an sm_90a GPU";
  }

  static std::string device() { return GetParam() == "hopper" ? "cuda:0" : "model:sm_90a"; }

  // One variant for each way of unpacking and multiplying.
  static Words variants(const std::string& op) {
    return {
        "sm90_" + op + "_stream:TILE_M=8,TILE_N=32,WARPS_N=2,WARPS_K=2,SPLIT_K=1,STAGES=2,IN_CLUSTER=true",
        "sm90_" + op + "_burst:TILE_M=8,TILE_N=64,WARPS_K=2,SPLIT_K=2",
        "sm90_" + op + "_strip:TILE_M=8,TILE_N=64,WARPS=4,SPLIT_K=1,STAGES=2,UNITS=2",
        "sm90_" + op +
            "_wgmma:TILE_M=8,TILE_N=128,WARPGROUPS=1,TEAMS=1,TILE_K=128,GROUP=2,SPLIT_K=1,IN_CLUSTER=true,"
            "MULTICAST=1,STAGES=3,EVICT_FIRST=false"};
  }

  // The tokens are small whole numbers times 2^-8, 1 and 2^13, so every sum is exact in fp32. A row's scale
  // brings its results back into fp16's range. Its first block must be its largest.
  static void expect_exact(const std::string& op, const std::function<Block(int row, int block)>& block_at) {
    const int size = op == "mxfp4_linear" ? 32 : 16;
    std::mt19937 random(1);
    std::vector<u16> a;
    for (const float factor : {0x1p-8F, 1.0F, 0x1p13F}) {
      for (int i = 0; i < kK; ++i)
        a.push_back(float_to_f16((static_cast<float>(random() % 15) - 7) * factor));
    }
    std::vector<u8> codes, scales;
    std::vector<float> row_scales;
    std::vector<float> wanted(std::size_t{kM} * kN);
    for (int row = 0; row < kN; ++row) {
      double sums[kM] = {};
      for (int first = 0; first < kK; first += size) {
        const Block block = block_at(row, first / size);
        scales.push_back(static_cast<u8>(block.scale));
        const double scale = size == 32 ? e8m0_to_float(scales.back()) : e4m3_to_float(scales.back());
        if (first == 0) row_scales.push_back(scale == 0 ? 1 : std::ldexp(1.0F, -10 - std::ilogb(scale)));
        for (int i = 0; i < size; i += 2) codes.push_back(block.zeros ? 0x80 : static_cast<u8>(random()));
        for (int i = first; i < first + size; ++i) {
          for (int m = 0; m < kM; ++m)
            sums[m] +=
                scale * e2m1_to_float(e2m1_at(codes.data(), row * kK + i)) * f16_to_float(a[m * kK + i]);
        }
      }
      for (int m = 0; m < kM; ++m)
        wanted[m * kN + row] = f16_to_float(float_to_f16(static_cast<float>(sums[m] * row_scales.back())));
    }
    ASSERT_TRUE(std::ranges::all_of(wanted, [](float value) { return std::isfinite(value); }));
    write("in/a.bin", bytes_of(a));
    write("in/b.bin", bytes_of(codes));
    write("in/b_scale.bin", bytes_of(scales));
    write("in/row_scale.bin", bytes_of(row_scales));
    write("in/bias.bin", bytes_of(std::vector<float>(kN)));

    const auto expect = [&](const Words& where) {
      ASSERT_THAT(tuner(Words{"run", "--op", op, "--trait", "T=f16", "--shape", "3x256x320", "--in", "in",
                              "--out", "out"} +
                        where),
                  Exits(0));
      const std::string got = read_file("out/c.bin");
      ASSERT_EQ(got.size(), 2 * wanted.size());
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        u16 bits = 0;
        std::memcpy(&bits, &got[2 * i], 2);
        ASSERT_EQ(f16_to_float(bits), wanted[i]) << where.back() << " in row " << i % kN;
      }
    };
    expect({"--device", "cpu"});
    for (const std::string& variant : variants(op)) expect({"--device", device(), "--variant", variant});
  }
};

TEST_P(Fp16, EveryNvfp4ScaleIsExact) {
  expect_exact("nvfp4_linear", [](int row, int /*block*/) { return Block{row % 127}; });
}

TEST_P(Fp16, Mxfp4ScalesAreExactInsideAndOutsideItsRange) {
  // From 2^-127 up to where a sum would leave fp32.
  expect_exact("mxfp4_linear", [](int row, int block) { return Block{larger(row % 230 - block % 2, 0)}; });

  // The scales that one multiplication applies, among blocks of zeros with any other but those that wrap
  // round to infinity.
  const auto narrow = [](int row, int block) {
    return block == 3 && row % 32 != 9 && row < 255 ? Block{row, true} : Block{112 + row % 25};
  };
  expect_exact("mxfp4_linear", narrow);

  // One row or one block makes the matrix wide.
  for (const Block outside : {Block{111}, Block{137}, Block{105, true}}) {
    expect_exact("mxfp4_linear", [&](int row, int block) {
      return row == 201 && (block == 4 || !outside.zeros) ? outside : narrow(row, block);
    });
  }
}

TEST_P(Fp16, TheOtherFamiliesAreRight) {
  const auto check = [](const std::string& where, const std::string& op, const std::string& shape,
                        const Words& which) {
    EXPECT_THAT(
        tuner(Words{"check", "--device", where, "--op", op, "--trait", "T=f16", "--shape", shape} + which),
        Exits(0));
  };
  check(device(), "mxfp4_linear", "45x80x192",
        {"--variant", "sm90_mxfp4_linear_stream_k:TILE_M=72,TILE_N=192,STREAMED_WAVES=1"});
  check(device(), "mxfp4_experts", "7x3x2x64x64",
        {"--variant", "sm90_mxfp4_experts_wgmma:TILE_M=16,TILE_K=64,UP_N=64,DOWN_N=64",
         "sm80_mxfp4_experts_mma:TILE_M=8,SLABS=1,STAGES=2,UP_WARPS_K=1,DOWN_WARPS_K=1",
         "cuda_mxfp4_experts_bf16:TILE_M=8,SLABS=1,STAGES=2,UP_WARPS_K=1,DOWN_WARPS_K=1"});
  if (GetParam() == "hopper") {
    for (const std::string format : {"mxfp4", "nvfp4"}) {
      check(device(), format + "_linear", "261x3088x1600", {"--sample", "12"});
      check(device(), format + "_experts", "261x30x3x1088x832", {"--sample", "8"});
    }
  } else {
    check("model:gfx950", "nvfp4_linear", "3x16x64",
          {"--family", "hip_nvfp4_linear_portable", "--sample", "1"});
    check("cpu", "nvfp4_linear", "19x80x192", {"--sample", "3"});
  }
}

INSTANTIATE_TEST_SUITE_P(Model, Fp16, testing::Values("model"));
INSTANTIATE_TEST_SUITE_P(Gpu, Fp16, testing::Values("hopper"));

}  // namespace
}  // namespace tilebook::test

// What AMD's guide to the CDNA4 instruction set says that each instruction gives. Each probe runs on the
// model, and on a gfx950 GPU where there is one.
#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <functional>
#include <random>

#include "raw_kernels.hpp"

namespace tilebook::test {
namespace {

using Words = std::vector<std::uint32_t>;
using Answer = std::function<int(int lane)>;

constexpr std::array kFp4 = {0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};

float value_of(unsigned code) { return code < 8 ? kFp4[code] : -kFp4[code - 8]; }

Words counting(std::uint32_t first, std::size_t count) {
  Words words(count);
  for (auto& word : words) word = first++;
  return words;
}

// Rows of FP4 values with a scale for each 32, and the registers that hold them.
struct Matrix {
  struct Lane {
    std::uint32_t words[4], scales;
  };

  Matrix(int rows, int scale_byte) : depth(2048 / rows), values(2048), lanes(64) {
    std::mt19937 random(scale_byte);
    for (Lane& lane : lanes) lane.scales = random() % 4 << 8 * scale_byte | 0x7C7C7C7C;
    for (int row = 0; row < rows; ++row) {
      for (int k = 0; k < depth; ++k) {
        Lane& lane = lanes[row + rows * (k / 32)];
        const unsigned code = random() % 16;
        lane.words[k % 32 / 8] |= code << 4 * (k % 8);
        values[row * depth + k] =
            std::ldexp(value_of(code), static_cast<int>(lane.scales >> 8 * scale_byte & 255) - 127);
      }
    }
  }

  int depth;
  std::vector<float> values;
  std::vector<Lane> lanes;
};

class Gfx950Probe : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    const std::string id = GetParam() == std::string("gpu") ? find_gpu("gfx950") : "model:gfx950";
    if (id.empty()) GTEST_SKIP() << "needs a gfx950 GPU";
    kernels = &RawKernels::of(id, "gfx950_probes.hip",
                              {"places", "permutes", "dpp", "branches", "buffers", "load_to_lds", "fp4",
                               "product<16>", "product<32>", "product_without_scales", "atomics"});
  }

  template <class... Args>
  void expect_answers(const char* kernel, const std::vector<Answer>& answers, Args... args) {
    const Words found = kernels->words_from(kernel, sizes(1, 64), 64 * answers.size(), args...);
    for (std::size_t row = 0; row < answers.size(); ++row) {
      Words expected(64);
      for (int lane = 0; lane < 64; ++lane) expected[lane] = answers[row](lane);
      EXPECT_THAT(std::span(found).subspan(64 * row, 64), testing::ElementsAreArray(expected))
          << "answer " << row;
    }
  }

  RawKernels* kernels = nullptr;
};

TEST_P(Gfx950Probe, WavesAreSixtyFourThreadsInOrder) {
  Words expected;
  for (unsigned i = 0; i < 6 * 150; ++i) expected.push_back(i % 150 / 64 * 64 << 8 | i % 150 % 64);
  EXPECT_EQ(kernels->words_from("places", {.grid = {2, 3, 1}, .block = {10, 5, 3}, .cluster = {1, 1, 1}},
                                expected.size()),
            expected);
}

TEST_P(Gfx950Probe, PermutesAndSwaps) {
  expect_answers(
      "permutes",
      {[](int l) { return 100 + (l + 20) % 64; }, [](int l) { return l < 32 ? 101 + 2 * l : 0; },
       [](int l) { return 100 + l / 8 * 8 + 7 - l % 8; }, [](int l) { return 100 + l / 4 * 4 + 3 - l % 4; },
       [](int l) { return 100 + l / 32 * 32 + (l + 1) % 32; }, [](int /*l*/) { return 141; },
       [](int l) { return 100 + (l + 32) % 64; }, [](int l) { return l % 32 < 16 ? 100 + l : 200 + l - 16; },
       [](int l) { return l % 32 < 16 ? 100 + l + 16 : 200 + l; },
       [](int l) { return l < 32 ? 100 + l : 200 + l - 32; },
       [](int l) { return l < 32 ? 100 + l + 32 : 200 + l; }});
}

TEST_P(Gfx950Probe, DppWorksInRowsOfSixteen) {
  expect_answers(
      "dpp",
      {[](int l) { return 100 + (l ^ 1); }, [](int l) { return 100 + (l ^ 2); },
       [](int l) { return l % 16 < 13 ? 103 + l : 7; }, [](int l) { return l % 16 >= 3 ? 97 + l : 0; },
       [](int l) { return l % 16 >= 3 ? 97 + l : 113 + l; }, [](int l) { return l < 63 ? 101 + l : 7; },
       [](int l) { return l > 0 ? 99 + l : 163; },
       [](int l) { return l % 16 < 4 ? 115 + l - 2 * (l % 16) : 7; },
       [](int l) { return std::array{7, 115, 7, 147}[l / 16]; }, [](int l) { return l < 32 ? 7 : 131; }});
}

TEST_P(Gfx950Probe, OnlyTheLanesInABranchTakePartAndAllMeetAfterIt) {
  expect_answers("branches",
                 {[](int l) { return l >= 40 ? 40 : 0; }, [](int l) { return l < 39 ? 101 + l : 0; },
                  [](int /*l*/) { return 64; }, [](int l) { return std::array{0, 48, 80, 96}[l % 4]; },
                  [](int /*l*/) { return 32; }});
}

TEST_P(Gfx950Probe, ABuffersRangeIsCheckedForEachDword) {
  const Memory data = kernels->upload(counting(100, 12));
  expect_answers("buffers",
                 {[](int l) { return l < 10 ? 100 + l : 0; }, [](int l) { return l < 7 ? 103 + l : 0; },
                  [](int l) { return l < 40 && l % 4 == 0 ? 100 + l / 4 : 0; },
                  [](int l) { return l < 4 ? 102 + l : 0; }},
                 data.data());
  EXPECT_EQ(kernels->download<std::uint32_t>(data),
            (Words{11, 12, 112, 11, 12, 115, 11, 12, 118, 11, 110, 111}));
}

TEST_P(Gfx950Probe, ALoadIntoLdsLandsInTheOrderOfTheLanes) {
  const Memory in = kernels->upload(counting(0, 256));
  Words expected;
  for (unsigned i = 0; i < 256; ++i) expected.push_back(252 - i / 4 * 4 + i % 4);
  EXPECT_EQ(kernels->words_from("load_to_lds", sizes(1, 64), 256, in.data()), expected);
}

TEST_P(Gfx950Probe, Fp4DividesByTheScalesExponentRoundsToEvenAndSaturates) {
  struct Case {
    float first, second, scale;
    std::uint32_t codes;
  };
  const std::vector<Case> cases = {{0.25F, 0.75F, 1, 0x20},  {1.25F, 1.75F, 1, 0x42},
                                   {2.5F, 3.5F, 1, 0x64},    {5, 5.125F, 1, 0x76},
                                   {0.265625F, -3, 1, 0xD1}, {1024, -7, 1, 0xF7},
                                   {12, -4, 8, 0x93},        {12, -4, 15, 0x93},
                                   {12, -4, -8, 0x93},       {0x1p-100F, 0, 0x1p-102F, 0x06}};
  std::vector<float> operands;
  Words expected;
  for (const auto& [first, second, scale, codes] : cases) {
    const auto back = [power = std::ilogb(scale)](unsigned code) {
      return std::bit_cast<std::uint32_t>(std::ldexp(value_of(code), power));
    };
    operands.insert(operands.end(), {first, second, scale});
    expected.insert(expected.end(),
                    {0xAAAAAA00 | codes, 0xAA00AAAA | codes << 16, back(codes % 16), back(codes / 16)});
  }
  const Memory in = kernels->upload(operands);
  EXPECT_EQ(kernels->words_from("fp4", sizes(1, cases.size()), expected.size(), in.data()), expected);
}

// Every partial sum is exact in a float, so the order of the additions does not matter.
TEST_P(Gfx950Probe, ScaledMfmasTakeAndLeaveEachElementInItsLane) {
  for (const int side : {16, 32}) {
    const Matrix a(side, 1);
    const Matrix b(side, 2);
    std::vector<float> start;
    std::vector<float> expected;
    for (int i = 0; i < side * side; ++i) {
      const int index = i / 64;
      const int lane = i % 64;
      const int row = side == 16 ? 4 * (lane / 16) + index : 8 * (index / 4) + 4 * (lane / 32) + index % 4;
      float& sum = expected.emplace_back(start.emplace_back(static_cast<float>(i)));
      for (int k = 0; k < a.depth; ++k)
        sum += a.values[row * a.depth + k] * b.values[lane % side * a.depth + k];
    }
    const Memory left = kernels->upload(a.lanes);
    const Memory right = kernels->upload(b.lanes);
    const Memory sums = kernels->upload(start);
    kernels->launch("product<" + std::to_string(side) + ">", sizes(1, 64), left.data(), right.data(),
                    sums.data());
    EXPECT_EQ(kernels->download<float>(sums), expected) << side;
  }
}

TEST_P(Gfx950Probe, TwoScalesThatAreTheConstantZeroMeanOne) {
  expect_answers("product_without_scales", {[](int /*l*/) { return std::bit_cast<int>(128.0F); }});
}

TEST_P(Gfx950Probe, AtomicsLoseNoUpdate) {
  const Memory out = kernels->upload(Words(6));
  kernels->launch("atomics", sizes(10, 192), out.data());
  EXPECT_EQ(kernels->download<std::uint32_t>(out),
            (Words{1920, std::bit_cast<std::uint32_t>(5.0F), 9, 3, 9, 1}));
}

INSTANTIATE_TEST_SUITE_P(Model, Gfx950Probe, testing::Values("model"));
INSTANTIATE_TEST_SUITE_P(Gpu, Gfx950Probe, testing::Values("gpu"));

}  // namespace
}  // namespace tilebook::test

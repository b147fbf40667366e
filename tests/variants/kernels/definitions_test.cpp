// The number formats and the ops' references, against their definitions written out the slow way.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include <tilebook/formats.hpp>
#include "support/sandbox.hpp"
#include "variants/source/files.hpp"

namespace tilebook::test {
namespace {

using testing::ElementsAre;

// The magnitudes of a float format, by their codes.
std::vector<double> magnitudes(int codes, int mantissa_bits, int bias) {
  std::vector<double> values(codes);
  for (int code = 0; code < codes; ++code) {
    const int exponent = code >> mantissa_bits;
    const double fraction = std::ldexp(code % (1 << mantissa_bits), -mantissa_bits);
    values[code] = exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
  }
  return values;
}

// The last of the 16-bit ones is where infinity stands for rounding.
const std::vector<double> kE2m1 = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
const std::vector<double> kE4m3 = magnitudes(0x7F, 3, 7);
const std::vector<double> kF16 = magnitudes(0x7C01, 10, 15);
const std::vector<double> kBf16 = magnitudes(0x7F81, 7, 127);

// Ties go to the even code.
u32 nearest(const std::vector<double>& values, double size) {
  const u32 above = std::ranges::lower_bound(values, size) - values.begin();
  if (above == 0 || above == values.size()) return above == 0 ? 0 : above - 1;
  const double middle = (values[above - 1] + values[above]) / 2;
  return size < middle || (size == middle && above % 2 == 1) ? above - 1 : above;
}

// Every code, every tie, and the floats on both sides of each tie.
template <class Decode, class Encode>
void expect_format(const std::vector<double>& values, u32 sign, Decode decode, Encode encode) {
  for (u32 code = 0; code + 1 < values.size(); ++code) {
    ASSERT_EQ(decode(code), values[code]) << code;
    ASSERT_EQ(decode(code | sign), -values[code]) << code;
    const auto tie = static_cast<float>((values[code] + values[code + 1]) / 2);
    for (const float x : {decode(code), std::nextafter(tie, 0.0F), tie, std::nextafter(tie, INFINITY)}) {
      ASSERT_EQ(u32{encode(x)}, nearest(values, x)) << x;
      ASSERT_EQ(u32{encode(-x)}, nearest(values, x) | sign) << x;
    }
  }
  EXPECT_EQ(u32{encode(3.4e38F)}, values.size() - 1);
}

TEST(Formats, EveryCodeAndTieFollowsTheDefinition) {
  expect_format(kE2m1, 8, [](u32 c) { return e2m1_to_float(c); }, [](float x) { return float_to_e2m1(x); });
  expect_format(
      kE4m3, 0x80, [](u32 c) { return e4m3_to_float(c); }, [](float x) { return float_to_e4m3(x); });
  expect_format(kF16, 0x8000, [](u32 c) { return f16_to_float(c); }, [](float x) { return float_to_f16(x); });
  expect_format(
      kBf16, 0x8000, [](u32 c) { return bf16_to_float(c); }, [](float x) { return float_to_bf16(x); });
  for (int byte = 0; byte < 255; ++byte) EXPECT_EQ(e8m0_to_float(byte), std::ldexp(1, byte - 127));
  EXPECT_THAT((std::array{e2m1_to_float(7), e4m3_to_float(0x7E), f16_to_float(0xFC00)}),
              ElementsAre(6, 448, -INFINITY));
  EXPECT_THAT((std::array{e8m0_to_float(255), e4m3_to_float(0x7F), e4m3_to_float(0xFF),
                          f16_to_float(float_to_f16(NAN)), bf16_to_float(float_to_bf16(NAN))}),
              testing::Each(testing::IsNan()));
}

// The power of two that puts a block's largest magnitude in [3.5, 7), as far as E8M0 reaches.
int block_exponent(double largest) {
  int exponent = -127;
  while (std::ldexp(largest, -exponent) >= 7) ++exponent;
  return exponent;
}

TEST(Formats, AnMxfp4BlockIsScaledByItsLargestValue) {
  for (u16 bits = 0; bits < 0x7F60; ++bits) {
    std::array<u16, 32> block = {0x8000, static_cast<u16>(bits | 0x8000), static_cast<u16>(bits * 0.99)};
    std::array<u8, 16> packed{};
    const int exponent = block_exponent(kBf16[bits]);
    ASSERT_EQ(mxfp4_quantize(block.data(), packed.data()), exponent + 127) << bits;
    ASSERT_EQ(packed[0], 0x88 | nearest(kE2m1, std::ldexp(kBf16[bits], -exponent)) << 4) << bits;
    ASSERT_EQ(packed[1], nearest(kE2m1, std::ldexp(kBf16[block[2]], -exponent))) << bits;
  }
}

class References : public Sandbox {
 protected:
  using Matrix = std::vector<double>;

  // Writes random codes and scales as NAME.bin and NAME_scale.bin, and gives the values that they stand for.
  Matrix operand(const std::string& name, int count, int group) {
    std::string codes(count / 2, '\0');
    std::string scales(count / group, '\0');
    for (char& scale : scales)
      scale = static_cast<char>(group == 32 ? 124 + random_() % 6 : random_() % 0x30);
    Matrix values(count);
    for (int i = 0; i < count; ++i) {
      const u32 code = random_() % 16;
      const u8 scale = scales[i / group];
      codes[i / 2] = static_cast<char>(codes[i / 2] | code << (i % 2 * 4));
      values[i] =
          (code < 8 ? 1 : -1) * kE2m1[code % 8] * (group == 32 ? std::ldexp(1, scale - 127) : kE4m3[scale]);
    }
    write("in/" + name + ".bin", codes);
    write("in/" + name + "_scale.bin", scales);
    return values;
  }

  template <class Value>
  static void save(const std::string& name, const std::vector<Value>& values) {
    write("in/" + name + ".bin",
          {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)});
  }

  static double dot(const Matrix& a, int m, const Matrix& b, int n, int k) {
    double sum = 0;
    for (int i = 0; i < k; ++i) sum += a[m * k + i] * b[n * k + i];
    return sum;
  }

  // Runs the reference, and expects each element within one step of the output's format.
  static void expect_output(const std::string& op, const std::string& shape,
                            const std::vector<double>& format, const Matrix& wanted,
                            const Words& instead = {}) {
    ASSERT_THAT(tuner(Words{"run", "--op", op, "--shape", shape, "--in", "in", "--out", "out"} + instead),
                Exits(0));
    const std::string bytes = read_file("out/c.bin");
    ASSERT_EQ(bytes.size(), 2 * wanted.size());
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      u16 bits = 0;
      std::memcpy(&bits, &bytes[2 * i], 2);
      const int step = static_cast<int>(nearest(format, std::abs(wanted[i])));
      ASSERT_NEAR(bits < 0x8000 ? bits : 0x8000 - bits, wanted[i] < 0 ? -step : step, 1) << i;
    }
  }

  std::mt19937 random_{1};
};

TEST_F(References, Mxfp4QuantizesItsActivationsAndMultiplies) {
  constexpr int kM = 67, kN = 80, kK = 192;
  std::vector<u16> bits(kM * kK);
  for (u16& value : bits) value = 0x3E00 + random_() % 0x280 + random_() % 2 * 0x8000;
  std::fill_n(bits.begin(), 32, 0);
  save("a", bits);
  Matrix a(bits.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    double largest = 0;
    for (std::size_t j = 0; j < 32; ++j) largest = std::max(largest, kBf16[bits[i / 32 * 32 + j] & 0x7FFF]);
    const double scale = std::ldexp(bits[i] < 0x8000 ? 1 : -1, block_exponent(largest));
    a[i] = scale * kE2m1[nearest(kE2m1, kBf16[bits[i] & 0x7FFF] / std::abs(scale))];
  }
  const Matrix b = operand("b", kN * kK, 32);
  Matrix wanted(kM * kN);
  for (int i = 0; i < kM * kN; ++i) wanted[i] = dot(a, i / kN, b, i % kN, kK);
  expect_output("mxfp4_gemm", "67x80x192", kBf16, wanted);
}

TEST_F(References, TheDualGemmGatesOneProductByTheOther) {
  constexpr int kM = 67, kN = 128, kK = 512;
  const Matrix a = operand("a", kM * kK, 16), b1 = operand("b1", kN * kK, 16),
               b2 = operand("b2", kN * kK, 16);
  Matrix wanted(kM * kN);
  for (int i = 0; i < kM * kN; ++i) {
    const double x = dot(a, i / kN, b1, i % kN, kK);
    wanted[i] = x / (1 + std::exp(-x)) * dot(a, i / kN, b2, i % kN, kK);
  }
  expect_output("nvfp4_dual_gemm", "67x128x512", kF16, wanted);
}

TEST_F(References, TheLinearOpsScaleEachRowAndAddItsBias) {
  constexpr int kM = 67, kN = 80, kK = 192;
  std::vector<u16> bits(kM * kK);
  Matrix a(bits.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    bits[i] = 0x3C00 + random_() % 0x800 + random_() % 2 * 0x8000;
    a[i] = (bits[i] < 0x8000 ? 1 : -1) * kBf16[bits[i] & 0x7FFF];
  }
  std::vector<float> row_scale(kN), bias(kN);
  std::uniform_real_distribution<float> any(-3, 3);
  for (int n = 0; n < kN; ++n) std::tie(row_scale[n], bias[n]) = std::pair{any(random_), any(random_)};
  save("a", bits);
  save("row_scale", row_scale);
  save("bias", bias);
  for (const auto& [op, group] : {std::pair{"mxfp4_linear", 32}, std::pair{"nvfp4_linear", 16}}) {
    const Matrix b = operand("b", kN * kK, group);
    Matrix wanted(kM * kN);
    for (int i = 0; i < kM * kN; ++i)
      wanted[i] = row_scale[i % kN] * dot(a, i / kN, b, i % kN, kK) + bias[i % kN];
    expect_output(op, "67x80x192", kBf16, wanted);
  }
}

// The `fragments` layout recodes scales, and `wgmma` has a quick way for matrices whose scales it can apply
// in one multiplication. Token i picks column i, so the results are the weights themselves.
class Scales : public References {
 protected:
  static constexpr int kN = 64, kK = 64;

  // Each row has every code, but for the rows of zeros.
  static void expect_weights(const std::string& op, const std::vector<u8>& scales, int zero_rows = 0) {
    const int group = kN * kK / static_cast<int>(scales.size());
    std::vector<u16> a(kK * kK);
    std::vector<u8> codes(kN * kK / 2);
    Matrix wanted(kK * kN);
    for (int i = 0; i < kK; ++i) a[i * kK + i] = 0x3F80;
    for (int i = zero_rows * kK; i < kN * kK; ++i) {
      const u32 code = (i + i / kK) % 16;
      const u8 scale = scales[i / group];
      codes[i / 2] |= code << (i % 2 * 4);
      wanted[i % kK * kN + i / kK] =
          (code < 8 ? 1 : -1) * kE2m1[code % 8] *
          (group == 32 ? std::ldexp(1, scale - 127) : (scale < 0x80 ? 1 : -1) * kE4m3[scale % 0x80]);
    }
    save("a", a);
    save("b", codes);
    save("b_scale", scales);
    save("row_scale", std::vector<float>(kN, 1));
    save("bias", std::vector<float>(kN, 0));
    for (const std::string& family : {"sm80_" + op + "_mma", "sm90_" + op + "_wgmma"}) {
      SCOPED_TRACE(family);
      const Ran one = tuner({"variants", "--op", op, "--shape", "64x64x64", "--arch", "sm_90a", "--family",
                             family, "--sample", "1"});
      ASSERT_THAT(one, Exits(0));
      expect_output(op, "64x64x64", kBf16, wanted,
                    {"--device", "model:sm_90a", "--variant", one.out.substr(0, one.out.find('\n'))});
    }
  }
};

TEST_F(Scales, EveryE4m3ScaleIsApplied) {
  std::vector<u8> scales(kN * kK / 16);
  for (std::size_t i = 0; i < scales.size(); ++i) scales[i] = i % 0x80 == 0x7F ? 0 : i;
  expect_weights("nvfp4_linear", scales);
}

TEST_F(Scales, E8m0ScalesAreAppliedInsideAndOutsideTheQuickRange) {
  std::vector<u8> scales(kN * kK / 32);
  for (std::size_t i = 0; i < scales.size(); ++i) scales[i] = i == 0 ? 0 : 17 + i;
  expect_weights("mxfp4_linear", scales, 1);
  for (const auto& [block, scale] : {std::pair{0, 145}, {127, 145}, {127, 252}, {127, 2}}) {
    SCOPED_TRACE(scale);
    std::vector<u8> wide = scales;
    wide[block] = scale;
    expect_weights("mxfp4_linear", wide, 1);
  }
}

TEST_F(References, CompileForCudaWithNoGpu) {
  if (!has_nvrtc()) GTEST_SKIP() << "NVRTC is not installed";
  for (const auto& [op, family] : {std::pair{"mxfp4_gemm", "cuda_mxfp4_reference"},
                                   std::pair{"nvfp4_dual_gemm", "cuda_dual_reference"}}) {
    EXPECT_THAT(tuner({"compile", "--op", op, "--family", family, "--shape", "4x128x256", "--arch", "sm_80"}),
                Exits(0));
  }
}

}  // namespace
}  // namespace tilebook::test

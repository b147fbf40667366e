// The model and a real sm_90a GPU must give the same bytes. Each probe runs on both, against one expectation.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <random>

#include "raw_kernels.hpp"

namespace tilebook::test {
namespace {

using Bytes = std::vector<std::uint8_t>;
using Words = std::vector<std::uint32_t>;

constexpr unsigned kData = 8192;  // as in probes.cu
constexpr unsigned kShared = kData + 8;
constexpr std::uint8_t kUntouched = 0xEE;

Bytes random_bytes(std::size_t count) {
  std::mt19937 random(count);
  Bytes bytes(count);
  for (auto& byte : bytes) byte = random();
  return bytes;
}

// Whole numbers, whose sums are exact whatever the rounding.
std::vector<float> small_numbers(std::size_t count) {
  std::vector<float> numbers;
  for (const int byte : random_bytes(count)) numbers.push_back(static_cast<float>(byte % 15 - 7));
  return numbers;
}

std::vector<std::uint16_t> to_bf16(const std::vector<float>& numbers) {
  std::vector<std::uint16_t> halves(numbers.size());
  std::ranges::transform(numbers, halves.begin(),
                         [](float x) { return std::bit_cast<std::uint32_t>(x) >> 16; });
  return halves;
}

// `start` plus a (rows x 16) times the transpose of b (columns x 16).
std::vector<float> product(const std::vector<float>& a, const std::vector<float>& b, float start) {
  const std::size_t columns = b.size() / 16;
  std::vector<float> d(a.size() / 16 * columns, start);
  for (std::size_t i = 0; i < d.size(); ++i) {
    for (std::size_t k = 0; k < 16; ++k) d[i] += a[i / columns * 16 + k] * b[i % columns * 16 + k];
  }
  return d;
}

// The manual's tables: line l of 128 bytes has its chunks of 16 permuted by l modulo 2, 4 or 8.
unsigned place(unsigned offset, unsigned swizzle) {
  if (swizzle == 0) return offset;
  const unsigned line = offset / 128;
  return line * 128 + (offset % 128 / 16 ^ line % (swizzle / 16)) * 16 + offset % 16;
}

class Probe : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    const std::string id = GetParam() == std::string("hopper") ? find_gpu("sm_90a") : "model:sm_90a";
    if (id.empty()) GTEST_SKIP() << "needs an sm_90a GPU";
    const std::vector<std::string> names = {
        "tensor_copy",       "multicast",       "phases",
        "remote_stores",     "addresses",       "alignment_beside_statics",
        "warpgroup_product", "warpgroup_bytes", "warp_product",
        "arithmetic",        "across_lanes"};
    kernels = &RawKernels::of(id, "probes.cu", names);
  }

  // Copies the box at `corner` of a dense tensor to `offset`, and compares all of shared memory.
  void expect_box(TensorMapCall map, std::array<int, 3> corner, unsigned offset = 0) {
    const unsigned size = dtype_bits(map.dtype) / 8;
    map.rank = 3;
    map.strides = {map.shape[0] * size, map.shape[0] * size * map.shape[1]};
    const Bytes tensor = random_bytes(map.strides[1] * map.shape[2]);
    const unsigned bytes = map.box[0] * map.box[1] * map.box[2] * size;
    Bytes expected(kData, kUntouched);
    for (unsigned i = 0; i < bytes; ++i) {
      const unsigned element = i / size;
      const std::uint64_t x = corner[0] + std::int64_t{element % map.box[0]};
      const std::uint64_t y = corner[1] + std::int64_t{element / map.box[0] % map.box[1]};
      const std::uint64_t z = corner[2] + std::int64_t{element / map.box[0] / map.box[1]};
      const bool inside = x < map.shape[0] && y < map.shape[1] && z < map.shape[2];
      expected[place(offset + i, map.swizzle)] =
          inside ? tensor[z * map.strides[1] + y * map.strides[0] + x * size + i % size] : 0;
    }
    const Memory in = kernels->upload(tensor);
    const Memory out = kernels->upload(Bytes(kData));
    kernels->launch("tensor_copy", sizes(1, 64, kShared), encode(map, in), corner[0], corner[1], corner[2],
                    offset, bytes, out.data());
    EXPECT_EQ(kernels->download<std::uint8_t>(out), expected)
        << "swizzle " << map.swizzle << " from " << corner[0] << ", " << corner[1] << ", " << corner[2]
        << " to " << offset;
  }

  TensorMapBytes encode(TensorMapCall map, const Memory& tensor) {
    TensorMapBytes bytes{};
    map.base = tensor.data();
    kernels->device().encode(map, bytes);
    return bytes;
  }

  RawKernels* kernels = nullptr;
};

TEST_P(Probe, SwizzlesFollowTheAddress) {
  for (const unsigned swizzle : {0, 32, 64, 128}) {
    const TensorMapCall map{
        .shape = {256, 40, 3}, .box = {swizzle != 0 ? swizzle : 48, 16, 2}, .swizzle = swizzle};
    expect_box(map, {32, 5, 1});
    expect_box(map, {32, 5, 1}, 384);
  }
}

TEST_P(Probe, EdgesAreFilledWithZerosThatCount) {
  const TensorMapCall small{.shape = {160, 5, 1}, .box = {128, 64, 1}, .swizzle = 128};
  for (const auto& corner : {std::array{0, 0, 0}, {128, 0, 0}, {-32, -3, 0}, {0, 128, 0}, {0, 0, 1}})
    expect_box(small, corner);
  // As the Blackwell families load scales.
  const TensorMapCall atoms{.dtype = DType::u32, .shape = {128, 3, 2}, .box = {128, 2, 1}};
  for (const auto& corner : {std::array{0, 0, 1}, {0, 2, 0}, {0, 0, 2}}) expect_box(atoms, corner);
}

TEST_P(Probe, MulticastReachesTheMaskAndCountsInFullEverywhere) {
  const Bytes tensor = random_bytes(1024);
  const Memory in = kernels->upload(tensor);
  const TensorMapBytes map = encode(
      {.rank = 3, .shape = {128, 8, 1}, .strides = {128, 1024}, .box = {128, 8, 1}, .swizzle = 128}, in);
  for (const int mask : {0b1111, 0b1101, 0b0110}) {
    Bytes expected(4 * kData, kUntouched);
    for (unsigned block = 0; block < 4; ++block) {
      if ((mask >> block & 1) == 0) continue;
      for (unsigned i = 0; i < 1024; ++i) expected[block * kData + place(i, 128)] = tensor[i];
      std::copy_n(tensor.begin(), 256, &expected[block * kData + 2048]);
    }
    const Memory out = kernels->upload(Bytes(4 * kData));
    kernels->launch("multicast", sizes(4, 64, kShared, 4), map, in.data(), mask, out.data());
    EXPECT_EQ(kernels->download<std::uint8_t>(out), expected) << "mask " << mask;
  }
}

TEST_P(Probe, APhaseEndsWhenArrivalsAndBytesAreBothIn) {
  const Memory in = kernels->upload(Bytes(64));
  EXPECT_EQ(kernels->words_from("phases", sizes(1, 1, kShared), 10, in.data()),
            (Words{1, 0, 0, 1, 0, 0, 0, 1, 0, 1}));
}

TEST_P(Probe, StoresAndArrivalsReachAnotherBlock) {
  Words expected(4 * kData / 4, kUntouched * 0x01010101U);
  for (unsigned block = 0; block < 4; ++block) {
    for (unsigned i = 0; i < 4 * 64; ++i) {
      expected[(block + 1) % 4 * kData / 4 + i] =
          std::bit_cast<std::uint32_t>(static_cast<float>(1000 * block + i));
    }
  }
  EXPECT_EQ(kernels->words_from("remote_stores", sizes(4, 64, kShared, 4), expected.size()), expected);
}

TEST_P(Probe, SharedAddressesHoldTheRank) {
  Words expected;
  for (unsigned block = 0; block < 8; ++block) {
    const unsigned rank = block / 4 * 2 + block % 2;
    expected.insert(expected.end(), {rank, rank << 24 | 1024, 3 << 24 | 1040});
  }
  EXPECT_EQ(
      kernels->words_from("addresses",
                          {.grid = {4, 2, 1}, .block = {1, 1, 1}, .cluster = {2, 2, 1}, .smem = kShared}, 24),
      expected);
}

TEST_P(Probe, DynamicSharedMemoryStaysAlignedBesideStatic) {
  EXPECT_EQ(kernels->words_from("alignment_beside_statics", sizes(1, 1, kShared), 1), Words{0});
}

TEST_P(Probe, DescriptorsPickTheMatrixOfWgmma) {
  struct Case {
    std::uint64_t mode, swizzle, start, leading, stride;
  };
  const std::vector<float> a = small_numbers(64 * 16);
  const std::vector<float> b = small_numbers(16 * 16);
  const std::vector<std::uint16_t> b_bits = to_bf16(b);
  const Memory a_memory = kernels->upload(to_bf16(a));
  for (const Case& each : {Case{0, 0, 0, 128, 256},
                           {0, 0, 48, 1024, 128},
                           {3, 32, 256, 16, 256},
                           {2, 64, 512 + 32, 16, 512},
                           {1, 128, 0, 0, 1024},
                           {1, 128, 1024 + 96, 16, 2048}}) {
    std::vector<std::uint16_t> image(kData / 2, 0x7FC0);
    for (unsigned i = 0; i < b.size(); ++i) {
      const unsigned row = i / 16;
      const unsigned byte = i % 16 * 2;
      const unsigned within = each.swizzle == 0 ? byte / 16 * each.leading + row % 8 * 16 + byte % 16
                                                : row % 8 * each.swizzle + byte;
      image[place(each.start + row / 8 * each.stride + within, each.swizzle) / 2] = b_bits[i];
    }
    const Memory image_memory = kernels->upload(image);
    const Memory d = kernels->upload(std::vector<float>(64 * 16));
    const std::uint64_t descriptor =
        each.start / 16 | each.leading / 16 << 16 | each.stride / 16 << 32 | each.mode << 62;
    kernels->launch("warpgroup_product", sizes(1, 128, kShared), a_memory.data(), image_memory.data(),
                    descriptor, d.data());
    EXPECT_EQ(kernels->download<float>(d), product(a, b, 0)) << std::hex << descriptor;
  }
}

TEST_P(Probe, WgmmaMultipliesUnsignedBytesBySignedOnes) {
  const Bytes a = random_bytes(64 * 32);
  const Bytes image = random_bytes(kData);
  std::vector<int> wanted(64 * 16);
  for (unsigned i = 0; i < wanted.size(); ++i) {
    for (unsigned k = 0; k < 32; ++k)
      wanted[i] += a[i / 16 * 32 + k] *
                   static_cast<std::int8_t>(image[i % 16 / 8 * 256 + k / 16 * 128 + i % 8 * 16 + k % 16]);
  }
  const Memory a_memory = kernels->upload(a);
  const Memory image_memory = kernels->upload(image);
  const Memory d = kernels->upload(std::vector<int>(wanted.size()));
  kernels->launch("warpgroup_bytes", sizes(1, 128, kShared), a_memory.data(), image_memory.data(), d.data());
  EXPECT_EQ(kernels->download<int>(d), wanted);
}

TEST_P(Probe, CpAsyncLdmatrixAndMmaAgreeOnFragments) {
  std::vector<float> a = small_numbers(16 * 16);
  const std::vector<float> b = small_numbers(8 * 16);
  const Memory a_memory = kernels->upload(to_bf16(a));
  const Memory b_memory = kernels->upload(to_bf16(b));
  const Memory d = kernels->upload(std::vector<float>(16 * 8));
  kernels->launch("warp_product", sizes(1, 32, kShared), a_memory.data(), b_memory.data(), d.data());
  std::fill(a.end() - 16, a.end(), 0.0F);
  EXPECT_EQ(kernels->download<float>(d), product(a, b, 1));
}

TEST_P(Probe, ArithmeticAtItsEdges) {
  enum : std::uint32_t { prmt, lop3, fma, mul, max, min, max_abs, min_abs, bf16, f16, ex2, rcp };
  const std::vector<std::array<std::uint32_t, 5>> cases = {
      {prmt, 0x33221100, 0x77665584, 0x1C47, 0x11FF8477},
      {lop3, 0xFF00FF00, 0x12345678, 0x9ABCDEF0, 0x12BC56F0},
      {fma, 0x3F883F88, 0x3F883F88, 0x00000D80, 0x3F903F91},  // a tie, and the same with 2^-100 to break it
      {mul, 0x00400040, 0x7E803F00, 0, 0x3F000020},           // subnormals are kept
      {mul, 0x7F008000, 0x7F003F80, 0, 0x7F808000},
      {max, 0x80007FC0, 0x0000BF80, 0, 0x0000BF80},
      {min, 0x8000C000, 0x0000BF80, 0, 0x8000C000},
      {max_abs, 0xC0003F80, 0xBF80C040, 0, 0x4000C040},
      {min_abs, 0xC0003F80, 0xBF80C040, 0, 0x3F80BF80},
      {bf16, 0x3F808000, 0x3F818000, 0, 0x3F823F80},
      {f16, 0x477FF000, 0x33000001, 0, 0x00017C00},
      {f16, 0x7FC00000, 0xBF801000, 0, 0xBC007FFF},
      {ex2, 0xC3040000, 0, 0, 0},  // 2^-132 is flushed
      {ex2, 0x43040000, 0, 0, 0x7F800000},
      {rcp, 0x7F800000, 0, 0, 0},
      {rcp, 0x80000001, 0, 0, 0xFF800000}};
  Words operands;
  Words expected;
  for (const auto& each : cases) {
    operands.insert(operands.end(), each.begin(), each.end() - 1);
    expected.push_back(each.back());
  }
  const Memory in = kernels->upload(operands);
  EXPECT_EQ(kernels->words_from("arithmetic", sizes(1, cases.size()), cases.size(), in.data()), expected);
}

TEST_P(Probe, ShufflesVotesAndElection) {
  Words expected;
  for (unsigned lane = 0; lane < 32; ++lane) {
    expected.insert(expected.end(), {lane ^ 5, lane / 8 * 8 + 3, lane % 16 < 13 ? lane + 3 : lane,
                                     lane % 16 >= 3 ? lane - 3 : lane, lane < 8 ? 0x49U : 0x49249200U, 1,
                                     lane == 0 ? 1U : 0U});
  }
  EXPECT_EQ(kernels->words_from("across_lanes", sizes(1, 32), expected.size()), expected);
}

INSTANTIATE_TEST_SUITE_P(Model, Probe, testing::Values("model"));
INSTANTIATE_TEST_SUITE_P(Gpu, Probe, testing::Values("hopper"));

}  // namespace
}  // namespace tilebook::test

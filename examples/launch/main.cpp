// Serves mxfp4_gemm on the CPU for every batch size up to 64, from a book that was tuned for a few:
//
//     tuner sweep --op mxfp4_gemm --device cpu --shape 4x256x512 64x256x512
//     launch_example tilebook.db 256 512
//
// On a GPU the calls are the same, with "cuda:0", device memory and a stream.
#include <bit>
#include <cstdlib>
#include <iostream>
#include <tilebook/launch.hpp>

int main(int argc, char** argv) try {
  using tilebook::DType;
  if (argc != 4) {
    std::cerr << "usage: launch_example BOOK N K\n";
    return 2;
  }
  constexpr std::int64_t kLargestBatch = 64;
  const std::int64_t n = std::strtoll(argv[2], nullptr, 10);
  const std::int64_t k = std::strtoll(argv[3], nullptr, 10);

  // At start-up: load every variant that a batch can reach, and pack the weights once.
  const tilebook::Launcher gemm(tilebook::Book::open(argv[1]), "mxfp4_gemm", "cpu");
  std::vector<std::byte> workspace(gemm.prepare({kLargestBatch, n, k}));
  const std::vector<std::uint8_t> b(n * k / 2, 0x22);        // two FP4 ones in each byte
  const std::vector<std::uint8_t> b_scale(n * k / 32, 127);  // 2^0
  const tilebook::Weights weights = gemm.pack(
      {kLargestBatch, n, k},
      {{"b", b.data(), DType::e2m1x2, {n, k / 2}}, {"b_scale", b_scale.data(), DType::e8m0, {n, k / 32}}});

  // For each request.
  const std::vector<std::uint16_t> a(kLargestBatch * k, 0x3F80);  // bf16 ones
  std::vector<std::uint16_t> c(kLargestBatch * n);
  for (const std::int64_t m : {1, 4, 23, 64}) {
    gemm.launch({m, n, k}, weights,
                {{"a", a.data(), DType::bf16, {m, k}}, {"c", c.data(), DType::bf16, {m, n}}},
                {workspace.data(), workspace.size()});
    std::cout << "M=" << m << ": the last element is "
              << std::bit_cast<float>(std::uint32_t{c[(m * n) - 1]} << 16) << '\n';
  }
  return 0;
} catch (const tilebook::Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}

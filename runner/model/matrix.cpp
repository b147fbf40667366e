#include "runner/model/matrix.hpp"

#include <cstring>

namespace tilebook::model {
namespace {

using Doubles = double __attribute__((vector_size(32)));
constexpr std::size_t kWidth = sizeof(Doubles) / sizeof(double);
constexpr std::size_t kRows = 4;

}  // namespace

// Every product is exact, so the two builds agree whether or not they fuse. Every instruction's m is a
// multiple of 4.
#if defined(__x86_64__)
__attribute__((target_clones("fma", "default")))
#endif
void multiply_add_tiles(const double* a, const double* b, float* d, std::size_t d_stride, std::size_t m,
                        std::size_t n, std::size_t k) {
  for (std::size_t column = 0; column < n; column += 2 * kWidth) {
    for (std::size_t row = 0; row < m; row += kRows) {
      Doubles sums[kRows][2] = {};
      for (std::size_t step = 0; step < k; ++step) {
        Doubles left;
        Doubles right;
        std::memcpy(&left, b + step * n + column, sizeof left);
        std::memcpy(&right, b + step * n + column + kWidth, sizeof right);
#pragma GCC unroll 4
        for (std::size_t i = 0; i < kRows; ++i) {
          sums[i][0] += a[(row + i) * k + step] * left;
          sums[i][1] += a[(row + i) * k + step] * right;
        }
      }
#pragma GCC unroll 4
      for (std::size_t i = 0; i < kRows; ++i) {
        float* out = d + (row + i) * d_stride + column;
#pragma GCC unroll 8
        for (std::size_t j = 0; j < 2 * kWidth; ++j)
          out[j] = static_cast<float>(out[j] + sums[i][j / kWidth][j % kWidth]);
      }
    }
  }
}

void multiply_add(const double* a, const double* b, float* d, std::size_t d_stride, std::size_t m,
                  std::size_t n, std::size_t k) {
  multiply_add_tiles(a, b, d, d_stride, m, n, k);
}

}  // namespace tilebook::model

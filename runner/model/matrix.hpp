#pragma once

#include <cstddef>

namespace tilebook::model {

/// What a tensor core computes: d[m][n] += a[m][k] times b[k][n], with n a multiple of 8. The products are
/// exact, and each sum is formed in double precision and rounded once. Rows of d are `d_stride` floats apart.
void multiply_add(const double* a, const double* b, float* d, std::size_t d_stride, std::size_t m,
                  std::size_t n, std::size_t k);

}  // namespace tilebook::model

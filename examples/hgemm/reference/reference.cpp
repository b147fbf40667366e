#include <cstdint>
#include <tilebook/formats.hpp>
#include <vector>

extern "C" void hgemm(tilebook::Block block, const std::uint16_t* a, const std::uint16_t* b, std::uint16_t* c,
                      std::int64_t m, std::int64_t n, std::int64_t k) {
  std::vector<double> weights(k);
  for (std::int64_t i = 0; i < k; ++i) weights[i] = tilebook::f16_to_float(b[block.x * k + i]);
  for (std::int64_t row = 0; row < m; ++row) {
    double sum = 0;
    for (std::int64_t i = 0; i < k; ++i) sum += tilebook::f16_to_float(a[row * k + i]) * weights[i];
    c[row * n + block.x] = tilebook::float_to_f16(static_cast<float>(sum));
  }
}

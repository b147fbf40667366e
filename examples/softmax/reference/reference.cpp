#include <cmath>
#include <cstdint>

extern "C" void softmax(tilebook::Block block, float* x, int columns, double scale) {
  float* row = x + std::int64_t{block.x} * columns;
  double sum = 0;
  for (int i = 0; i < columns; ++i) sum += std::exp(scale * row[i]);
  for (int i = 0; i < columns; ++i) row[i] = static_cast<float>(std::exp(scale * row[i]) / sum);
}

#include <algorithm>
#include <cmath>
#include <cstdint>

template <class Sum, bool Reciprocal>
void softmax(tilebook::Block block, float* x, int rows, int columns, int block_rows, float scale) {
  for (int r = block.x * block_rows; r < std::min(rows, (block.x + 1) * block_rows); ++r) {
    float* row = x + std::int64_t{r} * columns;
    const float top = *std::max_element(row, row + columns);
    Sum sum = 0;
    for (int i = 0; i < columns; ++i) sum += row[i] = std::exp(scale * (row[i] - top));
    const auto total = static_cast<float>(sum), inverse = 1 / total;
    for (int i = 0; i < columns; ++i) row[i] = Reciprocal ? row[i] * inverse : row[i] / total;
  }
}

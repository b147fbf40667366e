extern "C" void multiply(tilebook::Block block, const float* x, const float* turned, float* twice, int m,
                         int n, int rows) {
  const int end = MODE == "whole" ? (block.x + 1) * rows : tilebook::smaller(m, (block.x + 1) * rows);
  for (int i = block.x * rows * n; i < end * n; ++i) twice[i] = TWO * x[i] * turned[n - 1 - i % n];
}

template <int kTimes>
void add_part(tilebook::Block block, const float* twice, float* y, long long n, float part) {
  for (long long i = block.x * n; i < (block.x + 1) * n; ++i) y[i] += kTimes * part * twice[i];
}

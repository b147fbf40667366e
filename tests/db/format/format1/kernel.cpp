TB_KERNEL(dot, const float* x, const float* p, float* y, int m, int k) {
  TB_FOR_EACH (row, m) {
    float sum = 0;
    for (int i = 0; i < k; ++i) sum += x[row * k + i] * p[k - 1 - i];
    y[row] = sum;
  }
}

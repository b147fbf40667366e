TB_KERNEL(dot, const float* x, const float* w, float* y, int m, int k) {
  TB_FOR_EACH (row, m) {
    double sum = 0;
    for (int i = 0; i < k; ++i) sum += double{x[row * k + i]} * w[i];
    y[row] = static_cast<float>(sum);
  }
}

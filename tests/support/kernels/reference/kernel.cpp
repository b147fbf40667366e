TB_KERNEL(scale, const float* x, const float* w, float* y, int m, int n) {
  TB_FOR_EACH (i, m * n) y[i] = x[i] * w[i % n];
}

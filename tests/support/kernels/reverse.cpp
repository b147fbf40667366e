TB_KERNEL(reverse, const float* w, float* turned, int n) {
  TB_FOR_EACH (i, n) turned[n - 1 - i] = w[i];
}

TB_KERNEL(pack, const float* w, float* p, int k) {
  TB_FOR_EACH (i, k) p[k - 1 - i] = w[i];
}

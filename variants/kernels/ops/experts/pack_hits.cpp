// The packer of the floor's layout, which also counts the experts that are hit.
#include "../../layouts/pack_bytes.cpp"  // NOLINT(bugprone-suspicious-include): a layout has one source

TB_KERNEL(mark_hits, const i64* index, u8* is_hit, int slots, int experts) {
  TB_FOR_EACH (slot, slots) {
    if (index[slot] >= 0 && index[slot] < experts) is_hit[index[slot]] = 1;
  }
}

TB_KERNEL(count_hits, const u8* is_hit, int* hits, int experts) {
  TB_FOR_EACH (once, 1) {
    for (int expert = 0; expert < experts; ++expert) *hits += is_hit[expert];
  }
}

// The packer of the floors' layout: as many bytes as the op must move, and none of them easy to compress.
#include <tilebook/random.hpp>

using namespace tilebook;

TB_KERNEL(noise, u64* words, i64 count) {
  TB_FOR_EACH (i, count) words[i] = Random(0, 0, i).bits();
}

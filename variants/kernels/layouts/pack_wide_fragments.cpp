// Packs FP4 weights as elements, in the order of the `fragments` layout: a unit is four steps of 512 bytes,
// and in each a lane has its four pairs.
#include "../parts/element.hpp"
#include "plain.hpp"

using namespace tilebook;

// An item is one pair. `size` is the number of columns for each scale.
TB_KERNEL(widen, const u8* codes, const u8* scales, u32* units, int n, int k, int size) {
  TB_FOR_EACH (item, i64{n} * k / 2) {
    const i64 pair = item % 4, lane = item / 4 % 32, step = item / 128;
    const i64 row = step / (k / 16) * 16 + lane / 4 * 2 + pair % 2;
    const i64 first = row * k + step % (k / 16) * 16 + lane % 4 * 2 + pair / 2 * 8;
    const auto bits = [&](i64 i) -> u32 {
      return float_to_element(
          static_cast<float>(size == 32 ? Mxfp4Operand{codes, scales}[i] : Nvfp4Operand{codes, scales}[i]));
    };
    units[item] = bits(first) | bits(first + 1) << 16;
  }
}

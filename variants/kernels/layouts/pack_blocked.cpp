#include "blocked.hpp"

TB_KERNEL(pack_blocked, const tilebook::u8* plain, tilebook::u8* blocked, int rows, int columns) {
  TB_FOR_EACH (i, tilebook::i64{rows} * columns) {
    blocked[tilebook::sm100::blocked_offset(i / columns, static_cast<int>(i % columns), columns)] = plain[i];
  }
}

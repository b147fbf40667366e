// Packs plain weights into the layout of panels.hpp.
#include <tilebook/formats.hpp>

#include "panels.hpp"

using namespace tilebook;
using namespace tilebook::cpu;

// Moves the `index`th scale block of a plain matrix to row `row` of the panels.
template <class Unit>
TB_FN void pack_block(const u8* codes, const u8* scales, i64 index, u8* panels, i64 row, int k) {
  const int block = static_cast<int>(index % (k / Unit::kBlock));
  const int lane = static_cast<int>(row % kPanelRows);
  u8* unit = panels + (row / kPanelRows * (k / kUnitColumns) + block / Unit::kBlocks) * Unit::kBytes;
  u8* target = unit + Unit::codes_at(block % Unit::kBlocks, lane);
  const u8* source = codes + index * (Unit::kBlock / 2);
  for (int octet = 0; octet < Unit::kBlock / 8; ++octet) {
    for (int j = 0; j < 4; ++j) {
      target[octet * kOctetBytes + j] =
          static_cast<u8>(e2m1_at(source, octet * 8 + j) | e2m1_at(source, octet * 8 + j + 4) << 4);
    }
  }
  unit[Unit::scale_at(block % Unit::kBlocks, lane)] = scales[index];
}

TB_KERNEL(pack_mxfp4_panels, const u8* b, const u8* b_scale, u8* panels, int n, int k) {
  TB_FOR_EACH (i, i64{n} * (k / 32)) pack_block<PanelUnit<32>>(b, b_scale, i, panels, i / (k / 32), k);
}

TB_KERNEL(pack_nvfp4_panels, const u8* b, const u8* b_scale, u8* panels, int n, int k) {
  TB_FOR_EACH (i, i64{n} * (k / 16)) pack_block<PanelUnit<16>>(b, b_scale, i, panels, i / (k / 16), k);
}

// A panel is 16 rows of B1 and then the same 16 rows of B2, so that one thread has both sides of the gate.
TB_KERNEL(pack_nvfp4_pair_panels, const u8* b1, const u8* b1_scale, const u8* b2, const u8* b2_scale,
          u8* panels, int n, int k) {
  constexpr int kHalf = kPanelRows / 2;
  TB_FOR_EACH (i, i64{n} * (k / 16)) {
    const i64 plain_row = i / (k / 16);
    const i64 row = plain_row / kHalf * kPanelRows + plain_row % kHalf;
    pack_block<PanelUnit<16>>(b1, b1_scale, i, panels, row, k);
    pack_block<PanelUnit<16>>(b2, b2_scale, i, panels, row + kHalf, k);
  }
}

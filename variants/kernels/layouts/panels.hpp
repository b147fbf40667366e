// The layout `panels`. Its bytes are public and never change.
//
// A panel is 32 weight rows, stored as one run of units that each cover 64 columns, so a thread reads one
// stream. A unit holds
//
//   codes   [8 octets of columns][32 rows][4 bytes]   byte j: column j low, column j + 4 high
//   scales  [blocks in 64 columns][32 rows]
//
// Each 32-bit lane of a vector of any width is thus one row, and its low or high nibbles are the four
// neighbouring columns that an 8-bit dot product sums. Rows that pad the last panel are zeros.
#pragma once

#include <tilebook/kernel.hpp>

namespace tilebook::cpu {

constexpr int kPanelRows = 32;
constexpr int kUnitColumns = 64;
constexpr int kOctetBytes = kPanelRows * 4;
constexpr int kUnitCodeBytes = kUnitColumns / 8 * kOctetBytes;

// A unit whose scales each cover kColumns columns.
template <int kColumns>
struct PanelUnit {
  static constexpr int kBlock = kColumns;
  static constexpr int kBlocks = kUnitColumns / kBlock;
  static constexpr int kBytes = kUnitCodeBytes + kBlocks * kPanelRows;

  static TB_CONSTEXPR int codes_at(int block, int row) {
    return block * (kBlock / 8) * kOctetBytes + row * 4;
  }
  static TB_CONSTEXPR int scale_at(int block, int row) { return kUnitCodeBytes + block * kPanelRows + row; }
};

}  // namespace tilebook::cpu

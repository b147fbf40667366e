// The conversions to and from FP4, and the scaled MFMAs. They use none of the kernels' own code for these
// formats.
#include <array>
#include <cmath>
#include <limits>

#include "runner/model/amdgcn/wave.hpp"
#include "runner/model/matrix.hpp"

namespace tilebook::isa::amdgcn {

using namespace model;

namespace {

constexpr std::array<double, 16> kValues = {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6};
constexpr u32 kLargestCode = 7, kSign = 8;
constexpr u32 kFp4Format = 4;
constexpr u32 kNanScale = 255;
constexpr u32 kGroup = 32;  // the values of one lane, which share a scale

double scale_value(u32 exponent) {
  if (exponent == kNanScale) return std::numeric_limits<double>::quiet_NaN();
  return std::bit_cast<double>(u64{exponent + 1023 - 127} << 52);
}

u32 exponent_of(float scale) { return std::bit_cast<u32>(scale) >> 23 & 255; }

u32 shift_of(u32 byte) {
  if (byte > 3) fault("reserved value: a register has no byte {}", byte);
  return 8 * byte;
}

// Where the documents do not say, the seed does, so that a kernel which depends on the answer goes wrong.
u32 guess(Grid& grid, u32 choices) {
  ++grid.statistics().guesses;
  return static_cast<u32>(grid.random(choices));
}

u32 nearest_code(double size) {
  u32 code = 0;
  for (u32 below = 0; below < kLargestCode; ++below) {
    const double middle = (kValues[below] + kValues[below + 1]) / 2;
    code += static_cast<u32>(below % 2 == 0 ? size > middle : size >= middle);
  }
  return code;
}

u32 to_fp4(Grid& grid, float value, u32 exponent, bool narrow) {
  const u32 sign = std::signbit(value) ? kSign : 0;
  if (exponent == kNanScale || (exponent == 0 && value != 0)) return guess(grid, kValues.size());
  if (std::isnan(value)) return narrow || sign != 0 ? guess(grid, kValues.size()) : kLargestCode;
  const u32 code = nearest_code(std::fabs(value) * scale_value(254 - exponent));
  const bool flushed = code != 0 && std::fpclassify(value) == FP_SUBNORMAL && guess(grid, 2) == 0;
  return sign | (flushed ? 0 : code);
}

// Lane l has row or column l % side, and group l / side along K. Its values go `step` apart from `out`.
void decode(const MatrixOperand& operand, double* out, std::size_t step) {
  const double scale = scale_value(operand.scales >> shift_of(operand.scale_byte) & 255);
  for (u32 i = 0; i < kGroup; ++i)
    out[i * step] = kValues[operand.registers[i / 8] >> i % 8 * 4 & 15] * scale;
}

// Lanes take the columns, and then the rows four at a time; further registers repeat that below.
u32 accumulator_index(u32 side, u32 lane, u32 index) {
  return (index / 4 * (kWaveLanes / side * 4) + lane / side * 4 + index % 4) * side + lane % side;
}

}  // namespace

u32 pack_fp4(u32 old, float first, float second, float scale, u32 byte, bool narrow) {
  Grid& grid = TB_CALLER().block.grid;
  const u32 low = to_fp4(grid, first, exponent_of(scale), narrow);
  const u32 high = to_fp4(grid, second, exponent_of(scale), narrow);
  return (old & ~(255U << shift_of(byte))) | (high << 4 | low) << shift_of(byte);
}

float unpack_fp4(u32 codes, float scale, u32 byte, u32 half) {
  Grid& grid = TB_CALLER().block.grid;
  const u32 exponent = exponent_of(scale);
  const double value = kValues[codes >> (shift_of(byte) + 4 * half) & 15];
  const bool open = exponent == kNanScale || (exponent == 0 && value != 0);
  return static_cast<float>(open && guess(grid, 2) == 0 ? 0 : value * scale_value(exponent));
}

void mfma_scale(u32 side, const MatrixOperand& a, const MatrixOperand& b, float* sums) {
  struct Operands {
    const MatrixOperand &a, &b;
    float* sums;
  } mine{a, b, sums};
  all_lanes(TB_CALLER(), kWholeWave, "v_mfma_scale", mine, [&](Lanes<Operands> lanes) {
    if (a.format != kFp4Format || b.format != kFp4Format)
      fault("the model's v_mfma_scale has only FP4 operands (format 4), not formats {} and {}", a.format,
            b.format);
    static thread_local double left[kWaveLanes * kGroup], right[kWaveLanes * kGroup];
    static thread_local float tile[32 * 32];
    const std::size_t depth = std::size(left) / side;
    const u32 registers = side * side / kWaveLanes;
    for (u32 lane = 0; lane < kWaveLanes; ++lane) {
      const std::size_t first = std::size_t{lane / side} * kGroup;
      decode(lanes[lane].a, left + lane % side * depth + first, 1);
      decode(lanes[lane].b, right + first * side + lane % side, side);
      for (u32 i = 0; i < registers; ++i) tile[accumulator_index(side, lane, i)] = lanes[lane].sums[i];
    }
    multiply_add(left, right, tile, side, side, side, depth);
    for (u32 lane = 0; lane < kWaveLanes; ++lane) {
      for (u32 i = 0; i < registers; ++i) lanes[lane].sums[i] = tile[accumulator_index(side, lane, i)];
    }
  });
}

}  // namespace tilebook::isa::amdgcn

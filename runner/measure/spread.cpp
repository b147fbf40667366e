#include "runner/measure/spread.hpp"

namespace tilebook {

Spread::Spread(const Buffer& tensor, ShapeView shape, std::int64_t gap)
    : extents_(tensor.extents(shape)),
      strides_(tensor.stride_count()),
      width_(dtype_bits(tensor.dtype) / 8),
      row_bytes_(extents_.back() * width_) {
  const auto unit = static_cast<std::int64_t>(kRowAlignment / width_);
  std::int64_t inner = (extents_.back() + unit - 1) / unit * unit;
  for (std::size_t dim = strides_.size(); dim-- > 0;) {
    strides_[dim] = inner + gap * unit;
    inner = strides_[dim] * extents_[dim];
    rows_ *= extents_[dim];
  }
  if (rows_ != 0) bytes_ = offset_of(rows_ - 1) + row_bytes_;
}

std::size_t Spread::offset_of(std::size_t row) const {
  std::size_t elements = 0;
  for (std::size_t dim = strides_.size(); dim-- > 0; row /= extents_[dim])
    elements += row % extents_[dim] * strides_[dim];
  return elements * width_;
}

std::string Spread::scatter(std::string_view dense, std::uint8_t filler) const {
  std::string spread(bytes_, static_cast<char>(filler));
  for (std::size_t row = 0; row < rows_; ++row)
    dense.copy(&spread[offset_of(row)], row_bytes_, row * row_bytes_);
  return spread;
}

std::string Spread::gather(std::string_view spread) const {
  std::string dense;
  dense.reserve(rows_ * row_bytes_);
  for (std::size_t row = 0; row < rows_; ++row) dense += spread.substr(offset_of(row), row_bytes_);
  return dense;
}

}  // namespace tilebook

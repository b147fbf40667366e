#pragma once

#include <string>
#include <string_view>

#include "variants/core/recipe.hpp"

namespace tilebook {

/// Where the rows of a strided tensor lie when the tuner launches on it.
class Spread {
 public:
  /// Each dimension's items have `gap` times 16 bytes between them, beyond what aligns the rows.
  Spread(const Buffer& tensor, ShapeView shape, std::int64_t gap);

  /// In elements, for each dimension but the last.
  const Shape& strides() const { return strides_; }

  /// From the start of the first row to the end of the last.
  std::size_t bytes() const { return bytes_; }
  bool is_dense() const { return bytes_ == rows_ * row_bytes_; }

  /// A dense tensor's rows in their places, with `filler` between them.
  std::string scatter(std::string_view dense, std::uint8_t filler) const;

  /// The reverse.
  std::string gather(std::string_view spread) const;

 private:
  std::size_t offset_of(std::size_t row) const;

  Shape extents_;
  Shape strides_;
  std::size_t width_;  // of an element
  std::size_t row_bytes_;
  std::size_t rows_ = 1;
  std::size_t bytes_ = 0;
};

}  // namespace tilebook

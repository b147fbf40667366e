#pragma once

#include <filesystem>
#include <string>

#include "variants/core/dtype.hpp"
#include "variants/core/shape.hpp"

namespace tilebook {

/// An array in NumPy's .npy format, as the data of a tensor.
class NpyFile {
 public:
  /// Reads the header. Throws unless the elements are of `dtype`, or raw bits of its size where NumPy lacks
  /// it.
  NpyFile(std::filesystem::path path, DType dtype);

  const std::filesystem::path& path() const { return path_; }

  /// Why the file cannot fill a tensor of this shape; empty if it can. Only the first dimension may differ.
  std::string why_invalid(ShapeView shape) const;

  /// The bytes of such a tensor, row-major and little-endian: the file's first rows, repeated if it has too
  /// few.
  std::string read(ShapeView shape) const;

 private:
  std::filesystem::path path_;
  Shape shape_;
  std::size_t offset_ = 0, bytes_ = 0, width_ = 0;  // of the data, and of one element
  bool big_endian_ = false, column_major_ = false;
};

}  // namespace tilebook

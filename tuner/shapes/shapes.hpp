#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tuner/text/text_file.hpp"
#include "variants/core/shape.hpp"

namespace tilebook {

inline constexpr std::size_t kMaxShapes = 100'000;
inline constexpr std::size_t kMaxExpanded = 200'000;  // that a file's ranges give, repeats included
inline constexpr std::size_t kMaxShapeFileMib = 64;

/// Reads "1,2,4..64,100". A range continues the values before it: by their ratio (1,2,4..64), by their
/// difference (8,16,24..64), or in ones where it stands alone (1..8).
std::vector<std::int64_t> expand_sizes(std::string_view text);

/// Reads "1,2,4..4096x7168x2048": every combination of the sizes, the last dimension changing fastest.
std::vector<Shape> expand_shapes(std::string_view text);

struct ShapeOptions {
  std::vector<std::string> dims{"M", "N", "K"};
  std::vector<std::int64_t> tokens;  // --m, for a model's config
  std::optional<std::int64_t> tp;    // its tensor-parallel degree
};

struct ShapeList {
  std::vector<Shape> shapes;       // distinct, in order of first appearance
  std::vector<std::string> notes;  // what was passed over or assumed
};

/// Tells the format from the content. docs/shapes.md describes each.
ShapeList read_shapes(const TextFile& file, const ShapeOptions& options = {});

}  // namespace tilebook

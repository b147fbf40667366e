#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tilebook {

/// A name with a list of values: an axis of a family, or a trait of an op.
struct Axis {
  enum class Kind { integer, boolean, word, type, dtype };  // only a trait holds dtypes

  std::string name;
  Kind kind = Kind::integer;
  std::vector<std::int64_t> values;  // as expressions see them
  std::vector<std::string> texts;    // as people write them
  bool runtime = false;
};

/// A trait, with the value that its op was read for.
struct Trait {
  Axis axis;
  std::size_t chosen = 0;
};

}  // namespace tilebook

#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "variants/core/dtype.hpp"
#include "variants/core/expr.hpp"
#include "variants/core/shape.hpp"

namespace tilebook {

inline constexpr std::size_t kMaxSteps = 8;
inline constexpr std::size_t kMaxArgs = 32;
inline constexpr std::size_t kMaxBuffers = 32;
inline constexpr std::size_t kMaxTensorMaps = 8;
inline constexpr std::size_t kMaxMapRank = 5;

/// A dense, row-major array that steps read or write.
struct Buffer {
  enum class Use { input, output, inout, workspace };

  std::string name;
  DType dtype = DType::u8;
  std::vector<Expr> shape;
  Use use = Use::input;
  bool weight = false;

  bool is_read() const noexcept { return use == Use::input || use == Use::inout; }
  bool is_result() const noexcept { return use == Use::output || use == Use::inout; }
  Shape extents(Expr::Slots slots) const;
  std::int64_t elements(Expr::Slots slots) const;
  std::int64_t bytes(Expr::Slots slots) const;
};

/// A TMA descriptor over one of the buffers. Extents are in elements, innermost first.
struct TensorMapSpec {
  std::size_t buffer = 0;
  DType dtype = DType::u8;
  std::vector<Expr> shape;
  std::vector<Expr> strides;  // bytes, for all but the innermost dimension
  std::vector<Expr> box;
  Expr swizzle;
  Expr l2_promotion;
};

struct Arg {
  enum class Kind { buffer, tensor_map, integer, real };

  Kind kind = Kind::integer;
  DType type = DType::i32;  // of a scalar; f32 and f64 convert an integer `value`
  Expr value;               // a buffer's or map's index, an integer, or the bits of a double
};

struct Step {
  enum class Kind { kernel, host, clear };

  Kind kind = Kind::kernel;
  std::string name;    // the kernel or host class as the manifest writes it
  std::string symbol;  // its name in the binary, known after compiling
  Expr when = 1;
  std::array<Expr, 3> grid{1, 1, 1};
  std::array<Expr, 3> block{1, 1, 1};
  std::array<Expr, 3> cluster{1, 1, 1};
  Expr smem;
  Expr threads;  // CPU: 0 means all
  bool overlap = false;
  std::vector<Arg> args;    // of a `clear`: its buffer
  std::vector<Arg> create;  // of a host class's constructor
};

/// How to launch one variant on any shape that it allows. Slot i of its expressions is dimension i. In a
/// manifest they have further slots, for axes and device limits, which `bind` removes.
struct Recipe {
  std::vector<std::string> dims;
  std::vector<Expr> require;
  std::vector<Buffer> buffers;
  std::vector<TensorMapSpec> maps;
  std::vector<Step> steps;

  /// Whether every requirement holds. One that cannot be evaluated does not.
  bool allows(ShapeView shape) const noexcept;

  /// Puts `values` in the slots from `first` on, and drops the steps and requirements that this settles.
  Recipe bind(std::size_t first, Expr::Slots values) const;

  /// The form that a book stores, and `parse` reads back.
  std::string format() const;
  static Recipe parse(std::string_view text);
};

}  // namespace tilebook

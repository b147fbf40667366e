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
inline constexpr std::size_t kMaxArgs = 128;
inline constexpr std::size_t kMaxBuffers = 32;
inline constexpr std::size_t kMaxTensorMaps = 8;
inline constexpr std::size_t kMaxMapRank = 5;
inline constexpr std::size_t kMaxScalars = 32;
inline constexpr std::size_t kMaxStrides = 64;

/// The slot of a call's first stride. It lies beyond every dimension, device limit and axis.
inline constexpr std::size_t kFirstStrideSlot = 128;

/// A strided tensor's rows start on multiples of this many bytes.
inline constexpr std::int64_t kRowAlignment = 16;

/// A row-major array that steps read or write.
struct Buffer {
  enum class Use { input, output, inout, workspace };

  std::string name;
  DType dtype = DType::u8;
  std::vector<Expr> shape;
  Use use = Use::input;
  bool weight = false;
  bool strided = false;  // a call gives the stride of each dimension but the last; otherwise it is dense

  std::size_t stride_count() const noexcept { return strided ? shape.size() - 1 : 0; }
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
  std::int64_t offset = 0;  // of its first element in the buffer, in bytes
};

struct Arg {
  enum class Kind { buffer, tensor_map, integer, real, scalar, null };  // `null` stands for an absent tensor

  Kind kind = Kind::integer;
  DType type = DType::i32;  // of a number; f32 and f64 convert an integer `value`
  Expr value;               // a buffer's, map's or scalar's index, an integer, or the bits of a double
  std::int64_t offset = 0;  // bytes that are added to a buffer's address

  /// Whether the shape alone decides it.
  bool is_fixed_by_shape() const noexcept;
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
  /// A number that the caller gives at each launch.
  struct Scalar {
    std::string name;
    DType dtype = DType::f32;
  };

  std::vector<std::string> dims;
  std::vector<Expr> require;
  std::vector<Buffer> buffers;
  std::vector<TensorMapSpec> maps;
  std::vector<Step> steps;
  std::vector<Scalar> scalars;

  /// The names of a call's strides, such as `x.stride(0)`, in the order of their slots.
  std::vector<std::string> stride_names() const;

  /// `scope`, with those names added. It refers to `scope`.
  Expr::Scope with_strides(const Expr::Scope& scope) const;

  /// Only what a caller sees: the dimensions, the tensors and the scalars.
  Recipe interface() const;

  /// Whether every requirement holds. One that cannot be evaluated does not.
  bool allows(ShapeView shape) const noexcept;

  /// Puts `values` in the slots from `first` on, and drops the steps and requirements that this settles.
  Recipe bind(std::size_t first, Expr::Slots values) const;

  /// The form that a book stores, and `parse` reads back.
  std::string format() const;
  static Recipe parse(std::string_view text);
};

/// One launch of a recipe, as it goes from the library's caller, or from the tuner, to the kernel.
struct Call {
  ShapeView shape;
  std::span<void* const> buffers;          // one for each of the recipe's
  std::span<const std::uint64_t> scalars;  // each one's bytes start at its address
  std::span<const std::int64_t> strides;   // in elements, as in `stride_names`; none if all are dense
};

}  // namespace tilebook

// Runs a table's choice from the binaries in the book: no compiler and no sources. Launching from a book
// trusts it as one trusts a shared library.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <tilebook/dtype.hpp>
#include <tilebook/lookup.hpp>

namespace tilebook {
namespace detail {
class Engine;
struct WeightsData;
struct Binding;

/// A view of a braced list, a vector or an array, for parameters.
template <class T>
class List : public std::span<const T> {
 public:
  using std::span<const T>::span;
  List(std::initializer_list<T> items) noexcept : std::span<const T>(items.begin(), items.size()) {}
};
}  // namespace detail

using Sizes = detail::List<std::int64_t>;

struct LocalDevice {
  std::string id;    ///< `cuda:0`, `cpu`
  std::string name;  ///< as books name it
  std::string arch;  ///< `sm_90a`
};

/// This machine's devices, GPUs first and the CPU last. It opens no GPU context.
std::vector<LocalDevice> local_devices();

/// The caller's memory, under one of the op's tensor names. It is row-major, aligned to 16 bytes, and dense
/// unless the op calls it `strided`; anything else is refused when it is used. `u8` stands for any of the
/// one-byte formats.
struct Tensor {
  static constexpr std::size_t kMaxRank = 8;

  /// Strides count elements, and none means dense. The name is not copied.
  Tensor(std::string_view tensor_name, const void* memory, DType type, Sizes extents,
         Sizes element_strides = {});
  Tensor() noexcept {}  // NOLINT(modernize-use-equals-default): the arrays are not worth clearing

  std::string_view name;
  void* data = nullptr;
  DType dtype = DType::u8;
  std::size_t rank = 0;
  bool has_strides = false;
  std::array<std::int64_t, kMaxRank> shape;
  std::array<std::int64_t, kMaxRank> strides;
};

using Tensors = detail::List<Tensor>;

/// What a tensor must be, for one shape.
struct TensorSpec {
  /// The C interface uses these numbers.
  enum class Role {
    input,
    output,
    inout,
    weight,  ///< in the table's layout: what `pack` makes and `adopt` takes
    plain,   ///< what `pack` takes
  };

  std::string name;
  Role role = Role::input;
  DType dtype = DType::u8;
  std::vector<std::int64_t> shape;
  std::size_t bytes = 0;  ///< if it is dense
  bool strided = false;   ///< it may have strides: the last is 1, and the others are multiples of 16 bytes
};

/// The value of a scalar. An integer may be given for a real one, but not the reverse.
struct Number {
  Number() noexcept {}  // NOLINT(modernize-use-equals-default): an array of them is not worth clearing
  Number(double value) noexcept : is_real(true), real(value) {}
  template <std::integral Integer>
  Number(Integer value) noexcept : is_real(false), integer(static_cast<std::int64_t>(value)) {}

  bool is_real;
  union {
    double real;
    std::int64_t integer;
  };
};

/// A value for one of the op's scalars. The name is not copied.
struct Scalar {
  std::string_view name;
  Number value;
};

using Scalars = detail::List<Scalar>;

struct ScalarSpec {
  std::string name;
  DType dtype = DType::f32;
};

/// Scratch memory on the device, with any contents and alignment. Launches that may overlap need one each.
struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
};

/// An op's weights in one layout, on one device. They suit every size of the dynamic dimension, and every
/// launcher with that op, layout and device, also one from a newer book. Copies share them. An op with no
/// weights takes `{}`.
class Weights {
 public:
  Weights() = default;

  const std::string& layout() const noexcept;
  std::span<const Tensor> tensors() const noexcept;

 private:
  friend class detail::Engine;
  std::shared_ptr<const detail::WeightsData> data_;
};

/// A launch whose variant, weights, shape and strides are settled. It keeps its launcher and its weights
/// alive. Any thread may launch it, and copies share everything.
class BoundCall {
 public:
  std::size_t workspace_bytes() const noexcept;

  /// `pointers` are in the order of the tensors that were bound, and `scalars` in that of
  /// `Launcher::scalars`. It allocates nothing, and a graph may capture it.
  void launch(detail::List<const void*> pointers, detail::List<Number> scalars, Workspace workspace,
              void* stream = nullptr) const;

 private:
  friend class Launcher;
  BoundCall() = default;

  std::shared_ptr<const detail::Engine> engine_;
  std::shared_ptr<const detail::Binding> binding_;
};

/// One op on one device. Any thread may call any method, and copies share everything. Loaded kernels stay
/// until the process ends, so a captured graph outlives its launcher and its book.
///
/// A `stream` is a cudaStream_t or hipStream_t; the CPU ignores it, and is done when the call returns.
class Launcher {
 public:
  /// `device` is an id such as `cuda:0`; empty for the first GPU, or else the CPU.
  Launcher(const Book& book, std::string_view op, std::string_view device = {}, TableOptions options = {});

  const Table& table() const noexcept;
  const LocalDevice& device() const noexcept;

  /// Every tensor that `launch`, `pack` and `adopt` take for this shape.
  std::vector<TensorSpec> tensors(Sizes shape) const;

  /// The op's scalars, in the order of its manifest.
  const std::vector<ScalarSpec>& scalars() const noexcept;

  /// Packs plain weights into new memory on the device, which the result owns. The work is put on `stream`,
  /// and when that is done the plain ones may be freed. The dynamic dimension may have any size.
  Weights pack(Sizes shape, Tensors plain, void* stream = nullptr) const;

  /// The same, into the caller's memory.
  Weights pack(Sizes shape, Tensors plain, Tensors packed, void* stream = nullptr) const;

  /// Takes weights that are already in a layout, with no copy. It must be the table's.
  Weights adopt(std::string_view layout, Sizes shape, Tensors packed) const;

  /// Loads every variant that is chosen as the dynamic dimension goes from `smallest` to its size in
  /// `largest`, and gives the most workspace that any of them takes. Throws if one of those shapes has no
  /// choice.
  std::size_t prepare(Sizes largest, std::int64_t smallest = 1) const;

  std::size_t workspace_bytes(Sizes shape) const;

  /// Runs the table's choice, with every tensor but the weights. On a prepared shape it neither allocates nor
  /// waits for a GPU, and a graph may capture it; on another it first loads the variant. A dynamic size of 0
  /// does nothing.
  void launch(Sizes shape, const Weights& weights, Tensors tensors, Workspace workspace,
              void* stream = nullptr) const;

  /// The same for an op with scalars, each of which must be given.
  void launch(Sizes shape, const Weights& weights, Tensors tensors, Scalars scalars, Workspace workspace,
              void* stream = nullptr) const;

  /// Does once all of a launch that does not change from call to call. The tensors' `data` is ignored.
  BoundCall bind(Sizes shape, const Weights& weights, Tensors tensors) const;

 private:
  std::shared_ptr<const detail::Engine> engine_;
};

}  // namespace tilebook

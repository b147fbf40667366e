#include "runner/launch/binding.hpp"

#include <algorithm>
#include <bit>

#include "runner/launch/float_mode.hpp"
#include "variants/core/text.hpp"

namespace tilebook {

Tensor::Tensor(std::string_view tensor_name, const void* memory, DType type, Sizes extents,
               Sizes element_strides)
    : name(tensor_name),
      data(const_cast<void*>(memory)),
      dtype(type),
      rank(extents.size()),
      has_strides(!element_strides.empty()) {
  if (rank > kMaxRank)
    throw Error("tensor " + quote(name) + " has more than " + std::to_string(kMaxRank) + " dimensions");
  if (has_strides && element_strides.size() != rank)
    throw Error("tensor " + quote(name) + " needs a stride for each dimension, or none");
  for (std::size_t i = 0; i < rank; ++i) {
    shape[i] = extents[i];
    strides[i] = has_strides ? element_strides[i] : 0;
  }
}

namespace detail {
namespace {

constexpr std::uintptr_t kTensorAlignment = 16;
constexpr std::uintptr_t kWorkspaceAlignment = 256;

std::uintptr_t aligned(std::uintptr_t value) {
  return (value + kWorkspaceAlignment - 1) & ~(kWorkspaceAlignment - 1);
}

[[noreturn]] void refuse(const Tensor& tensor, const std::string& reason) {
  throw Error("tensor " + quote(tensor.name) + " " + reason);
}

std::string names_of(std::span<const Buffer> buffers, BufferSet set) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (has(set, i)) names.push_back(buffers[i].name);
  }
  return names.empty() ? "none" : join(names, ", ");
}

bool stands_for(DType given, DType wanted) {
  return given == wanted || (given == DType::u8 && dtype_bits(wanted) == 8 && !is_integer(wanted));
}

void check(const Tensor& tensor, const Buffer& buffer, ShapeView shape) {
  if (!stands_for(tensor.dtype, buffer.dtype)) {
    const bool known = tensor.dtype >= DType::i8 && static_cast<std::size_t>(tensor.dtype) < kDTypes.size();
    refuse(tensor, "is " + std::string(known ? dtype_name(tensor.dtype) : "of no known type") + ", not " +
                       std::string(dtype_name(buffer.dtype)));
  }
  bool fits = tensor.rank == buffer.shape.size() && tensor.rank <= Tensor::kMaxRank;
  bool dense = true;
  std::uint64_t elements = 1;
  for (std::size_t i = tensor.rank; fits && i-- > 0;) {
    fits = tensor.shape[i] == buffer.shape[i].evaluate(shape);
    dense = dense && (!tensor.has_strides || tensor.shape[i] == 1 ||
                      static_cast<std::uint64_t>(tensor.strides[i]) == elements);
    elements *= tensor.shape[i];
  }
  if (!fits) {
    refuse(tensor, "is " + format_shape({tensor.shape.data(), std::min(tensor.rank, Tensor::kMaxRank)}) +
                       ", and the shape " + format_shape(shape) + " needs " +
                       format_shape(spec_of(buffer, {}, shape).shape));
  }
  if (elements == 0) return;
  if (!dense && !buffer.strided)
    refuse(tensor, "has the strides " + format_shape({tensor.strides.data(), tensor.rank}) +
                       "; it must be dense and row-major");
  check_pointer(tensor.data, buffer);
}

// Writes all but the last, and gives the elements that the tensor reaches over. A dimension of size 1 may
// have any stride, so it gets the one that it would have in a tensor with no gaps but those after its rows.
std::int64_t read_strides(const Tensor& tensor, const Buffer& buffer, std::int64_t* strides) {
  const std::size_t last = tensor.rank - 1;
  const std::int64_t unit = kRowAlignment * 8 / dtype_bits(buffer.dtype);
  const auto refuse_strides = [&](const char* rule) {
    refuse(tensor, (tensor.has_strides
                        ? "has the strides " + format_shape({tensor.strides.data(), tensor.rank})
                        : "is dense, with rows of " + std::to_string(tensor.shape[last]) + " elements") +
                       "; " + rule);
  };
  if (tensor.has_strides && tensor.shape[last] > 1 && tensor.strides[last] != 1)
    refuse_strides("the last stride must be 1");
  std::int64_t dense = tensor.shape[last];
  std::int64_t reach = dense;
  for (std::size_t dim = last; dim-- > 0; dense *= tensor.shape[dim]) {
    strides[dim] = tensor.shape[dim] <= 1 ? (reach + unit - 1) / unit * unit
                   : tensor.has_strides   ? tensor.strides[dim]
                                          : dense;
    if (strides[dim] < 0 || strides[dim] % unit != 0)
      refuse_strides("its rows must lie multiples of 16 bytes apart, in rising order");
    std::int64_t more = 0;
    if (__builtin_mul_overflow(strides[dim], std::max<std::int64_t>(tensor.shape[dim] - 1, 0), &more) ||
        more >> 56 != 0)
      refuse_strides("no memory is so large");
    reach += more;
  }
  for (std::size_t dim = 0; dim < last && buffer.is_result(); ++dim) {
    std::int64_t inner = tensor.shape[last];
    for (std::size_t other = 0; other < last; ++other)
      inner +=
          other != dim && strides[other] <= strides[dim] ? strides[other] * (tensor.shape[other] - 1) : 0;
    if (tensor.shape[dim] > 1 && strides[dim] < inner)
      refuse_strides("the rows of an output must not overlap");
  }
  return reach;
}

}  // namespace

void check_pointer(const void* data, const Buffer& buffer) {
  if (data == nullptr) throw Error("tensor " + quote(buffer.name) + " is a null pointer");
  if (reinterpret_cast<std::uintptr_t>(data) % kTensorAlignment != 0)
    throw Error("tensor " + quote(buffer.name) + " is not aligned to " + std::to_string(kTensorAlignment) +
                " bytes");
}

std::size_t index_of(const Tensor& tensor, std::span<const Buffer> buffers, BufferSet allowed) {
  std::size_t index = 0;
  while (index < buffers.size() && !(has(allowed, index) && buffers[index].name == tensor.name)) ++index;
  if (index == buffers.size())
    refuse(tensor, "is not one that this call takes: " + names_of(buffers, allowed));
  return index;
}

void bind_strides(std::span<const Buffer> buffers, std::span<const Tensor> tensors, Strides& strides) {
  for (const Buffer& buffer : buffers) {
    if (!buffer.strided) continue;
    const Tensor& tensor = *std::ranges::find(tensors, buffer.name, &Tensor::name);
    const std::int64_t reach = read_strides(tensor, buffer, &strides.values[strides.count]);
    std::int64_t elements = 1;
    for (std::size_t dim = 0; dim < tensor.rank; ++dim) elements *= tensor.shape[dim];
    strides.far = strides.far || (reach >> 31 != 0 && elements >> 31 == 0);
    strides.count += buffer.stride_count();
  }
}

std::uint64_t scalar_bits(const ScalarSpec& spec, const Number& value) {
  if (is_real(spec.dtype)) {
    // The conversions round, and `volatile` keeps the compiler from moving them out of the mode's scope.
    const DefaultFloatMode mode;
    const volatile Number& given = value;
    const double real = given.is_real ? given.real : static_cast<double>(given.integer);
    const volatile std::uint64_t bits = spec.dtype == DType::f32
                                            ? std::bit_cast<std::uint32_t>(static_cast<float>(real))
                                            : std::bit_cast<std::uint64_t>(real);
    return bits;
  }
  const bool sound = !value.is_real && (spec.dtype == DType::boolean
                                            ? value.integer == 0 || value.integer == 1
                                            : spec.dtype == DType::u64 || fits(spec.dtype, value.integer));
  if (!sound) {
    throw Error("scalar " + quote(spec.name) + " is " + std::string(dtype_name(spec.dtype)) +
                ", and cannot hold " + (value.is_real ? "a real number" : std::to_string(value.integer)));
  }
  return static_cast<std::uint64_t>(value.integer);
}

void bind_scalars(std::span<const ScalarSpec> specs, std::span<const Scalar> scalars, ScalarBits& bits) {
  std::uint64_t given = 0;
  for (const Scalar& scalar : scalars) {
    const std::size_t index = std::ranges::find(specs, scalar.name, &ScalarSpec::name) - specs.begin();
    if (index == specs.size()) throw Error("the op has no scalar " + quote(scalar.name));
    if (has(given, index)) throw Error("scalar " + quote(scalar.name) + " is given twice");
    bits[index] = scalar_bits(specs[index], scalar.value);
    given |= std::uint64_t{1} << index;
  }
  if (scalars.size() != specs.size())
    throw Error("a scalar is missing: " + specs[std::countr_one(given)].name);
}

BufferSet bind_tensors(std::span<const Buffer> buffers, BufferSet needed, BufferSet optional, ShapeView shape,
                       std::span<const Tensor> tensors, Pointers& pointers) {
  BufferSet bound = 0;
  for (const Tensor& tensor : tensors) {
    const std::size_t index = index_of(tensor, buffers, needed | optional);
    if (has(bound, index)) refuse(tensor, "is given twice");
    check(tensor, buffers[index], shape);
    pointers[index] = tensor.data;
    bound |= BufferSet{1} << index;
  }
  if ((needed & ~bound) != 0) throw Error("a tensor is missing: " + names_of(buffers, needed & ~bound));
  return bound;
}

std::size_t workspace_bytes(const Recipe& recipe, ShapeView shape) {
  std::size_t bytes = 0;
  for (const Buffer& buffer : recipe.buffers) {
    if (buffer.use == Buffer::Use::workspace) bytes += aligned(buffer.bytes(shape));
  }
  return bytes == 0 ? 0 : bytes + kWorkspaceAlignment;
}

void bind_workspace(const Recipe& recipe, ShapeView shape, Workspace workspace, Pointers& pointers) {
  const std::uintptr_t start = aligned(reinterpret_cast<std::uintptr_t>(workspace.data));
  std::size_t used = 0;
  for (std::size_t i = 0; i < recipe.buffers.size(); ++i) {
    if (recipe.buffers[i].use != Buffer::Use::workspace) continue;
    pointers[i] = reinterpret_cast<void*>(start + used);
    used += aligned(recipe.buffers[i].bytes(shape));
  }
  const std::size_t given = workspace.data == nullptr ? 0 : workspace.bytes;
  if (used != 0 && given < used + kWorkspaceAlignment) {
    throw Error("the workspace has " + std::to_string(given) + " bytes, and the shape " +
                format_shape(shape) + " needs " + std::to_string(used + kWorkspaceAlignment));
  }
}

TensorSpec spec_of(const Buffer& buffer, TensorSpec::Role role, ShapeView shape) {
  TensorSpec spec{buffer.name,   role, buffer.dtype, {}, static_cast<std::size_t>(buffer.bytes(shape)),
                  buffer.strided};
  for (const Expr& extent : buffer.shape) spec.shape.push_back(extent.evaluate(shape));
  return spec;
}

}  // namespace detail
}  // namespace tilebook

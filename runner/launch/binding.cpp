#include "runner/launch/binding.hpp"

#include <algorithm>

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
    const bool known = tensor.dtype >= DType::i8 && tensor.dtype <= DType::e2m1;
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
  if (!dense)
    refuse(tensor, "has the strides " + format_shape({tensor.strides.data(), tensor.rank}) +
                       "; it must be dense and row-major");
  if (tensor.data == nullptr) refuse(tensor, "is a null pointer");
  if (reinterpret_cast<std::uintptr_t>(tensor.data) % kTensorAlignment != 0) {
    refuse(tensor, "is not aligned to " + std::to_string(kTensorAlignment) + " bytes");
  }
}

}  // namespace

BufferSet bind_tensors(std::span<const Buffer> buffers, BufferSet needed, BufferSet optional, ShapeView shape,
                       std::span<const Tensor> tensors, Pointers& pointers) {
  BufferSet bound = 0;
  for (const Tensor& tensor : tensors) {
    std::size_t index = 0;
    while (index < buffers.size() && !(has(needed | optional, index) && buffers[index].name == tensor.name))
      ++index;
    if (index == buffers.size())
      refuse(tensor, "is not one that this call takes: " + names_of(buffers, needed | optional));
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
  TensorSpec spec{buffer.name, role, buffer.dtype, {}, static_cast<std::size_t>(buffer.bytes(shape))};
  for (const Expr& extent : buffer.shape) spec.shape.push_back(extent.evaluate(shape));
  return spec;
}

}  // namespace detail
}  // namespace tilebook

// Matches the caller's tensors to a recipe's buffers.
#pragma once

#include <tilebook/launch.hpp>

#include "variants/core/recipe.hpp"

namespace tilebook::detail {

/// A pointer for each of a recipe's buffers.
using Pointers = std::array<void*, kMaxBuffers>;

/// The strides of a call's strided tensors, as a Call holds them.
struct Strides {
  std::array<std::int64_t, kMaxStrides> values;
  std::size_t count = 0;
  bool far = false;  // some tensor reaches over 2^31 elements or more, though it has fewer

  std::span<const std::int64_t> view() const { return {values.data(), count}; }
};

using ScalarBits = std::array<std::uint64_t, kMaxScalars>;

/// Bit i stands for buffer i.
using BufferSet = std::uint64_t;

inline bool has(BufferSet set, std::size_t index) { return (set >> index & 1) != 0; }

template <class Condition>
BufferSet buffers_where(std::span<const Buffer> buffers, const Condition& condition) {
  BufferSet set = 0;
  for (std::size_t i = 0; i < buffers.size(); ++i) set |= BufferSet{condition(buffers[i]) ? 1U : 0U} << i;
  return set;
}

/// Checks each tensor's name, type, shape, strides and alignment, and stores its pointer. It must be one of
/// `needed` or `optional`, and none of `needed` may be missing. Gives those that were bound. It allocates
/// only to throw.
BufferSet bind_tensors(std::span<const Buffer> buffers, BufferSet needed, BufferSet optional, ShapeView shape,
                       std::span<const Tensor> tensors, Pointers& pointers);

/// The index of the buffer that a tensor names, which must be one of `allowed`.
std::size_t index_of(const Tensor& tensor, std::span<const Buffer> buffers, BufferSet allowed);

/// Throws unless a tensor with elements may lie there.
void check_pointer(const void* data, const Buffer& buffer);

/// Checks and gives the strides of tensors that `bind_tensors` has taken.
void bind_strides(std::span<const Buffer> buffers, std::span<const Tensor> tensors, Strides& strides);

/// The bits that a kernel gets. Throws if the value is not of the scalar's type.
std::uint64_t scalar_bits(const ScalarSpec& spec, const Number& value);

/// Each of `specs` must be given once.
void bind_scalars(std::span<const ScalarSpec> specs, std::span<const Scalar> scalars, ScalarBits& bits);

/// The bytes for all of a recipe's workspaces, with room to align them.
std::size_t workspace_bytes(const Recipe& recipe, ShapeView shape);

/// Shares a workspace out among the recipe's. Throws if it is too small.
void bind_workspace(const Recipe& recipe, ShapeView shape, Workspace workspace, Pointers& pointers);

TensorSpec spec_of(const Buffer& buffer, TensorSpec::Role role, ShapeView shape);

}  // namespace tilebook::detail

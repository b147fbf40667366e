// Matches the caller's tensors to a recipe's buffers.
#pragma once

#include <tilebook/launch.hpp>

#include "variants/core/recipe.hpp"

namespace tilebook::detail {

/// A pointer for each of a recipe's buffers.
using Pointers = std::array<void*, kMaxBuffers>;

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

/// The bytes for all of a recipe's workspaces, with room to align them.
std::size_t workspace_bytes(const Recipe& recipe, ShapeView shape);

/// Shares a workspace out among the recipe's. Throws if it is too small.
void bind_workspace(const Recipe& recipe, ShapeView shape, Workspace workspace, Pointers& pointers);

TensorSpec spec_of(const Buffer& buffer, TensorSpec::Role role, ShapeView shape);

}  // namespace tilebook::detail

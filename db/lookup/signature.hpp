#pragma once

#include "db/lookup/table_data.hpp"

namespace tilebook::detail {

/// The tensors of a table's op in its layout, on which all its variants agree.
struct Signature {
  /// The table must be `launchable`. Throws if it has no variant, or if the op changed between their sweeps.
  explicit Signature(const TableData& table);

  std::vector<Buffer> tensors;  // what a variant takes: the start of its recipe's buffers
  std::vector<Buffer>
      plain;  // what packing takes: the packer's inputs, then the weights that are only copied
  std::vector<Recipe::Scalar> scalars;
  Recipe packer;  // its inputs, then its outputs; empty for the plain layout
  const ProgramRow* packer_row = nullptr;
};

}  // namespace tilebook::detail

#include "db/lookup/signature.hpp"

#include <algorithm>

#include "variants/core/activations.hpp"

namespace tilebook::detail {
namespace {

// A stored recipe may call a packed activation a weight, and is never rewritten, so the packer decides.
std::vector<Buffer> tensors_of(const Recipe& recipe, const std::vector<std::string>& activations) {
  std::vector<Buffer> tensors(recipe.buffers.begin(),
                              std::ranges::find(recipe.buffers, Buffer::Use::workspace, &Buffer::use));
  for (Buffer& tensor : tensors) tensor.weight &= std::ranges::count(activations, tensor.name) == 0;
  return tensors;
}

}  // namespace

Signature::Signature(const TableData& table) {
  const Section& section = table.section();
  const std::string subject = " for " + section.op + " on " + section.device;
  if (table.variants().empty()) {
    throw NotInBook(table.path() + " has no binary that meets the options" + subject +
                    "; a sweep's final stores them");
  }
  const TableVariant& first = table.variants().front();

  // A layout's bytes never change under one name, so any build of its packer will do.
  packer_row = first.row().packer;
  if (packer_row != nullptr) packer = Recipe::parse(packer_row->recipe);
  if ((packer_row == nullptr) != (section.layout == "plain")) {
    throw Error(table.path() + " is damaged: the layout " + section.layout + " has the wrong packer");
  }

  const std::vector<std::string> activations =
      packed_activations(packer, section.fixed ? section.dims.size() : section.dynamic);
  const auto describe = [&](const Recipe& recipe) {
    return Recipe{.dims = recipe.dims, .buffers = tensors_of(recipe, activations), .scalars = recipe.scalars}
        .format();
  };
  const std::string expected = describe(first.recipe());
  for (const TableVariant& variant : table.variants()) {
    if (describe(variant.recipe()) == expected) continue;
    throw Error(table.path() + " has variants with different tensors" + subject +
                "; the op changed, so tune it into a new book");
  }
  scalars = first.recipe().scalars;
  tensors = tensors_of(first.recipe(), activations);
  std::ranges::copy_if(packer.buffers, std::back_inserter(plain), &Buffer::is_read);
  std::ranges::copy_if(tensors, std::back_inserter(plain), [&](const Buffer& tensor) {
    return tensor.weight && std::ranges::count(packer.buffers, tensor.name, &Buffer::name) == 0;
  });
}

}  // namespace tilebook::detail

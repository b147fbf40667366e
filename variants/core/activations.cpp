#include "variants/core/activations.hpp"

#include <algorithm>

namespace tilebook {
namespace {

std::vector<std::size_t> buffers_of(const Step& step, const Recipe& recipe) {
  std::vector<std::size_t> buffers;
  for (const Arg& arg : step.args) {
    const auto index = static_cast<std::size_t>(arg.value.constant().value_or(0));
    if (arg.kind == Arg::Kind::buffer) buffers.push_back(index);
    if (arg.kind == Arg::Kind::tensor_map) buffers.push_back(recipe.maps[index].buffer);
  }
  return buffers;
}

}  // namespace

std::vector<std::string> packed_activations(const Recipe& packer, std::size_t dynamic) {
  const auto follows_dynamic = [&](const Expr& extent) { return extent.uses(dynamic); };
  std::vector<bool> varies(packer.buffers.size());
  for (std::size_t i = 0; i < varies.size(); ++i) {
    const Buffer& buffer = packer.buffers[i];
    varies[i] = buffer.is_read() ? !buffer.weight : std::ranges::any_of(buffer.shape, follows_dynamic);
  }
  // A recipe does not say which arguments a step writes, so it may write any output that it is given.
  for (const Step& step : packer.steps) {
    const std::vector<std::size_t> given = buffers_of(step, packer);
    if (std::ranges::none_of(given, [&](std::size_t i) -> bool { return varies[i]; })) continue;
    for (const std::size_t i : given) varies[i] = varies[i] || !packer.buffers[i].is_read();
  }
  std::vector<std::string> names;
  for (std::size_t i = 0; i < varies.size(); ++i) {
    if (varies[i] && !packer.buffers[i].is_read()) names.push_back(packer.buffers[i].name);
  }
  return names;
}

}  // namespace tilebook

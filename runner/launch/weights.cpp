// Packing, adopting and checking weights.
#include <algorithm>

#include "runner/launch/engine.hpp"
#include "variants/core/text.hpp"

namespace tilebook {

const std::string& Weights::layout() const noexcept {
  static const std::string plain = "plain";
  return data_ ? data_->layout : plain;
}

std::span<const Tensor> Weights::tensors() const noexcept {
  return data_ ? data_->tensors : std::span<const Tensor>();
}

namespace detail {
namespace {

std::size_t index_of(const std::vector<Buffer>& buffers, const std::string& name) {
  return std::ranges::find(buffers, name, &Buffer::name) - buffers.begin();
}

}  // namespace

void Engine::check_layout(std::string_view layout) const {
  if (layout == table_.layout()) return;
  throw Error("the weights are in the layout " + quote(layout) + ", and this table's is " +
              quote(table_.layout()) + "; pack them again, or ask for that layout in the table's options");
}

void Engine::bind_weights(const Weights& weights, ShapeView shape, Pointers& pointers) const {
  if (!weights.data_) {
    if (weights_ != 0) throw Error(table_.op() + " needs weights from pack or adopt");
    return;
  }
  const WeightsData& given = *weights.data_;
  if (given.op != table_.op()) throw Error("the weights are for " + given.op + ", not " + table_.op());
  if (given.traits != table_.traits())
    throw Error("the weights are for the traits " + quote(given.traits) + ", not " + quote(table_.traits()));
  check_layout(given.layout);
  if (given.device != &device_)
    throw Error("the weights are on " + given.device->info().id + ", not " + local_.id);
  bool alike = given.shape.size() == shape.size() &&
               given.tensors.size() == static_cast<std::size_t>(std::popcount(weights_));
  for (std::size_t dim = 0; alike && dim < shape.size(); ++dim)
    alike = given.shape[dim] == 0 || given.shape[dim] == shape[dim];
  if (!alike) throw Error("the weights were made for another shape than " + format_shape(shape));
  auto tensor = given.tensors.begin();
  for (BufferSet left = weights_; left != 0; left &= left - 1)
    pointers[std::countr_zero(left)] = (tensor++)->data;
}

Weights Engine::make_weights(ShapeView shape, const Pointers& pointers, std::vector<Memory> owned) const {
  auto data = std::make_shared<WeightsData>(
      WeightsData{table_.op(), table_.traits(), table_.layout(), &device_, Shape(shape.size())});
  data->owned = std::move(owned);
  data->names.reserve(signature_.tensors.size());  // the tensors point at them
  for (std::size_t i = 0; i < signature_.tensors.size(); ++i) {
    if (!has(weights_, i)) continue;
    const Buffer& buffer = signature_.tensors[i];
    data->tensors.emplace_back(data->names.emplace_back(buffer.name), pointers[i], buffer.dtype,
                               spec_of(buffer, {}, shape).shape);
    for (std::size_t dim = 0; dim < shape.size(); ++dim) {
      if (std::ranges::any_of(buffer.shape, [&](const Expr& extent) { return extent.uses(dim); }))
        data->shape[dim] = shape[dim];
    }
  }
  Weights weights;
  weights.data_ = std::move(data);
  return weights;
}

Weights Engine::adopt(std::string_view layout, ShapeView shape, std::span<const Tensor> packed) const {
  has_work(shape);
  check_layout(layout);
  Pointers pointers{};
  bind_tensors(signature_.tensors, weights_, 0, shape, packed, pointers);
  return make_weights(shape, pointers, {});
}

Weights Engine::pack(ShapeView shape, std::span<const Tensor> plain,
                     std::optional<std::span<const Tensor>> packed, Stream stream) const {
  // A packer counts on the op's requirements, which a book has only as a part of each variant's.
  Shape probe(shape.begin(), shape.end());
  has_work(shape);
  const auto takes_some_size = [&](const TunedShape& tuned) {
    probe[data_.section().dynamic] = tuned.shape[data_.section().dynamic];
    return std::ranges::any_of(tuned.rows,
                               [&](const ShortlistRow& row) { return row.variant->recipe().allows(probe); });
  };
  if (data_.section().fixed || std::ranges::none_of(data_.tuned(), takes_some_size)) choose(shape, false);

  // A layout may reorder an activation too. Whatever of that the caller leaves out is scratch.
  const std::vector<Buffer>& tensors = signature_.tensors;
  const Recipe& packer = signature_.packer;
  const BufferSet plain_weights =
      buffers_where(signature_.plain, [](const Buffer& tensor) { return tensor.weight; });
  const BufferSet made = buffers_where(tensors, [&](const Buffer& tensor) {
    return index_of(packer.buffers, tensor.name) < packer.buffers.size();
  });
  Pointers sources{};
  Pointers targets{};
  bind_tensors(signature_.plain, plain_weights, ~plain_weights, shape, plain, sources);
  if (packed) bind_tensors(tensors, weights_, made, shape, *packed, targets);

  std::vector<Memory> owned;
  std::vector<Memory> scratch;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (!has(weights_, i)) continue;
    const std::size_t bytes = tensors[i].bytes(shape);
    if (!packed) targets[i] = owned.emplace_back(device_, bytes).data();
    if (has(made, i)) continue;
    const void* source = sources[index_of(signature_.plain, tensors[i].name)];
    if (source != targets[i]) device_.copy(targets[i], source, bytes, stream);
  }
  if (signature_.packer_row != nullptr) {
    const Program& program = load(*signature_.packer_row);
    Pointers pointers{};
    for (std::size_t i = 0; i < packer.buffers.size(); ++i) {
      const Buffer& buffer = packer.buffers[i];
      void* given = buffer.is_read() ? sources.at(index_of(signature_.plain, buffer.name))
                                     : targets.at(index_of(tensors, buffer.name));
      pointers[i] = given != nullptr ? given : scratch.emplace_back(device_, buffer.bytes(shape)).data();
      if (given == nullptr || !buffer.is_read()) device_.clear(pointers[i], buffer.bytes(shape), stream);
    }
    program.launch(shape, pointers, stream);
  }
  return make_weights(shape, targets, std::move(owned));
}

}  // namespace detail
}  // namespace tilebook

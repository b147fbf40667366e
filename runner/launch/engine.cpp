// Choosing, loading and launching. Packing is in weights.cpp.
#include "runner/launch/engine.hpp"

#include <algorithm>

#include "runner/launch/resident.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

LocalDevice local_device(const DeviceInfo& info) { return {info.id, info.name, info.target.arch}; }

Table launchable_table(const Book& book, std::string_view op, const LocalDevice& device,
                       TableOptions options) {
  if (!options.fallback_arch.empty() && options.fallback_arch != device.arch) {
    throw Error(device.id + " is " + device.arch + ", so it cannot fall back on " +
                quote(options.fallback_arch));
  }
  options.launchable = true;
  return book.table(op, device.name, options);
}

}  // namespace

namespace detail {

Engine::Engine(const Book& book, std::string_view op, std::string_view device, TableOptions options)
    : device_(resident_device(device)),
      local_(local_device(device_.info())),
      table_(launchable_table(book, op, local_, std::move(options))),
      data_(TableData::of(table_)),
      signature_(data_),
      weights_(buffers_where(signature_.tensors, [](const Buffer& tensor) { return tensor.weight; })),
      per_call_(buffers_where(signature_.tensors, [](const Buffer& tensor) { return !tensor.weight; })),
      strided_(std::ranges::any_of(signature_.tensors, &Buffer::strided)),
      programs_(data_.variants().size()) {
  for (const Recipe::Scalar& scalar : signature_.scalars) scalars_.push_back({scalar.name, scalar.dtype});
}

bool Engine::has_work(ShapeView shape) const {
  const Section& section = data_.section();
  bool sound = shape.size() == section.dims.size();
  for (std::size_t dim = 0; dim < shape.size(); ++dim)
    sound = sound && shape[dim] >= (dim == section.dynamic && !section.fixed ? 0 : 1);
  if (!sound) {
    throw Error(section.op + " cannot take the shape " + format_shape(shape) + ": its shapes are " +
                join(section.dims, "x") + ", with sizes above 0");
  }
  return section.fixed || shape[section.dynamic] != 0;
}

const TableVariant& Engine::choose(ShapeView shape, bool counted) const {
  const std::optional<Choice> choice = data_.best(shape, counted);
  if (!choice) {
    const TableOptions options{.layout = table_.layout(),
                               .cache = table_.cache(),
                               .calls = data_.section().calls,
                               .traits = table_.traits(),
                               .inputs = table_.inputs()};
    throw NotInBook(data_.path() + " has no variant of " + table_.op() + " for the shape " +
                    format_shape(shape) + how_to_tune(table_.op(), format_shape(shape), options));
  }
  return *TableData::row_of(*choice).variant;
}

const Program& Engine::load(const ProgramRow& row) const {
  try {
    return resident_program(device_, row, units_of(table_.device()));
  } catch (const Error& error) {
    throw Error(data_.path() + ": " + error.what());
  }
}

const Program& Engine::program_of(const TableVariant& variant) const {
  std::atomic<const Program*>& place = programs_[variant.index()];
  if (const Program* loaded = place.load(std::memory_order_acquire)) return *loaded;
  const Program& program = load(*variant.row().program);
  place.store(&program, std::memory_order_release);
  return program;
}

std::vector<TensorSpec> Engine::tensors(ShapeView shape) const {
  has_work(shape);
  std::vector<TensorSpec> specs;
  specs.reserve(signature_.tensors.size() + signature_.plain.size());
  for (const Buffer& tensor : signature_.tensors) {
    specs.push_back(spec_of(
        tensor, tensor.weight ? TensorSpec::Role::weight : static_cast<TensorSpec::Role>(tensor.use), shape));
  }
  for (const Buffer& tensor : signature_.plain) {
    if (tensor.weight) specs.push_back(spec_of(tensor, TensorSpec::Role::plain, shape));
  }
  return specs;
}

std::size_t Engine::prepare(ShapeView largest, std::int64_t smallest) const {
  constexpr std::int64_t kLongestRange = 1 << 20;
  has_work(largest);
  if (data_.section().fixed) {
    program_of(choose(largest, false)).prepare(largest);
    return workspace_bytes(largest);
  }
  Shape shape(largest.begin(), largest.end());
  std::int64_t& size = shape[data_.section().dynamic];
  smallest = std::max<std::int64_t>(smallest, 1);
  if (size - smallest >= kLongestRange)
    throw Error("a range to prepare has at most " + std::to_string(kLongestRange) + " sizes");
  std::size_t most = 0;
  for (; size >= smallest; --size) {
    const TableVariant& variant = choose(shape, false);
    program_of(variant).prepare(shape);
    most = std::max(most, detail::workspace_bytes(variant.recipe(), shape));
  }
  return most;
}

std::size_t Engine::workspace_bytes(ShapeView shape) const {
  return has_work(shape) ? detail::workspace_bytes(choose(shape, false).recipe(), shape) : 0;
}

const Program& Engine::settle(ShapeView shape, const Weights& weights, std::span<const Tensor> tensors,
                              Pointers& pointers, Strides& strides, bool counted) const {
  bind_weights(weights, shape, pointers);
  bind_tensors(signature_.tensors, per_call_, 0, shape, tensors, pointers);
  if (strided_) bind_strides(signature_.tensors, tensors, strides);
  const TableVariant& variant = choose(shape, counted);
  if (strides.far && !variant.row().coverage.large) {
    throw Error("a strided tensor reaches over 2^31 elements or more, and the family " +
                variant.row().name.family + " does not say large = true");
  }
  const Program& program = program_of(variant);
  if (!program.recipe().allows(shape))
    throw Error(data_.path() + " is damaged: the winner of " + format_shape(shape) + " cannot take it");
  return program;
}

void Engine::launch(ShapeView shape, const Weights& weights, std::span<const Tensor> tensors,
                    std::span<const Scalar> scalars, Workspace workspace, Stream stream) const {
  if (!has_work(shape)) return;
  Pointers pointers;
  Strides strides;
  ScalarBits bits;
  bind_scalars(scalars_, scalars, bits);
  const Program& program = settle(shape, weights, tensors, pointers, strides, true);
  bind_workspace(program.recipe(), shape, workspace, pointers);
  program.launch({shape, pointers, {bits.data(), scalars_.size()}, strides.view()}, stream);
}

Binding Engine::bind(ShapeView shape, const Weights& weights, std::span<const Tensor> tensors) const {
  Binding binding{};
  binding.shape.assign(shape.begin(), shape.end());
  binding.weights = weights;
  alignas(256) static char somewhere = 0;
  std::vector<Tensor> placed(tensors.begin(), tensors.end());
  for (Tensor& tensor : placed) {
    tensor.data = &somewhere;
    binding.places.push_back(index_of(tensor, signature_.tensors, per_call_));
  }
  if (!has_work(shape)) return binding;
  binding.program = &settle(shape, weights, placed, binding.pointers, binding.strides, false);
  binding.program->prepare(shape);
  binding.empty =
      buffers_where(signature_.tensors, [&](const Buffer& tensor) { return tensor.elements(shape) == 0; });
  binding.workspace_bytes = detail::workspace_bytes(binding.program->recipe(), shape);
  return binding;
}

void Engine::launch(const Binding& binding, std::span<const void* const> tensors,
                    std::span<const Number> scalars, Workspace workspace, Stream stream) const {
  if (tensors.size() != binding.places.size() || scalars.size() != scalars_.size()) {
    throw Error("the call takes " + std::to_string(binding.places.size()) + " pointer(s) and " +
                std::to_string(scalars_.size()) + " scalar(s)");
  }
  if (binding.program == nullptr) return;
  choose(binding.shape, true);  // the log of misses counts launches, so that it shows which shapes matter
  Pointers pointers = binding.pointers;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::size_t place = binding.places[i];
    if (!has(binding.empty, place)) check_pointer(tensors[i], signature_.tensors[place]);
    pointers[place] = const_cast<void*>(tensors[i]);
  }
  ScalarBits bits;
  for (std::size_t i = 0; i < scalars.size(); ++i) bits[i] = scalar_bits(scalars_[i], scalars[i]);
  bind_workspace(binding.program->recipe(), binding.shape, workspace, pointers);
  binding.program->launch({binding.shape, pointers, {bits.data(), scalars.size()}, binding.strides.view()},
                          stream);
}

}  // namespace detail

std::vector<LocalDevice> local_devices() {
  std::vector<LocalDevice> devices;
  std::ranges::transform(list_devices().devices, std::back_inserter(devices), local_device);
  return devices;
}

Launcher::Launcher(const Book& book, std::string_view op, std::string_view device, TableOptions options)
    : engine_(std::make_shared<detail::Engine>(book, op, device, std::move(options))) {}

const Table& Launcher::table() const noexcept { return engine_->table(); }
const LocalDevice& Launcher::device() const noexcept { return engine_->device(); }
std::vector<TensorSpec> Launcher::tensors(Sizes shape) const { return engine_->tensors(shape); }
std::size_t Launcher::prepare(Sizes largest, std::int64_t smallest) const {
  return engine_->prepare(largest, smallest);
}
std::size_t Launcher::workspace_bytes(Sizes shape) const { return engine_->workspace_bytes(shape); }
Weights Launcher::pack(Sizes shape, Tensors plain, void* stream) const {
  return engine_->pack(shape, plain, std::nullopt, stream);
}

Weights Launcher::pack(Sizes shape, Tensors plain, Tensors packed, void* stream) const {
  return engine_->pack(shape, plain, packed, stream);
}

Weights Launcher::adopt(std::string_view layout, Sizes shape, Tensors packed) const {
  return engine_->adopt(layout, shape, packed);
}

void Launcher::launch(Sizes shape, const Weights& weights, Tensors tensors, Workspace workspace,
                      void* stream) const {
  engine_->launch(shape, weights, tensors, {}, workspace, stream);
}

void Launcher::launch(Sizes shape, const Weights& weights, Tensors tensors, Scalars scalars,
                      Workspace workspace, void* stream) const {
  engine_->launch(shape, weights, tensors, scalars, workspace, stream);
}

const std::vector<ScalarSpec>& Launcher::scalars() const noexcept { return engine_->scalars(); }

BoundCall Launcher::bind(Sizes shape, const Weights& weights, Tensors tensors) const {
  BoundCall call;
  call.engine_ = engine_;
  call.binding_ = std::make_shared<detail::Binding>(engine_->bind(shape, weights, tensors));
  return call;
}

std::size_t BoundCall::workspace_bytes() const noexcept { return binding_->workspace_bytes; }

void BoundCall::launch(detail::List<const void*> pointers, detail::List<Number> scalars, Workspace workspace,
                       void* stream) const {
  engine_->launch(*binding_, pointers, scalars, workspace, stream);
}

}  // namespace tilebook

#include "runner/launch/program.hpp"

#include <algorithm>
#include <bit>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

static_assert(std::endian::native == std::endian::little, "a narrow argument is the start of a 64-bit one");

[[noreturn]] void refuse(DType type, const Expr& expr, std::int64_t value) {
  throw Error("expression " + quote(expr.text()) + " is " + std::to_string(value) +
              ", which does not fit in " + std::string(dtype_name(type)));
}

inline std::int64_t value_as(DType type, const Expr& expr, ShapeView shape) {
  const std::int64_t value = expr.evaluate(shape);
  if (!fits(type, value)) refuse(type, expr, value);
  return value;
}

unsigned count_of(const Expr& expr, ShapeView shape) { return value_as(DType::u32, expr, shape); }

std::array<unsigned, 3> extents_of(const std::array<Expr, 3>& exprs, ShapeView shape) {
  return {count_of(exprs[0], shape), count_of(exprs[1], shape), count_of(exprs[2], shape)};
}

std::uint64_t scalar_bits(const Arg& arg, ShapeView shape) {
  if (is_integer(arg.type)) return value_as(arg.type, arg.value, shape);
  const std::int64_t value = arg.value.evaluate(shape);
  const double real = arg.kind == Arg::Kind::real ? std::bit_cast<double>(value) : static_cast<double>(value);
  return arg.type == DType::f32 ? std::bit_cast<std::uint32_t>(static_cast<float>(real))
                                : std::bit_cast<std::uint64_t>(real);
}

TensorMapCall resolve_map(const TensorMapSpec& spec, ShapeView shape, std::span<void* const> buffers) {
  TensorMapCall map{.base = buffers[spec.buffer],
                    .dtype = spec.dtype,
                    .rank = static_cast<unsigned>(spec.shape.size()),
                    .swizzle = count_of(spec.swizzle, shape),
                    .l2_promotion = count_of(spec.l2_promotion, shape)};
  for (unsigned i = 0; i < map.rank; ++i) {
    map.shape[i] = value_as(DType::u64, spec.shape[i], shape);
    map.box[i] = count_of(spec.box[i], shape);
    if (i > 0) map.strides[i - 1] = value_as(DType::u64, spec.strides[i - 1], shape);
  }
  return map;
}

// Left uninitialized: clearing them would cost more than the rest of a launch.
struct Arguments {
  std::array<std::uint64_t, kMaxArgs> values;
  std::array<void*, kMaxArgs> addresses;
  std::array<TensorMapBytes, kMaxTensorMaps> maps;
};

HostStep::Values create_values(const Step& step, ShapeView shape,
                               std::array<std::uint64_t, kMaxArgs>& values) {
  for (std::size_t i = 0; i < step.create.size(); ++i) values[i] = scalar_bits(step.create[i], shape);
  return {values.data(), step.create.size()};
}

}  // namespace

Program::Program(Device& device, const ProgramImage& image) : device_(&device), recipe_(image.recipe) {
  for (const std::string_view feature : split(trim(image.needs), ' ')) {
    if (!cpu_has(feature)) throw Error("this binary needs a CPU with " + std::string(feature));
  }
  for (const Step& step : recipe_.steps) {
    functions_.push_back(nullptr);
    hosts_.emplace_back();
    if (step.kind == Step::Kind::kernel) {
      if (!module_) module_ = device.load(image.binary);
      functions_.back() = module_->function(step.symbol);
    } else if (step.kind == Step::Kind::host) {
      if (!host_library_) host_library_.emplace(Library::from_bytes(image.host_binary));
      hosts_.back() = std::make_unique<HostStep>(*host_library_, step.symbol);
    }
  }
}

void Program::prepare(ShapeView shape) const {
  std::array<std::uint64_t, kMaxArgs> values{};
  for (std::size_t i = 0; i < hosts_.size(); ++i) {
    const Step& step = recipe_.steps[i];
    if (hosts_[i] && step.when.evaluate(shape) != 0)
      device_->as_current([&] { hosts_[i]->prepare(create_values(step, shape, values)); });
  }
}

void Program::launch(ShapeView shape, std::span<void* const> buffers, Stream stream) const {
  bool first = true;
  for (std::size_t index = 0; index < recipe_.steps.size(); ++index) {
    const Step& step = recipe_.steps[index];
    if (step.when.evaluate(shape) == 0) continue;

    Arguments args;
    for (std::size_t i = 0; i < step.args.size(); ++i) {
      const Arg& arg = step.args[i];
      args.addresses[i] = &args.values[i];
      if (arg.kind == Arg::Kind::buffer) {
        args.values[i] = reinterpret_cast<std::uintptr_t>(buffers[*arg.value.constant()]);
      } else if (arg.kind == Arg::Kind::tensor_map) {
        const std::int64_t map = *arg.value.constant();
        device_->encode(resolve_map(recipe_.maps[map], shape, buffers), args.maps[map]);
        args.addresses[i] = &args.maps[map];
      } else {
        args.values[i] = scalar_bits(arg, shape);
      }
    }

    if (step.kind == Step::Kind::clear) {
      const std::int64_t buffer = *step.args[0].value.constant();
      device_->fill(buffers[buffer], 0, recipe_.buffers[buffer].bytes(shape), stream);
    } else if (step.kind == Step::Kind::host) {
      std::array<std::uint64_t, kMaxArgs> values{};
      const auto run = [&] {
        hosts_[index]->run(create_values(step, shape, values), stream, args.addresses.data());
      };
      device_->as_current(std::cref(run));  // a reference needs no allocation
    } else {
      // The first step never overlaps: what came before it is the caller's, or the call before. Nor does any
      // before sm_90.
      const KernelCall call{functions_[index],
                            extents_of(step.grid, shape),
                            extents_of(step.block, shape),
                            extents_of(step.cluster, shape),
                            count_of(step.smem, shape),
                            count_of(step.threads, shape),
                            step.overlap && !first && device_->info().target[Limit::cc] >= 90,
                            args.addresses.data()};
      if (std::ranges::count(call.grid, 0U) != 0) continue;
      device_->launch(call, stream);
    }
    first = false;
  }
}

Resources Program::resources(ShapeView shape) const {
  Resources most;
  for (std::size_t i = 0; i < functions_.size(); ++i) {
    const Step& step = recipe_.steps[i];
    if (functions_[i] == nullptr || step.when.evaluate(shape) == 0) continue;
    Resources used = module_->resources(functions_[i]);
    if (used.shared_bytes >= 0) used.shared_bytes += static_cast<int>(count_of(step.smem, shape));
    most = {std::max(most.registers, used.registers), std::max(most.shared_bytes, used.shared_bytes),
            std::max(most.spill_bytes, used.spill_bytes)};
  }
  return most;
}

}  // namespace tilebook

#include "runner/launch/program.hpp"

#include <algorithm>
#include <bit>
#include <mutex>
#include <tilebook/error.hpp>

#include "runner/launch/float_mode.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

static_assert(std::endian::native == std::endian::little, "a narrow argument is the start of a 64-bit one");

constexpr std::size_t kMemos = 7;  // a prime, since sizes are mostly multiples of powers of two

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
  // The conversions round, and `volatile` keeps the compiler from moving them out of the mode's scope.
  const DefaultFloatMode mode;
  const volatile std::int64_t value = arg.value.evaluate(shape);
  const double real =
      arg.kind == Arg::Kind::real ? std::bit_cast<double>(std::int64_t{value}) : static_cast<double>(value);
  const volatile std::uint64_t bits = arg.type == DType::f32
                                          ? std::bit_cast<std::uint32_t>(static_cast<float>(real))
                                          : std::bit_cast<std::uint64_t>(real);
  return bits;
}

TensorMapCall resolve_map(const TensorMapSpec& spec, ShapeView shape) {
  TensorMapCall map{.dtype = spec.dtype,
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

HostStep::Values create_values(const Step& step, ShapeView shape,
                               std::array<std::uint64_t, kMaxArgs>& values) {
  for (std::size_t i = 0; i < step.create.size(); ++i) values[i] = scalar_bits(step.create[i], shape);
  return {values.data(), step.create.size()};
}

using Slots = std::array<std::int64_t, kFirstStrideSlot + kMaxStrides>;

ShapeView with_strides(const Recipe& recipe, const Call& call, Slots& slots) {
  std::ranges::copy(call.shape, slots.begin());
  std::int64_t* next = &slots[kFirstStrideSlot];
  if (!call.strides.empty()) {
    std::ranges::copy(call.strides, next);
    return slots;
  }
  for (const Buffer& buffer : recipe.buffers) {
    std::int64_t dense = 1;
    for (std::size_t dim = buffer.stride_count(); dim > 0; --dim)
      next[dim - 1] = dense *= buffer.shape[dim].evaluate(call.shape);
    next += buffer.stride_count();
  }
  return slots;
}

}  // namespace

// A step with its expressions evaluated for one shape and its strides.
struct Program::StepCall {
  struct Map {
    TensorMapBytes bytes;
    TensorMapCall call;
    bool encoded;  // `bytes` is `call`, with its base
  };

  bool runs;
  KernelCall kernel;
  std::array<std::uint64_t, kMaxArgs> values;
  std::array<void*, kMaxArgs> addresses;
  std::array<Map, kMaxTensorMaps> maps;
};

// The calls of an earlier launch. Evaluating them costs more than all the rest of one.
struct Program::Memo {
  std::mutex mutex;  // only ever tried, so a child that inherits it held merely does without this memo
  Shape shape;
  std::vector<std::int64_t> strides;
  bool whole = false;
  std::vector<StepCall> calls;  // by step
};

Program::Program(Program&&) noexcept = default;
Program::~Program() = default;

Program::Program(Device& device, const ProgramImage& image)
    : device_(&device), recipe_(image.recipe), stride_count_(recipe_.stride_names().size()), memos_(kMemos) {
  for (Memo& memo : memos_) {
    memo.shape.reserve(recipe_.dims.size());
    memo.strides.reserve(stride_count_);
    memo.calls.resize(recipe_.steps.size());
  }
  for (const std::string_view feature : split(trim(image.needs), ' ')) {
    if (feature.starts_with("sms=")) continue;  // a table has left out what this bars
    if (!cpu_has(feature)) throw Error("this binary needs a CPU with " + std::string(feature));
  }
  const std::vector<std::string_view> binaries = modules_of(image.binary);
  std::shared_ptr<Module> module;
  std::size_t loaded = 0;
  for (const Step& step : recipe_.steps) {
    functions_.push_back(nullptr);
    modules_.emplace_back();
    hosts_.emplace_back();
    if (step.kind == Step::Kind::kernel) {
      if (loaded < binaries.size()) module = device.load(binaries[loaded++]);
      if (!module) throw Error("a bundle of binaries is empty");
      modules_.back() = module;
      functions_.back() = module->function(step.symbol);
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

void Program::resolve(std::size_t index, const Call& call, bool first, StepCall& resolved) const {
  Slots slots;
  const ShapeView shape = stride_count_ == 0 ? call.shape : with_strides(recipe_, call, slots);
  const Step& step = recipe_.steps[index];
  resolved.runs = step.when.evaluate(shape) != 0;
  if (!resolved.runs) return;
  for (std::size_t i = 0; i < step.args.size(); ++i) {
    const Arg& arg = step.args[i];
    resolved.addresses[i] = &resolved.values[i];
    if (arg.kind == Arg::Kind::tensor_map) {
      StepCall::Map& map = resolved.maps[*arg.value.constant()];
      map.call = resolve_map(recipe_.maps[*arg.value.constant()], shape);
      map.encoded = false;
      resolved.addresses[i] = &map.bytes;
    } else if (arg.kind != Arg::Kind::buffer && arg.kind != Arg::Kind::scalar) {
      resolved.values[i] = scalar_bits(arg, shape);
    }
  }
  if (step.kind != Step::Kind::kernel) return;
  // The first step never overlaps: what came before it is the caller's, or the call before. Nor does any
  // before sm_90.
  resolved.kernel = {functions_[index],
                     extents_of(step.grid, shape),
                     extents_of(step.block, shape),
                     extents_of(step.cluster, shape),
                     count_of(step.smem, shape),
                     count_of(step.threads, shape),
                     step.overlap && !first && device_->info().target[Limit::cc] >= 90,
                     resolved.addresses.data()};
  resolved.runs = std::ranges::count(resolved.kernel.grid, 0U) == 0;
}

void Program::run(std::size_t index, const Call& call, Stream stream, StepCall& resolved) const {
  const auto& buffers = call.buffers;
  const Step& step = recipe_.steps[index];
  for (std::size_t i = 0; i < step.args.size(); ++i) {
    const Arg& arg = step.args[i];
    if (arg.kind == Arg::Kind::buffer) {
      resolved.values[i] = reinterpret_cast<std::uintptr_t>(buffers[*arg.value.constant()]) + arg.offset;
    } else if (arg.kind == Arg::Kind::scalar) {
      resolved.values[i] = call.scalars[*arg.value.constant()];
    } else if (arg.kind == Arg::Kind::tensor_map) {
      StepCall::Map& map = resolved.maps[*arg.value.constant()];
      const TensorMapSpec& spec = recipe_.maps[*arg.value.constant()];
      void* const base = static_cast<std::byte*>(buffers[spec.buffer]) + spec.offset;
      if (map.encoded && map.call.base == base) continue;
      map.encoded = false;
      map.call.base = base;
      device_->encode(map.call, map.bytes);
      map.encoded = true;
    }
  }

  if (step.kind == Step::Kind::clear) {
    const std::int64_t buffer = *step.args[0].value.constant();
    device_->clear(buffers[buffer], recipe_.buffers[buffer].bytes(call.shape), stream);
  } else if (step.kind == Step::Kind::host) {
    std::array<std::uint64_t, kMaxArgs> values{};
    const auto run_host = [&] {
      hosts_[index]->run(create_values(step, call.shape, values), stream, resolved.addresses.data());
    };
    device_->as_current(std::cref(run_host));  // a reference needs no allocation
  } else {
    device_->launch(resolved.kernel, stream);
  }
}

void Program::launch(const Call& call, Stream stream) const {
  if (call.scalars.size() != recipe_.scalars.size()) throw Error("a launch lacks its recipe's scalars");
  const ShapeView shape = call.shape;
  std::size_t hash = 0;
  for (const std::int64_t size : shape) hash = hash * 31 + static_cast<std::size_t>(size);
  for (const std::int64_t stride : call.strides) hash = hash * 31 + static_cast<std::size_t>(stride);
  Memo& memo = memos_[hash % kMemos];
  const std::unique_lock lock(memo.mutex, std::try_to_lock);
  bool first = true;
  if (!lock) {
    StepCall resolved;
    for (std::size_t index = 0; index < recipe_.steps.size(); ++index) {
      resolve(index, call, first, resolved);
      if (resolved.runs) run(index, call, stream, resolved);
      first &= !resolved.runs;
    }
    return;
  }

  if (!memo.whole || !std::ranges::equal(memo.shape, shape) ||
      !std::ranges::equal(memo.strides, call.strides)) {
    memo.whole = false;
    memo.shape.assign(shape.begin(), shape.end());
    memo.strides.assign(call.strides.begin(), call.strides.end());
    for (std::size_t index = 0; index < recipe_.steps.size(); ++index) {
      resolve(index, call, first, memo.calls[index]);
      first &= !memo.calls[index].runs;
    }
    memo.whole = true;
  }
  for (std::size_t index = 0; index < recipe_.steps.size(); ++index) {
    if (memo.calls[index].runs) run(index, call, stream, memo.calls[index]);
  }
}

Resources Program::resources(ShapeView shape) const {
  Resources most;
  for (std::size_t i = 0; i < functions_.size(); ++i) {
    const Step& step = recipe_.steps[i];
    if (functions_[i] == nullptr || step.when.evaluate(shape) == 0) continue;
    Resources used = modules_[i]->resources(functions_[i]);
    if (used.shared_bytes >= 0) used.shared_bytes += static_cast<int>(count_of(step.smem, shape));
    most = {std::max(most.registers, used.registers), std::max(most.shared_bytes, used.shared_bytes),
            std::max(most.spill_bytes, used.spill_bytes)};
  }
  return most;
}

}  // namespace tilebook

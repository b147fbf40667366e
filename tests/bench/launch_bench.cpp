// What a launch through the library costs the host, beside the bare driver calls for the same kernels.
//
//     launch_bench BOOK OP SHAPE...
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <deque>
#include <tilebook/launch.hpp>

#include "db/lookup/table_data.hpp"
#include "runner/launch/binding.hpp"
#include "runner/launch/memory.hpp"
#include "runner/launch/resident.hpp"

#ifdef TILEBOOK_WITH_CUDA
#include "runner/launch/cuda_driver.hpp"
#endif

namespace {

using namespace tilebook;

// Notes a program's launches with their arguments worked out, to make them again with nothing but the
// driver's call.
class Recorder final : public Device {
 public:
  Recorder(Device& device, const Recipe& recipe, ShapeView shape) : device_(device) {
    for (const Step& step : recipe.steps) {
      if (step.kind == Step::Kind::kernel && step.when.evaluate(shape) != 0) steps_.push_back(&step);
    }
  }

  const DeviceInfo& info() const override { return device_.info(); }
  void* allocate(std::size_t bytes) override { return device_.allocate(bytes); }
  void release(void* memory) noexcept override { device_.release(memory); }
  std::size_t free_memory() override { return device_.free_memory(); }
  void upload(void* target, const void* source, std::size_t bytes) override {
    device_.upload(target, source, bytes);
  }
  void download(void* target, const void* source, std::size_t bytes) override {
    device_.download(target, source, bytes);
  }
  void copy(void* target, const void* source, std::size_t bytes, Stream stream) override {
    device_.copy(target, source, bytes, stream);
  }
  std::unique_ptr<Module> load(std::string_view binary) override { return device_.load(binary); }
  void encode(const TensorMapCall& map, TensorMapBytes& out) override { device_.encode(map, out); }

  void fill(void* target, std::uint8_t byte, std::size_t bytes, Stream stream) override {
    calls.emplace_back([=, this] { device_.fill(target, byte, bytes, stream); });
  }

  void launch(const KernelCall& call, Stream stream) override {
    const Step& step = *steps_.at(arguments_.size());
    Arguments& kept = arguments_.emplace_back();
    for (std::size_t i = 0; i < step.args.size(); ++i) {
      kept.addresses[i] =
          std::memcpy(&kept.values[i], call.args[i], step.args[i].kind == Arg::Kind::tensor_map ? 128 : 8);
    }
    KernelCall again = call;
    again.args = kept.addresses.data();
    calls.push_back(bare(again, stream));
  }

  std::vector<std::function<void()>> calls;

 private:
  struct Arguments {
    std::array<TensorMapBytes, kMaxArgs> values;
    std::array<void*, kMaxArgs> addresses;
  };

  // cuLaunchKernel has no clusters. Those, and other devices, get the device's own launch, which evaluates
  // nothing.
  std::function<void()> bare(const KernelCall& call, Stream stream) {
#ifdef TILEBOOK_WITH_CUDA
    if (info().target.backend == "cuda" && call.cluster == std::array{1U, 1U, 1U}) {
      return [call, stream, &cuda = cuda_driver()] {
        cuda.check(cuda.cuLaunchKernel(static_cast<CUfunction>(call.function), call.grid[0], call.grid[1],
                                       call.grid[2], call.block[0], call.block[1], call.block[2], call.smem,
                                       static_cast<CUstream>(stream), call.args, nullptr),
                   "launching");
      };
    }
#endif
    return [this, call, stream] { device_.launch(call, stream); };
  }

  Device& device_;
  std::vector<const Step*> steps_;
  std::deque<Arguments> arguments_;
};

// Few enough calls that the driver's queue never fills and makes the host wait.
template <class Call>
double host_us(Device& device, const Call& call) {
  constexpr int kCalls = 100;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kCalls; ++i) call();
  const std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
  device.synchronize();
  return taken.count() / kCalls;
}

void compare(const Launcher& launcher, const Shape& shape) {
  Device& device = detail::resident_device(launcher.device().id);
  const std::vector<TensorSpec> specs = launcher.tensors(shape);
  std::vector<Memory> memory;
  std::array<std::vector<Tensor>, 2> weights;
  std::vector<Tensor> tensors;
  detail::Pointers pointers{};
  std::size_t index = 0;
  for (const TensorSpec& spec : specs) {
    if (spec.role == TensorSpec::Role::plain) continue;
    const bool weight = spec.role == TensorSpec::Role::weight;
    for (int copy = 0; copy < (weight ? 2 : 1); ++copy) {
      pointers.at(index) = memory.emplace_back(device, spec.bytes).data();
      device.fill(pointers[index], 0, spec.bytes, device.stream());
      (weight ? weights[copy] : tensors).emplace_back(spec.name, pointers[index], spec.dtype, spec.shape);
    }
    ++index;
  }
  // As in a model, each call has other weights than the last.
  const std::array adopted = {launcher.adopt(launcher.table().layout(), shape, weights[0]),
                              launcher.adopt(launcher.table().layout(), shape, weights[1])};
  std::size_t turn = 0;
  const Memory scratch(device, launcher.prepare(shape));
  const Workspace workspace{scratch.data(), scratch.size()};

  const Choice choice = launcher.table().best(shape).value();
  const detail::TableVariant& variant = *detail::TableData::row_of(choice).variant;
  const detail::ProgramRow& row = *variant.row().program;
  Recorder recorder(device, variant.recipe(), shape);
  const Program program(recorder,
                        {variant.recipe(), std::string(row.binary), std::string(row.host_binary), row.needs});
  detail::bind_workspace(variant.recipe(), shape, workspace, pointers);
  Stream stream = device.stream();
  program.launch(shape, pointers, stream);

  std::array<std::vector<double>, 2> samples;
  for (int round = 0; round < 41; ++round) {
    samples[0].push_back(
        host_us(device, [&] { launcher.launch(shape, adopted[++turn % 2], tensors, workspace, stream); }));
    samples[1].push_back(host_us(device, [&] {
      for (const auto& call : recorder.calls) call();
    }));
  }
  for (std::vector<double>& times : samples) std::ranges::sort(times);
  const double library = samples[0][20];
  const double bare = samples[1][20];
  fmt::print(
      "{:16} {} steps, {} tensor maps: library {:.2f} us, bare {:.2f} us, {:+.2f} us (target: at most +1)  "
      "{}\n",
      format_shape(shape), recorder.calls.size(), variant.recipe().maps.size(), library, bare, library - bare,
      choice.family());
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw Error("usage: launch_bench BOOK OP SHAPE...");
  const Launcher launcher(Book::open(argv[1]), argv[2]);
  for (int i = 3; i < argc; ++i) compare(launcher, parse_shape(argv[i]));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}

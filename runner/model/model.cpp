#include "runner/model/model.hpp"

#include <mutex>

#include "runner/launch/backends.hpp"
#include "runner/model/grid.hpp"
#include "runner/model/ptx/tma.hpp"
#include "runner/model/triton_interpreter.hpp"
#include "variants/core/text.hpp"

namespace tilebook::model {
namespace {

// Its memory is the host's, so the CPU can make its inputs and check its results in place.
class ModelDevice final : public Device {
 public:
  explicit ModelDevice(Target target) : machine_{.target = std::move(target)} {
    const std::string& arch = machine_.target.arch;
    info_ = {.id = "model:" + arch,
             .name = "Instruction model of " + arch,
             .target = machine_.target,
             .memory = host_->info().memory};
  }

  const DeviceInfo& info() const override { return info_; }

  void* allocate(std::size_t bytes) override {
    void* memory = host_->allocate(bytes);
    machine_.memory.add(memory, bytes);
    return memory;
  }

  void release(void* memory) noexcept override {
    machine_.memory.remove(memory);
    host_->release(memory);
  }

  std::size_t free_memory() override { return host_->free_memory(); }
  void upload(void* target, const void* source, std::size_t bytes) override {
    host_->upload(target, source, bytes);
  }
  void download(void* target, const void* source, std::size_t bytes) override {
    host_->download(target, source, bytes);
  }
  void copy(void* target, const void* source, std::size_t bytes, Stream stream) override {
    host_->copy(target, source, bytes, stream);
  }

  void fill(void* target, std::uint8_t byte, std::size_t bytes, Stream stream) override {
    machine_.memory.begin_launch();  // nothing overlaps it
    host_->fill(target, byte, bytes, stream);
  }

  std::unique_ptr<Module> load(std::string_view binary) override {
    if (TritonInterpreter::takes(binary)) return triton_.load(binary);
    return std::make_unique<KernelModule>(binary);
  }
  void encode(const TensorMapCall& map, TensorMapBytes& out) override {
    encode_tensor_map(map, machine_.target, out);
  }

  void launch(const KernelCall& call, Stream /*stream*/) override {
    machine_.memory.begin_launch();
    machine_.statistics = {};
    interpreted_ = triton_.holds(call.function);
    if (interpreted_) return triton_.launch(call, checked_);
    Grid(machine_, *static_cast<const Kernel*>(call.function), call).run();
  }

  void begin_check(std::span<const std::span<std::byte>> buffers, std::uint64_t seed) override {
    machine_.memory = {};
    checked_.assign(buffers.begin(), buffers.end());
    for (const std::span<std::byte> buffer : buffers) machine_.memory.add(buffer.data(), buffer.size());
    machine_.random.seed(seed);
  }

  std::string remarks() const override {
    if (interpreted_) return "in Triton's interpreter";
    const Statistics& seen = machine_.statistics;
    const std::string guesses =
        seen.guesses == 0 ? "" : fmt::format("; {} undocumented results drawn at random", seen.guesses);
    return fmt::format("{} blocks, {} resident; most loads in flight in a block: {} ({} bytes){}",
                       seen.blocks, seen.resident_blocks, seen.loads_in_flight, seen.bytes_in_flight,
                       guesses);
  }

  std::unique_ptr<Batch> record(std::function<void(Stream)> /*launches*/) override {
    throw Error("the instruction model gives no times");
  }

 private:
  std::unique_ptr<Device> host_ = open_device("cpu");
  Machine machine_;
  DeviceInfo info_;
  TritonInterpreter triton_;
  std::vector<std::span<std::byte>> checked_;
  bool interpreted_ = false;  // the last launch
};

std::unique_ptr<Device> open_model(std::string_view arch) {
  if (!arch.starts_with("sm_") && !arch.starts_with("gfx9"))
    throw Error("there is no instruction model of " + quote(arch) + "; try model:sm_90a or model:gfx950");
  Target target = target_for_arch(arch);
  target.model = true;
  return std::make_unique<ModelDevice>(target);
}

}  // namespace

void register_backend() {
  static std::once_flag once;
  std::call_once(once, [] { add_backend({"model", [] { return std::vector<DeviceInfo>(); }, open_model}); });
}

}  // namespace tilebook::model

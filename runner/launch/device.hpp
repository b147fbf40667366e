#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "variants/core/recipe.hpp"
#include "variants/core/target.hpp"

namespace tilebook {

struct DeviceInfo {
  std::string id;      // as `--device` takes it: cuda:0
  std::string name;    // the book's key: the model with its SM or thread count
  std::string driver;  // its version
  Target target;
  std::int64_t memory = 0;  // bytes
};

/// What may have disturbed a time. It is only ever read.
struct DeviceHealth {
  std::string throttling;  // the reasons, empty if none
  int other_processes = 0;
  int clock_mhz = 0;
};

/// A CUstream or hipStream_t. The CPU ignores it.
using Stream = void*;

/// One kernel launch, with every expression evaluated.
struct KernelCall {
  void* function = nullptr;  // from Module::function
  std::array<unsigned, 3> grid{}, block{}, cluster{};
  unsigned smem = 0;
  unsigned threads = 0;  // CPU: at most this many, or all if 0
  bool overlap = false;
  void** args = nullptr;  // the address of each argument
};

/// A TensorMapSpec with every expression evaluated.
struct TensorMapCall {
  void* base = nullptr;
  DType dtype = DType::u8;
  unsigned rank = 0;
  std::array<std::uint64_t, kMaxMapRank> shape{}, strides{};
  std::array<unsigned, kMaxMapRank> box{};
  unsigned swizzle = 0;
  unsigned l2_promotion = 0;
};

struct alignas(128) TensorMapBytes {
  std::byte opaque[128];
};

/// What a kernel takes from its multiprocessor; -1 where that is not known.
struct Resources {
  int registers = -1;
  int shared_bytes = -1;  // static
  int spill_bytes = -1;   // local memory for each thread
};

/// A loaded binary.
class Module {
 public:
  virtual ~Module() = default;

  /// The kernel, ready for as much shared memory as the device has.
  virtual void* function(const std::string& symbol) = 0;
  virtual Resources resources(void* /*function*/) { return {}; }
};

/// Launches that can be run again and again: a graph on a GPU.
class Batch {
 public:
  virtual ~Batch() = default;

  /// Runs them after the work on the device's own stream, waits, and gives the microseconds that they took.
  virtual double run_us() = 0;
};

/// Allocates, copies, loads and launches. Every failure is an Error.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  virtual DeviceHealth health() { return {}; }

  /// Makes it the calling thread's device for good, so that libraries in host steps use it too.
  virtual void make_current() {}

  /// Aligned to 256 bytes at least.
  virtual void* allocate(std::size_t bytes) = 0;
  virtual void release(void* memory) noexcept = 0;
  virtual std::size_t free_memory() = 0;

  /// These two follow the work on the device's own stream, and wait.
  virtual void upload(void* target, const void* source, std::size_t bytes) = 0;
  virtual void download(void* target, const void* source, std::size_t bytes) = 0;

  virtual void copy(void* target, const void* source, std::size_t bytes, Stream stream) = 0;
  virtual void fill(void* target, std::uint8_t byte, std::size_t bytes, Stream stream) = 0;

  /// Fills with zeros, in a way that a captured graph replays rightly.
  virtual void clear(void* target, std::size_t bytes, Stream stream) { fill(target, 0, bytes, stream); }

  virtual std::unique_ptr<Module> load(std::string_view binary) = 0;
  virtual void encode(const TensorMapCall& map, TensorMapBytes& out);
  virtual void launch(const KernelCall& call, Stream stream) = 0;

  /// For host steps, whose libraries work on the calling thread's current GPU.
  virtual void as_current(const std::function<void()>& action) { action(); }

  /// For the instruction model: the only memory that the next launches may touch, and the seed of their
  /// schedule.
  virtual void begin_check(std::span<const std::span<std::byte>> /*buffers*/, std::uint64_t /*seed*/) {}

  /// What the instruction model saw of the last launch.
  virtual std::string remarks() const { return {}; }

  /// The device's own stream, and a wait for all work on it.
  virtual Stream stream() { return nullptr; }
  virtual void synchronize() {}

  /// A GPU calls `launches` once, now, and replays them. The default calls it on each run, by the host's
  /// clock.
  virtual std::unique_ptr<Batch> record(std::function<void(Stream)> launches);
};

/// Opens "cpu", "cuda:N" and so on.
std::unique_ptr<Device> open_device(std::string_view id);

struct DeviceList {
  std::vector<DeviceInfo> devices;  // GPUs first, the CPU last
  std::vector<std::string> notes;   // why a back end has none
};

/// Describes this machine's devices. It loads GPU drivers but opens no context.
DeviceList list_devices();

}  // namespace tilebook

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <tilebook/error.hpp>

#include "runner/launch/backends.hpp"
#include "runner/launch/library.hpp"
#include "runner/launch/thread_pool.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

// tilebook::Block of <tilebook/kernel.hpp>. Stored binaries depend on this order.
struct GridPoint {
  unsigned x, y, z, grid_x, grid_y, grid_z;
  int thread;
};

std::int64_t number_in(const char* path) {
  std::int64_t number = 0;
  return std::ifstream(path) >> number ? number : INT64_MAX;
}

std::int64_t total_memory() {
  return std::min({sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), number_in("/sys/fs/cgroup/memory.max"),
                   number_in("/sys/fs/cgroup/memory/memory.limit_in_bytes")});
}

DeviceInfo describe() {
  DeviceInfo info{.id = "cpu",
                  .name = cpu_property("model name"),
                  .target = target_for_arch("cpu"),
                  .memory = total_memory()};
  if (info.name.empty()) info.name = info.target.arch;
  const std::int64_t threads = info.target[Limit::threads];
  info.name += " (" + std::to_string(threads) + (threads == 1 ? " thread)" : " threads)");
  return info;
}

class CpuModule final : public Module {
 public:
  explicit CpuModule(std::string_view binary) : library_(Library::from_bytes(binary)) {}
  void* function(const std::string& symbol) override { return library_.symbol(symbol); }

 private:
  Library library_;
};

class CpuDevice final : public Device {
 public:
  ~CpuDevice() override {
    if (!pool_.load()->is_inherited()) delete pool_.load();
  }

  const DeviceInfo& info() const override { return info_; }

  void* allocate(std::size_t bytes) override {
    constexpr std::size_t kHugePage = 2 << 20;
    void* memory = nullptr;
    // Linux promises memory that it lacks, and kills whoever touches it.
    if ((bytes >= kHugePage && bytes > free_memory()) ||
        posix_memalign(&memory, bytes >= kHugePage ? kHugePage : 256, std::max<std::size_t>(bytes, 1)) != 0) {
      throw Error("out of memory: cannot allocate " + std::to_string(bytes) + " bytes");
    }
    if (bytes >= kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
  }

  void release(void* memory) noexcept override { std::free(memory); }

  std::size_t free_memory() override {
    std::ifstream file("/proc/meminfo");
    std::int64_t kib = 0;
    for (std::string word; file >> word;) {
      if (word == "MemAvailable:" && file >> kib) return std::min(kib * 1024, info_.memory);
    }
    return info_.memory;
  }

  void upload(void* target, const void* source, std::size_t bytes) override {
    std::memcpy(target, source, bytes);
  }
  void download(void* target, const void* source, std::size_t bytes) override {
    std::memcpy(target, source, bytes);
  }
  void copy(void* target, const void* source, std::size_t bytes, Stream /*stream*/) override {
    std::memcpy(target, source, bytes);
  }
  void fill(void* target, std::uint8_t byte, std::size_t bytes, Stream /*stream*/) override {
    std::memset(target, byte, bytes);
  }

  std::unique_ptr<Module> load(std::string_view binary) override {
    return std::make_unique<CpuModule>(binary);
  }

  void launch(const KernelCall& call, Stream /*stream*/) override {
    const double points = static_cast<double>(call.grid[0]) * call.grid[1] * call.grid[2];
    if (points > INT32_MAX) throw Error("a grid has more than 2^31 points");
    const auto task = [](const void* context, std::uint32_t index, int thread) {
      const auto& [function, grid, block, cluster, smem, threads, overlap, args] =
          *static_cast<const KernelCall*>(context);
      const GridPoint point{
          index % grid[0], index / grid[0] % grid[1], index / grid[0] / grid[1], grid[0], grid[1], grid[2],
          thread};
      reinterpret_cast<void (*)(const GridPoint*, void**)>(function)(&point, args);
    };
    pool().run(task, &call, static_cast<std::uint32_t>(points), call.threads);
  }

 private:
  std::unique_ptr<ThreadPool> make_pool() const {
    return std::make_unique<ThreadPool>(static_cast<int>(info_.target[Limit::threads]));
  }

  // A forked child leaves its parent's pool as the fork found it, perhaps in mid-run, and starts its own.
  ThreadPool& pool() {
    ThreadPool* pool = pool_.load();
    if (!pool->is_inherited()) return *pool;
    std::unique_ptr<ThreadPool> own = make_pool();
    return pool_.compare_exchange_strong(pool, own.get()) ? *own.release() : *pool;
  }

  DeviceInfo info_ = describe();
  std::atomic<ThreadPool*> pool_{make_pool().release()};
};

}  // namespace

Backend cpu_backend() {
  return {"cpu", [] { return std::vector{describe()}; },
          [](std::string_view suffix) -> std::unique_ptr<Device> {
            device_index("cpu", suffix, 1);
            return std::make_unique<CpuDevice>();
          }};
}

}  // namespace tilebook

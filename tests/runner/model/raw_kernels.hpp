// Launches the kernels of a source on any device, with no op or family around them.
#pragma once

#include <algorithm>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "runner/compile/compiler.hpp"
#include "runner/launch/device.hpp"
#include "runner/launch/memory.hpp"
#include "runner/model/model.hpp"
#include "variants/space/registry.hpp"

namespace tilebook::test {

inline std::string test_kernel(const std::string& name) {
  return TILEBOOK_SOURCE_DIR "/tests/runner/model/kernels/" + name;
}

inline CompileJob job_for(const std::string& source, const std::string& arch) {
  return {.arch = arch,
          .prelude = "#include <tilebook/kernel.hpp>\n",
          .source = source,
          .include = {builtin_kernels() / "include"}};
}

/// The first device with this architecture, or "".
inline std::string find_gpu(const std::string& arch) {
  static const std::vector<DeviceInfo> devices = list_devices().devices;
  const auto found =
      std::ranges::find_if(devices, [&](const DeviceInfo& each) { return each.target.arch == arch; });
  return found != devices.end() ? found->id : "";
}

class RawKernels {
 public:
  RawKernels(const std::string& device_id, const std::string& source, const std::vector<std::string>& names) {
    model::register_backend();
    device_ = open_device(device_id);
    const Target& target = device_->info().target;
    CompileJob job = job_for(source, target.arch);
    job.entries = names;
    const Binary binary = find_compiler(target.model              ? "model"
                                        : target.backend == "hip" ? "clang"
                                                                  : "nvrtc")
                              .compile(job);
    if (!binary.ok) throw Error(binary.log);
    module_ = device_->load(binary.bytes);
    for (std::size_t i = 0; i < names.size(); ++i)
      functions_[names[i]] = module_->function(binary.symbols[i]);
  }

  /// Loaded once and never destroyed: a driver may be gone before the program's statics are.
  static RawKernels& of(const std::string& device_id, const std::string& file,
                        const std::vector<std::string>& names) {
    static auto& loaded = *new std::map<std::string, RawKernels>;
    return loaded.try_emplace(device_id + file, device_id, test_kernel(file), names).first->second;
  }

  Device& device() { return *device_; }

  template <class T>
  Memory upload(const std::vector<T>& values) {
    Memory memory(*device_, values.size() * sizeof(T));
    device_->upload(memory.data(), values.data(), memory.size());
    return memory;
  }

  template <class T>
  std::vector<T> download(const Memory& memory) {
    std::vector<T> values(memory.size() / sizeof(T));
    device_->download(values.data(), memory.data(), memory.size());
    return values;
  }

  /// Takes the sizes from `call`, and waits for the kernel.
  template <class... Args>
  void launch(const std::string& name, KernelCall call, Args... args) {
    void* addresses[] = {&args..., nullptr};
    call.function = functions_.at(name);
    call.args = addresses;
    device_->launch(call, device_->stream());
    device_->synchronize();
  }

  /// What a kernel writes to its last argument.
  template <class... Args>
  std::vector<std::uint32_t> words_from(const std::string& name, const KernelCall& call, std::size_t count,
                                        Args... args) {
    const Memory out = upload(std::vector<std::uint32_t>(count, 0xDEAD));
    launch(name, call, args..., out.data());
    return download<std::uint32_t>(out);
  }

 private:
  std::unique_ptr<Device> device_;
  std::unique_ptr<Module> module_;
  std::map<std::string, void*> functions_;
};

inline KernelCall sizes(unsigned blocks, unsigned threads, unsigned smem = 0, unsigned cluster = 1) {
  return {.grid = {blocks, 1, 1}, .block = {threads, 1, 1}, .cluster = {cluster, 1, 1}, .smem = smem};
}

}  // namespace tilebook::test

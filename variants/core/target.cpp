#include "variants/core/target.hpp"

#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

struct Chip {
  std::string_view arch;
  int cc, sms, smem_kib, smem_per_sm_kib, max_cluster, cache_mib;
};

constexpr Chip kChips[] = {{"sm_80", 80, 108, 163, 164, 1, 40},      // A100
                           {"sm_86", 86, 72, 99, 100, 1, 6},         // A10
                           {"sm_87", 87, 16, 163, 164, 1, 4},        // Jetson AGX Orin
                           {"sm_89", 89, 142, 99, 100, 1, 96},       // L40S
                           {"sm_90a", 90, 132, 227, 228, 8, 50},     // H100
                           {"sm_100a", 100, 148, 227, 228, 8, 126},  // B200
                           {"sm_103a", 103, 148, 227, 228, 8, 126},  // B300
                           {"sm_110a", 110, 20, 227, 228, 8, 32},    // Jetson AGX Thor
                           {"sm_120a", 120, 170, 99, 100, 8, 96},    // RTX 5090
                           {"sm_121a", 121, 48, 99, 100, 8, 24},     // GB10
                           {"gfx90a", 0, 104, 64, 64, 1, 8},         // MI210
                           {"gfx942", 0, 304, 64, 64, 1, 256},       // MI300X
                           {"gfx950", 0, 256, 160, 160, 1, 256},     // MI355X
                           {"gfx1100", 0, 96, 64, 64, 1, 96},        // RX 7900 XTX
                           {"gfx1200", 0, 32, 64, 64, 1, 32},        // RX 9060 XT
                           {"gfx1201", 0, 64, 64, 64, 1, 64}};       // RX 9070 XT

// sm_103a is the compute capability 103 with the suffix `a`.
struct CudaArch {
  std::int64_t cc;
  std::string_view suffix;
};

std::optional<CudaArch> parse_cuda_arch(std::string_view arch) {
  if (!arch.starts_with("sm_")) return std::nullopt;
  const std::size_t end = std::min(arch.find_first_not_of("0123456789", 3), arch.size());
  const CudaArch parsed{parse_integer(arch.substr(3, end - 3)).value_or(0), arch.substr(end)};
  const bool exists = parsed.suffix.empty()  ? parsed.cc >= 10
                      : parsed.suffix == "a" ? parsed.cc >= 90
                                             : parsed.suffix == "f" && parsed.cc >= 100;
  return exists ? std::optional(parsed) : std::nullopt;
}

std::string first_line(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

std::int64_t last_level_cache() {
  std::int64_t largest = 0;
  for (int index = 0; index < 8; ++index) {
    const std::string size =
        first_line("/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index) + "/size");
    const std::int64_t unit = size.ends_with('M') ? 1 << 20 : 1 << 10;
    largest = std::max(largest, parse_integer(size.substr(0, size.size() - 1)).value_or(0) * unit);
  }
  return largest > 0 ? largest : 32 << 20;
}

std::int64_t pool_threads() {
  if (const char* setting = std::getenv("TILEBOOK_THREADS")) {
    const std::int64_t threads = parse_integer(setting).value_or(0);
    if (threads < 1 || threads > 1024)
      throw Error("TILEBOOK_THREADS is " + quote(setting) + ", not 1 to 1024");
    return threads;
  }
  return usable_cores();
}

Target cpu_target() {
  utsname system{};
  uname(&system);
  Target target{.backend = "cpu", .arch = system.machine};
  target[Limit::cache] = last_level_cache();
  target[Limit::threads] = pool_threads();
  target[Limit::avx2] = cpu_has("avx2") && cpu_has("fma") && cpu_has("f16c");
  target[Limit::avx512] =
      cpu_has("avx512f") && cpu_has("avx512bw") && cpu_has("avx512dq") && cpu_has("avx512vl");
  target[Limit::vnni] = target[Limit::avx512] != 0 && cpu_has("avx512vnni");
  return target;
}

}  // namespace

int usable_cores() {
  cpu_set_t allowed;
  std::int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  const std::string limit = first_line("/sys/fs/cgroup/cpu.max");  // "QUOTA PERIOD" in a container
  if (const auto fields = split(limit, ' '); fields.size() == 2) {
    const auto quota = parse_integer(fields[0]);
    const std::int64_t period = parse_integer(fields[1]).value_or(0);
    if (quota && period > 0) cores = std::clamp<std::int64_t>(*quota / period, 1, cores);
  }
  return static_cast<int>(cores);
}

Target target_for_arch(std::string_view arch) {
  if (arch == "cpu") return cpu_target();
  const auto cuda = parse_cuda_arch(arch);
  std::string known = "cpu";
  for (const Chip& chip : kChips) {
    known += ", " + std::string(chip.arch);
    if (cuda ? cuda->cc != chip.cc : arch != chip.arch) continue;
    Target target{.backend = chip.cc != 0 ? "cuda" : "hip", .arch = std::string(arch)};
    target[Limit::sms] = chip.sms;
    target[Limit::smem] = chip.smem_kib * 1024;
    target[Limit::smem_per_sm] = chip.smem_per_sm_kib * 1024;
    target[Limit::max_block] = 1024;
    target[Limit::warp] = arch.starts_with("gfx9") ? 64 : 32;
    target[Limit::max_cluster] = chip.max_cluster;
    target[Limit::cc] = chip.cc;
    target[Limit::cache] = std::int64_t{chip.cache_mib} << 20;
    return target;
  }
  throw Error("unknown architecture " + quote(arch) + "; there are " + known);
}

std::string cpu_property(std::string_view key) {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(':');
    if (colon != std::string::npos && trim(std::string_view(line).substr(0, colon)) == key) {
      return std::string(trim(std::string_view(line).substr(colon + 1)));
    }
  }
  return {};
}

bool cpu_has(std::string_view feature) {
  // Linux and the compilers spell features alike, but for punctuation: avx512_vnni, sse4.2.
  const auto bare = [](std::string text) {
    std::erase_if(text, [](char c) { return c == '_' || c == '.'; });
    return " " + text + " ";
  };
  static const std::string flags = bare(cpu_property("flags"));
  return flags.find(bare(std::string(feature))) != std::string::npos;
}

bool is_cuda_arch(std::string_view arch) { return parse_cuda_arch(arch).has_value(); }

bool arch_matches(std::string_view wanted, std::string_view arch) {
  if (wanted == arch) return true;
  const auto lowest = parse_cuda_arch(wanted);
  const auto given = parse_cuda_arch(arch);
  if (!lowest || !given || given->cc < lowest->cc) return false;
  // A target with no suffix is compiled without the instructions of its family.
  if (lowest->suffix == "f") return given->cc / 10 == lowest->cc / 10 && !given->suffix.empty();
  return lowest->suffix.empty();
}

// clang 20 and 22 move a scaled MFMA into the branch that uses its result, where lanes that it reads are
// masked (llvm-project pull request 178627). This turns off the pass that does so.
std::vector<std::string> required_options(const Target& target) {
  if (target.arch != "gfx950") return {};
  return {"-mllvm", "-disable-machine-sink"};
}

}  // namespace tilebook

#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tilebook {

/// What expressions see as `device.*`, in the order of kLimitNames.
enum class Limit {
  sms,
  smem,
  smem_per_sm,
  max_block,
  warp,
  max_cluster,
  cc,
  cache,
  threads,
  avx2,
  avx512,
  vnni
};

inline constexpr std::array<std::string_view, 12> kLimitNames = {
    "sms", "smem",  "smem_per_sm", "max_block", "warp",   "max_cluster",
    "cc",  "cache", "threads",     "avx2",      "avx512", "vnni"};

/// All that enumerating and compiling need to know of a device.
struct Target {
  std::string backend;  // of the families that it runs: cpu, cuda or hip
  std::string arch;     // sm_90a, gfx950, x86_64
  bool model = false;   // the instruction model stands in for the chip
  std::array<std::int64_t, kLimitNames.size()> limits{};

  std::int64_t& operator[](Limit limit) { return limits[static_cast<std::size_t>(limit)]; }
  std::int64_t operator[](Limit limit) const { return limits[static_cast<std::size_t>(limit)]; }
};

/// The limits of the best-known chip of a GPU architecture, or of this machine for "cpu".
Target target_for_arch(std::string_view arch);

/// The cores that this process may use, by its affinity and its container's quota.
int usable_cores();

/// A line of /proc/cpuinfo, such as "model name"; empty if there is none.
std::string cpu_property(std::string_view key);

/// Whether this CPU has a vector extension, named as in the compiler's `-m` options.
bool cpu_has(std::string_view feature);

/// Whether this is spelt as an NVIDIA architecture is: sm_80, sm_90a or sm_100f.
bool is_cuda_arch(std::string_view arch);

/// Whether a family that says `arch = [wanted]` runs on `arch`.
bool arch_matches(std::string_view wanted, std::string_view arch);

/// Compiler options without which right source may become wrong code for this target.
std::vector<std::string> required_options(const Target& target);

}  // namespace tilebook

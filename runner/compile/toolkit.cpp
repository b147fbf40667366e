#include "runner/compile/toolkit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "runner/compile/compile_pool.hpp"
#include "runner/compile/triton_plan.hpp"

namespace tilebook {
namespace {

struct FirstRelease {
  std::string_view arch;
  Release release;
};

// CUDA 12.0 knows the architectures before these.
constexpr FirstRelease kFirstReleases[] = {{"sm_100f", {12, 9}}, {"sm_100", {12, 8}}, {"sm_101", {12, 8}},
                                           {"sm_103", {12, 9}},  {"sm_110", {13, 0}}, {"sm_120f", {12, 9}},
                                           {"sm_120", {12, 8}},  {"sm_121", {12, 9}}};

Release release_for(const std::string& arch) {
  const auto* first = std::ranges::find_if(
      kFirstReleases, [&](const FirstRelease& each) { return arch.starts_with(each.arch); });
  return first == std::end(kFirstReleases) ? Release{} : first->release;
}

// A compiler that tells no release is given the benefit of the doubt.
std::string shortfall(Release needed, std::string_view version) {
  if (needed == Release{}) return "";
  version.remove_prefix(std::min(version.find_first_of("0123456789"), version.size()));
  const auto found = parse_release(version.substr(0, version.find_first_not_of("0123456789.")));
  if (!found || *found >= needed) return "";
  return fmt::format("needs CUDA {}.{} or later, and the toolkit is {}.{}", needed.major, needed.minor,
                     found->major, found->minor);
}

bool has_host_compiler(CompilePool& compilers) try {
  compilers.version("host");
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace

void require_toolkit_for(const std::string& arch, const std::string& version) {
  if (const std::string reason = shortfall(release_for(arch), version); !reason.empty())
    throw Error(fmt::format("{} {}; install a newer one, and set CUDA_HOME to it", arch, reason));
}

std::string why_too_old(const Family& family, const std::string& version) {
  return shortfall(family.toolkit, version);
}

Buildable toolkit_filter() {
  struct State {
    CompilePool compilers{0};
    std::set<std::string> named;
    std::optional<std::string> why_no_triton;
  };
  return [state = std::make_shared<State>()](const Family& family, const Target& target) {
    const auto passes = [&](const std::string& reason) {
      if (!reason.empty() && state->named.insert(family.name).second)
        fmt::print(stderr, "{} is left out: it {}\n", family.name, reason);
      return reason.empty();
    };
    // GPU kernels need no compiler for the host, so a sweep does without a baseline that does.
    if (family.role == Role::baseline && !family.host_source.empty() && !has_host_compiler(state->compilers))
      return passes("needs a C++ compiler for the host");
    if (family.is_triton() && !is_precompiled(family)) {
      if (!state->why_no_triton) state->why_no_triton = why_no_triton();
      return passes(*state->why_no_triton);
    }
    if (family.toolkit == Release{} || target.model) return true;
    std::string version;
    try {
      version = state->compilers.version(family.compiler.empty() ? "nvrtc" : family.compiler);
      require_toolkit_for(target.arch, version);
    } catch (const Error&) {
      return true;  // nothing can be built then, and the first attempt says why
    }
    return passes(why_too_old(family, version));
  };
}

}  // namespace tilebook

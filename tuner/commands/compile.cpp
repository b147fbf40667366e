#include <fmt/core.h>

#include <algorithm>

#include "runner/compile/builder.hpp"
#include "runner/compile/launched_kernels.hpp"
#include "runner/measure/session.hpp"
#include "tuner/commands/command.hpp"
#include "tuner/commands/kernel_messages.hpp"
#include "tuner/text/output.hpp"
#include "variants/core/hash.hpp"
#include "variants/core/text.hpp"
#include "variants/source/files.hpp"

namespace tilebook {
namespace {

// Named by their contents, so that variants which share a binary share a file. Triton makes one for each
// step.
std::vector<std::string> save(const std::filesystem::path& folder, const Variant& variant,
                              const Target& target, const std::string& binary) {
  const char* extension = target.backend == "cuda" ? "cubin" : target.backend == "hip" ? "hsaco" : "so";
  std::filesystem::create_directories(folder);
  std::vector<std::string> files;
  for (const std::string_view module : modules_of(binary)) {
    files.push_back(
        folder / fmt::format("{}-{}.{}", variant.family->name, hash_of({module}).substr(0, 12), extension));
    write_file(files.back(), module);
  }
  return files;
}

using Amounts = std::vector<std::pair<const char*, int>>;

Amounts amd_resources(const std::vector<KernelNotes>& kernels) {
  if (kernels.empty()) return {};
  const auto most = [&](int KernelNotes::* field) { return std::ranges::max(kernels, {}, field).*field; };
  return {{"vgprs", most(&KernelNotes::vgprs)},
          {"agprs", most(&KernelNotes::agprs)},
          {"sgprs", most(&KernelNotes::sgprs)},
          {"lds_bytes", most(&KernelNotes::lds_bytes)},
          {"scratch_bytes", most(&KernelNotes::scratch_bytes)},
          {"spills", most(&KernelNotes::spills)}};
}

Amounts nvidia_resources(const std::vector<CubinKernel>& kernels) {
  if (kernels.empty()) return {};
  const auto most = [&](int CubinKernel::* field) { return std::ranges::max(kernels, {}, field).*field; };
  return {{"registers", most(&CubinKernel::registers)}, {"spill_bytes", most(&CubinKernel::spill_bytes)}};
}

// The most that any of the variant's kernels takes at this shape.
Amounts resources_of(const Built& built, const Target& target, ShapeView shape) {
  if (!built.error.empty()) return {};
  return target.arch.starts_with("sm_") ? nvidia_resources(launched_nvidia_kernels(built.image, shape))
                                        : amd_resources(launched_amd_kernels(built.image, shape));
}

int run(const Arguments& arguments) {
  const auto registry = load_registry(arguments);
  const Op& op = registry->op(arguments.required("op"));
  const Shape shape = read_shape(arguments, op);
  const Target target = read_target(arguments);
  const std::vector<Variant> variants = choose_variants(arguments, *registry, op, target, shape);
  if (variants.empty()) return kFailed;

  Builder builder;
  std::size_t compiled = 0;
  std::size_t failed = 0;
  Json objects = Json::array();
  WarningPrinter warnings;
  builder.build_each(
      variants, target, shape, [&](const Variant& variant, const BuildPlan& /*plan*/, const Built& built) {
        const bool ok = built.error.empty();
        const std::string& binary = built.image.binary;
        const std::string_view status = status_name(ok ? Status::ok : outcome_of(built).status);
        const std::vector<std::string> files = ok && !binary.empty() && arguments.has("out")
                                                   ? save(arguments.text("out"), variant, target, binary)
                                                   : std::vector<std::string>();
        compiled += ok ? 1 : 0;
        failed += ok || !built.fits ? 0 : 1;
        const auto resources = resources_of(built, target, shape);
        warnings.show(variant.name(), built);
        if (arguments.has("json")) {
          objects.push_back({{"op", op.name},
                             {"shape", format_shape(shape)},
                             {"arch", target.arch},
                             {"family", variant.family->name},
                             {"params", params_json(variant.params())},
                             {"status", status},
                             {"message", built.error},
                             {"warnings", built.warnings},
                             {"binary", hash_of({binary})},
                             {"file", files.empty() ? "" : files.front()},
                             {"files", files}});
          for (const auto& [name, amount] : resources) objects.back()[name] = amount;
        } else {
          std::string used;
          for (const auto& [name, amount] : resources)
            used += fmt::format("{}{}={}", used.empty() ? "  " : " ", name, amount);
          fmt::print("{}  {}{}{}{}{}\n", status, variant.name(), used,
                     !ok             ? ": "
                     : files.empty() ? ""
                                     : "  ",
                     built.error, join(files, " "));
        }
      });
  if (arguments.has("json")) fmt::print("{}", format_json(objects));
  flush_output();
  fmt::print(stderr, "{} of {} compiled for {}\n", compiled, variants.size(), target.arch);
  return failed == 0 && compiled > 0 ? kDone : kFailed;
}

const Registration kCommand(
    {"compile", "compile variants for an architecture, with no GPU",
     "--op OP --shape SHAPE --arch ARCH [OPTIONS]",
     "--op mxfp4_gemm --shape 16x2112x7168 --arch sm_90a --sample 8 --out cubins",
     common_options({"op", "shape", "trait", "family", "where", "layout", "variant", "sample", "seed",
                     "kernels", "json"},
                    {{"arch", "ARCH",
                      "sm_80, sm_90a, sm_100a, gfx950, cpu ... (default: the first GPU's, else cpu)"},
                     {"out", "DIR", "write the binaries here"}}),
     run});

}  // namespace
}  // namespace tilebook

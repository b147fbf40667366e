#include <fmt/core.h>

#include <algorithm>

#include "runner/compile/builder.hpp"
#include "runner/compile/code_object.hpp"
#include "tuner/commands/command.hpp"
#include "tuner/text/output.hpp"
#include "variants/core/hash.hpp"
#include "variants/source/files.hpp"

namespace tilebook {
namespace {

// Named by its contents, so that variants which share a binary share a file.
std::string save(const std::filesystem::path& folder, const Variant& variant, const std::string& binary) {
  const std::string& backend = variant.family->backend;
  const char* extension = backend == "cuda" ? "cubin" : backend == "hip" ? "hsaco" : "so";
  const std::filesystem::path file =
      folder / fmt::format("{}-{}.{}", variant.family->name, hash_of({binary}).substr(0, 12), extension);
  std::filesystem::create_directories(folder);
  write_file(file, binary);
  return file;
}

// Of each launch at this shape, with its dynamic LDS. Only AMD's code objects have notes.
std::vector<KernelNotes> launched_kernels(const ProgramImage& image, ShapeView shape) {
  std::vector<KernelNotes> launched;
  for (const KernelNotes& kernel : read_kernel_notes(image.binary)) {
    for (const Step& step : image.recipe.steps) {
      if (step.symbol == kernel.symbol && step.when.evaluate(shape) != 0)
        launched.emplace_back(kernel).lds_bytes += static_cast<int>(step.smem.evaluate(shape));
    }
  }
  return launched;
}

// The most that any of them takes.
std::vector<std::pair<const char*, int>> resources_of(const std::vector<KernelNotes>& kernels) {
  if (kernels.empty()) return {};
  const auto most = [&](int KernelNotes::* field) { return std::ranges::max(kernels, {}, field).*field; };
  return {{"vgprs", most(&KernelNotes::vgprs)},
          {"agprs", most(&KernelNotes::agprs)},
          {"sgprs", most(&KernelNotes::sgprs)},
          {"lds_bytes", most(&KernelNotes::lds_bytes)},
          {"scratch_bytes", most(&KernelNotes::scratch_bytes)},
          {"spills", most(&KernelNotes::spills)}};
}

int run(const Arguments& arguments) {
  const auto registry = load_registry(arguments);
  const Op& op = registry->op(arguments.required("op"));
  const Shape shape = read_shape(arguments, op);
  const Target target = read_target(arguments);
  const std::vector<Variant> variants = choose_variants(arguments, *registry, op, target, shape);
  if (variants.empty()) return kFailed;

  Builder builder;
  std::size_t failed = 0;
  Json objects = Json::array();
  builder.build_each(
      variants, target, shape, [&](const Variant& variant, const BuildPlan& /*plan*/, const Built& built) {
        const bool ok = built.error.empty();
        const std::string& binary = built.image.binary;
        const std::string_view status = status_name(ok ? Status::ok : Status::compile_error);
        const std::string file =
            ok && !binary.empty() && arguments.has("out") ? save(arguments.text("out"), variant, binary) : "";
        failed += ok ? 0 : 1;
        const auto resources = resources_of(launched_kernels(built.image, shape));
        if (arguments.has("json")) {
          objects.push_back({{"op", op.name},
                             {"shape", format_shape(shape)},
                             {"arch", target.arch},
                             {"family", variant.family->name},
                             {"params", params_json(variant.params())},
                             {"status", status},
                             {"message", built.error},
                             {"binary", hash_of({binary})},
                             {"file", file}});
          for (const auto& [name, amount] : resources) objects.back()[name] = amount;
        } else {
          std::string used;
          for (const auto& [name, amount] : resources)
            used += fmt::format("{}{}={}", used.empty() ? "  " : " ", name, amount);
          fmt::print("{}  {}{}{}{}{}\n", status, variant.name(), used,
                     !ok            ? ": "
                     : file.empty() ? ""
                                    : "  ",
                     built.error, file);
        }
      });
  if (arguments.has("json")) fmt::print("{}", format_json(objects));
  fmt::print(stderr, "{} of {} compiled for {}\n", variants.size() - failed, variants.size(), target.arch);
  return failed == 0 ? kDone : kFailed;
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

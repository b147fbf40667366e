#include <fmt/core.h>

#include "tuner/commands/command.hpp"
#include "tuner/text/output.hpp"

namespace tilebook {
namespace {

int run(const Arguments& arguments) {
  const auto registry = load_registry(arguments);
  const Op& op = registry->op(arguments.required("op"));
  const Shape shape = read_shape(arguments, op);
  const Target target = read_target(arguments);
  if (arguments.has("count")) {
    double count = 0;
    for (const Space& space : Selection(*registry, op, target, read_filter(arguments)).chosen(shape))
      count += space.size();
    fmt::print("{:.0f}\n", count);
    return kDone;
  }
  const std::vector<Variant> variants = choose_variants(arguments, *registry, op, target, shape);
  Json objects = Json::array();
  for (const Variant& variant : variants) {
    if (!arguments.has("json")) {
      fmt::print("{}\n", variant.name());
      continue;
    }
    objects.push_back({{"op", op.name},
                       {"shape", format_shape(shape)},
                       {"layout", variant.family->layout->name},
                       {"family", variant.family->name},
                       {"params", params_json(variant.params())}});
  }
  if (arguments.has("json")) fmt::print("{}", format_json(objects));
  return variants.empty() ? kFailed : kDone;
}

const Registration kCommand(
    {"variants", "list the candidates for a shape, one a line", "--op OP --shape SHAPE [OPTIONS]",
     "--op mxfp4_gemm --shape 16x2112x7168 --arch sm_90a --where 'SPLIT_K == 4'",
     common_options({"op", "shape", "trait", "device", "family", "where", "layout", "sample", "seed",
                     "kernels", "json"},
                    {{"arch", "ARCH", "in place of a device: sm_90a, gfx950, cpu ..."},
                     {"count", "", "print only their number"}}),
     run});

}  // namespace
}  // namespace tilebook

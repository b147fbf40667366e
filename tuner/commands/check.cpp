#include <fmt/core.h>

#include <algorithm>

#include "runner/measure/session.hpp"
#include "runner/model/triton_interpreter.hpp"
#include "tuner/commands/command.hpp"
#include "tuner/commands/kernel_messages.hpp"
#include "tuner/text/output.hpp"

namespace tilebook {
namespace {

// With no GPU, Triton's families go to its interpreter, if they are all that could be meant.
std::string device_for(const Arguments& arguments, const Registry& registry, const Op& op) {
  if (arguments.has("device")) return arguments.text("device");
  std::vector<const Family*> meant;
  for (const std::string& name : arguments.all("variant")) meant.push_back(registry.variant(name).family);
  for (const std::string& name : read_filter(arguments).families) meant.push_back(&registry.family(name));
  if (meant.empty()) {
    std::ranges::copy_if(registry.families(op), std::back_inserter(meant), [](const Family* family) {
      return family->role == Role::candidate && (family->is_triton() || family->backend == "cpu");
    });
  }
  if (meant.empty() || !std::ranges::all_of(meant, &Family::is_triton) ||
      find_devices().devices.front().target.backend != "cpu")
    return "";
  for (const std::string arch : {"sm_90a", "gfx950", "sm_100a", "gfx942"}) {
    if (meant.front()->runs_on(target_for_arch(arch))) return "model:" + arch;
  }
  return "";
}

int run(const Arguments& arguments) {
  const auto registry = load_registry(arguments);
  const Op& op = registry->op(arguments.required("op"));
  const Shape shape = read_shape(arguments, op);
  const std::string device = device_for(arguments, *registry, op);
  Session session(*registry, op, device, read_method(arguments, device));
  session.check(shape);
  const std::vector<Variant> variants = choose_variants(arguments, *registry, op, session.target(), shape);
  if (variants.empty()) return kFailed;
  Worker& worker = *session.workers().front();
  worker.prepare(session.problem(shape));

  std::size_t passed = 0;
  std::size_t failed = 0;
  Json objects = Json::array();
  WarningPrinter warnings;
  session.builder().build_each(
      variants, session.target(), shape,
      [&](const Variant& variant, const BuildPlan& plan, const Built& built) {
        Measurement result = session.describe(variant, plan, shape);
        Outcome outcome = outcome_of(built);
        warnings.show(variant.name(), built);
        if (built.error.empty()) {
          Trial trial = session.trial(*variant.family, built.image);
          // The instruction model checks each access itself, and is slow.
          trial.thorough = result.role == Role::candidate && !session.target().model;
          const PrintRelay relay(worker, variant.name());
          outcome = worker.verify(trial);
        }
        session.apply(outcome, Checks::screening, result);
        const bool unchecked = result.message.starts_with(model::TritonInterpreter::kCannot);
        const std::string_view status = unchecked ? "unchecked" : status_name(result.status);
        passed += result.status == Status::ok ? 1 : 0;
        failed += is_failure(result.status) && !unchecked ? 1 : 0;
        if (arguments.has("json")) {
          objects.push_back(result_json(session.workload(shape), result));
          objects.back().update({{"status", status},
                                 {"message", result.message},
                                 {"warnings", built.warnings},
                                 {"reproducible", result.reproducible}});
        } else {
          fmt::print("{}  {}{}{}\n", status, variant.name(), result.message.empty() ? "" : ": ",
                     result.message);
          std::fflush(stdout);
        }
      });
  if (arguments.has("json")) fmt::print("{}", format_json(objects));
  fmt::print(stderr, "{} of {} passed on {}\n", passed, variants.size(), session.device().name);
  return failed == 0 && passed > 0 ? kDone : kFailed;
}

const Registration kCommand(
    {"check", "verify variants against the reference, without timing them", "--op OP --shape SHAPE [OPTIONS]",
     "--op mxfp4_gemm --shape 17x256x512 --sample 10",
     common_options({"op", "shape", "trait", "inputs", "device", "family", "where", "layout", "variant",
                     "sample", "seed", "timeout", "kernels", "json"}),
     run});

}  // namespace
}  // namespace tilebook

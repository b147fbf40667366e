#include <fmt/core.h>

#include "runner/measure/session.hpp"
#include "tuner/commands/command.hpp"
#include "tuner/text/output.hpp"

namespace tilebook {
namespace {

int run(const Arguments& arguments) {
  const auto registry = load_registry(arguments);
  const Op& op = registry->op(arguments.required("op"));
  const Shape shape = read_shape(arguments, op);
  Session session(*registry, op, arguments.text("device"), read_method(arguments));
  session.check(shape);
  const std::vector<Variant> variants = choose_variants(arguments, *registry, op, session.target(), shape);
  if (variants.empty()) return kFailed;
  Worker& worker = *session.workers().front();
  worker.prepare(session.problem(shape));

  std::size_t failed = 0;
  Json objects = Json::array();
  session.builder().build_each(
      variants, session.target(), shape,
      [&](const Variant& variant, const BuildPlan& plan, const Built& built) {
        Measurement result = session.describe(variant, plan, shape);
        Outcome outcome = outcome_of(built);
        if (built.error.empty()) {
          Trial trial = session.trial(*variant.family, built.image);
          // The instruction model checks each access itself, and is slow.
          trial.thorough = result.role == Role::candidate && !session.target().model;
          outcome = worker.verify(trial);
        }
        session.apply(outcome, Checks::screening, result);
        failed += result.status == Status::ok ? 0 : 1;
        if (arguments.has("json")) {
          objects.push_back(result_json(session.workload(shape), result));
          objects.back().update({{"message", result.message}, {"reproducible", result.reproducible}});
        } else {
          fmt::print("{}  {}{}{}\n", status_name(result.status), variant.name(),
                     result.message.empty() ? "" : ": ", result.message);
          std::fflush(stdout);
        }
      });
  if (arguments.has("json")) fmt::print("{}", format_json(objects));
  fmt::print(stderr, "{} of {} passed on {}\n", variants.size() - failed, variants.size(),
             session.device().name);
  return failed == 0 ? kDone : kFailed;
}

const Registration kCommand(
    {"check", "verify variants against the reference, without timing them", "--op OP --shape SHAPE [OPTIONS]",
     "--op mxfp4_gemm --shape 17x256x512 --sample 10",
     common_options({"op", "shape", "trait", "inputs", "device", "family", "where", "layout", "variant",
                     "sample", "seed", "timeout", "kernels", "json"}),
     run});

}  // namespace
}  // namespace tilebook

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "runner/measure/session.hpp"
#include "tuner/commands/command.hpp"
#include "tuner/commands/kernel_messages.hpp"
#include "tuner/sweep/progress.hpp"
#include "tuner/text/comparison.hpp"
#include "tuner/text/output.hpp"

namespace tilebook {
namespace {

struct Timed : Measurement {
  std::map<std::string, double> typical_us;  // on the op's other typical input sets
};

// Builds the variants, and holds a final between those that compile. The results are in their order.
std::vector<Timed> measure(Session& session, const std::vector<Variant>& variants, const Shape& shape) {
  Worker& worker = *session.workers().front();
  worker.prepare(session.problem(shape));
  std::vector<Timed> results;
  std::vector<Trial> trials;
  WarningPrinter warnings;
  session.builder().build_each(variants, session.target(), shape,
                               [&](const Variant& variant, const BuildPlan& plan, const Built& built) {
                                 Measurement& result =
                                     results.emplace_back(Timed{session.describe(variant, plan, shape)});
                                 warnings.show(variant.name(), built);
                                 if (built.error.empty()) {
                                   trials.emplace_back(session.trial(*variant.family, built.image)).thorough =
                                       result.role == Role::candidate;
                                 } else {
                                   session.apply(outcome_of(built), Checks::screening, result);
                                 }
                               });

  const std::vector<Outcome> outcomes = worker.final(trials);
  Progress progress(0, Clock::time_point::max());
  auto outcome = outcomes.begin();
  for (Timed& result : results) {
    if (is_unbuilt(result.status)) continue;
    progress.warn_of(outcome->health);
    for (const auto& [inputs, time_us] : outcome->typical) result.typical_us[inputs] = time_us;
    session.apply(*outcome++, Checks::final, result);
  }
  return results;
}

bool is_timed(const Measurement& result) { return result.status == Status::ok; }

std::string as_table(const std::vector<Timed>& results) {
  const bool on_gpu =
      std::ranges::any_of(results, [](const Measurement& result) { return result.registers > 0; });
  std::vector<std::vector<std::string>> cells = {{"variant", ">\u00B5s", ">95 % interval", ">to the first"}};
  if (on_gpu) cells[0].insert(cells[0].end(), {">registers", ">spill bytes"});
  std::map<std::string, std::size_t> typical_columns;
  for (const Timed& result : results) {
    for (const auto& [inputs, time_us] : result.typical_us) {
      if (typical_columns.emplace(inputs, cells[0].size()).second)
        cells[0].push_back(">\u00B5s on " + inputs);
    }
  }
  cells[0].emplace_back("status");
  const auto first = std::ranges::find_if(results, is_timed);
  for (const Timed& result : results) {
    const Timing& timing = result.timing;
    std::vector<std::string>& line = cells.emplace_back(cells[0].size(), "-");
    line.front() = result.name();
    line.back() =
        is_timed(result) && result.role == Role::floor ? "a floor: not verified" : status_name(result.status);
    if (!is_timed(result)) continue;
    line[1] = fmt::format("{:.2f}", timing.median);
    line[2] = fmt::format("{:.2f} to {:.2f}", timing.low, timing.high);
    if (&result != &*first) line[3] = format_change(first->timing, timing);
    for (const auto& [inputs, time_us] : result.typical_us)
      line[typical_columns.at(inputs)] = fmt::format("{:.2f}", time_us);
    if (result.registers <= 0) continue;
    line[4] = std::to_string(result.registers);
    line[5] = std::to_string(result.spill_bytes);
  }
  return format_table(cells);
}

std::string as_json(const Key& key, const std::vector<Timed>& results) {
  Json objects = Json::array();
  for (const Timed& result : results) {
    Json& object = objects.emplace_back(result_json(key, result));
    object["message"] = result.message;
    if (!is_timed(result)) continue;
    object.update({{"low_us", result.timing.low},
                   {"high_us", result.timing.high},
                   {"samples_us", result.timing.samples}});
    if (!result.typical_us.empty()) object["typical_us"] = result.typical_us;
    if (result.registers > 0)
      object.update({{"registers", result.registers}, {"spill_bytes", result.spill_bytes}});
  }
  return format_json(objects);
}

int run(const Arguments& arguments) {
  const auto registry = load_registry(arguments);
  const Op& op = registry->op(arguments.required("op"));
  const Shape shape = read_shape(arguments, op);
  if (!arguments.has("variant"))
    throw Error("--variant is missing; `tuner best --top N` names some to compare");
  Session session(*registry, op, arguments.text("device"), read_method(arguments));
  if (session.target().model)
    throw Error("the instruction model gives no times; use `tuner check` or `tuner run` with it");
  session.check(shape);

  const std::vector<Timed> results =
      measure(session, choose_variants(arguments, *registry, op, session.target(), shape), shape);
  for (const Timed& result : results) {
    if (!is_timed(result))
      fmt::print(stderr, "{}: {}: {}\n", status_name(result.status), result.name(), result.message);
  }
  const Workload workload = session.workload(shape);
  fmt::print(stderr, "{}\n", describe_key(workload));
  fmt::print("{}", arguments.has("json") ? as_json(workload, results) : as_table(results));
  return std::ranges::all_of(results, is_timed) ? kDone : kFailed;
}

const Registration kCommand(
    {"time", "verify some variants and time them side by side, with no book",
     "--op OP --shape SHAPE --variant VARIANT... [OPTIONS]",
     "--kernels my_sum --op my_sum --shape 256x4096 --variant my_sum_cuda:ROWS=1,UNROLL=4 "
     "my_sum_cuda:ROWS=4,UNROLL=4",
     common_options({"op", "shape", "trait", "inputs", "variant", "device", "cache", "seed", "timeout",
                     "kernels", "json"},
                    {{"calls", "N", "with --cache flush: calls to time after each flush (default: 1)"}}),
     run});

}  // namespace
}  // namespace tilebook

#include "tuner/sweep/sweep.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <set>

#include "tuner/commands/command_table.hpp"
#include "tuner/commands/exchange.hpp"
#include "tuner/commands/missed.hpp"
#include "tuner/commands/shape_options.hpp"
#include "tuner/shapes/safetensors.hpp"
#include "tuner/shapes/shapes.hpp"
#include "tuner/sweep/recheck.hpp"
#include "tuner/sweep/summary.hpp"
#include "tuner/text/output.hpp"
#include "variants/core/text.hpp"
#include "variants/core/traits.hpp"

namespace tilebook {
namespace {

std::vector<Shape> read_shapes(const Arguments& arguments, const Op& op) {
  std::vector<Shape> shapes;
  std::set<Shape> seen;
  const auto add = [&](const Shape& shape) {
    op.check(shape);
    if (seen.insert(shape).second) shapes.push_back(shape);
  };
  if (op.dims.empty()) return {read_shape(arguments, op)};
  for (const std::string& text : arguments.all("shape")) std::ranges::for_each(expand_shapes(text), add);
  for (const std::string& file : arguments.all("shapes"))
    std::ranges::for_each(shapes_in_file(file, arguments, &op), add);
  if (!arguments.has("shapes") && (arguments.has("m") || arguments.has("tp")))
    throw Error("--m and --tp go with --shapes and a model");
  for (const std::string& name : arguments.all("suite")) {
    if (!op.suites.contains(name)) {
      throw Error(fmt::format("{} has no suite {}; it has {}", op.name, quote(name),
                              op.suites.empty() ? "none" : join(std::views::keys(op.suites), ", ")));
    }
    std::ranges::for_each(op.suites.at(name), add);
  }
  return shapes;
}

std::optional<std::int64_t> slurm_value(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr ? parse_integer(text) : std::nullopt;
}

Shard read_shard(const Arguments& arguments) {
  std::int64_t index = 0;
  std::int64_t count = 1;
  if (const std::string text = arguments.text("shard"); arguments.has("shard") && text != "slurm") {
    const std::vector<std::string_view> parts = split(text, '/');
    index = parts.size() == 2 ? parse_integer(parts[0]).value_or(-1) : -1;
    count = parts.size() == 2 ? parse_integer(parts[1]).value_or(0) : 0;
    if (index < 0 || index >= count)
      throw Error("--shard takes I/N with I from 0 to N - 1, or slurm, not " + quote(text));
  } else if (arguments.has("shard")) {
    const auto task = slurm_value("SLURM_ARRAY_TASK_ID");
    if (!task) throw Error("--shard slurm needs a Slurm job array, and SLURM_ARRAY_TASK_ID is not set");
    const std::int64_t first = slurm_value("SLURM_ARRAY_TASK_MIN").value_or(0);
    const std::int64_t step = std::max<std::int64_t>(slurm_value("SLURM_ARRAY_TASK_STEP").value_or(1), 1);
    count = slurm_value("SLURM_ARRAY_TASK_COUNT").value_or(0);
    index = (*task - first) / step;
    const std::int64_t last = first + (count - 1) * step;
    if (index < 0 || index >= count || slurm_value("SLURM_ARRAY_TASK_MAX").value_or(last) != last) {
      throw Error("this job array's task ids are not evenly spaced, so they give no shard; use --shard I/N");
    }
    fmt::print(stderr, "shard {}/{}, from the job array\n", index, count);
  }
  return {static_cast<std::size_t>(index), static_cast<std::size_t>(count)};
}

int finish(const Arguments& arguments, Store& store, const std::vector<Swept>& swept) {
  const Summary summary = summarize_sweep(store, swept, arguments.text("layout"), arguments.has("json"));
  fmt::print("{}", summary.text);
  flush_output();
  return summary.complete ? kDone : kFailed;
}

int run_recheck(const Arguments& arguments) {
  for (const char* other : {"retune", "budget", "strategy", "time-limit", "shard", "family", "where"}) {
    if (arguments.has(other))
      throw Error(
          fmt::format("--recheck takes the short lists as they are, so --{} does not go with it", other));
  }
  std::set<std::string> shapes;
  if (arguments.has("shape") || arguments.has("shapes") || arguments.has("suite")) {
    const auto registry = load_registry(arguments);
    for (const Shape& shape : read_shapes(arguments, registry->op(arguments.required("op"))))
      shapes.insert(format_shape(shape));
  }
  const Method method = read_method(arguments);
  const TraitValues traits = parse_traits(read_traits(arguments));
  std::vector<Workload> workloads;
  {
    Store book(book_path(arguments), Store::Mode::read);
    workloads = book.workloads(Store::Having::winner);
    std::erase_if(workloads, [&](const Workload& workload) {
      const Key key = book.with_defaults(workload);
      return !std::ranges::includes(parse_traits(key.traits), traits) ||
             key.inputs != arguments.text("inputs", key.inputs);
    });
  }
  Worker worker(arguments.text("device") == "all" ? "" : arguments.text("device"));
  std::erase_if(workloads, [&](const Workload& workload) {
    return workload.op != arguments.text("op", workload.op) || workload.device != worker.info().name ||
           workload.cache != method.cache ||
           (arguments.has("calls") && workload.calls != method.calls &&
            workload.calls != Key::kUnknownCalls) ||
           (!shapes.empty() && !shapes.contains(workload.shape));
  });
  for (const Workload& workload : workloads) shapes.erase(workload.shape);
  if (workloads.empty() || !shapes.empty()) {
    fmt::print(stderr, "tuner: {} has no {} winner to recheck on {}{}{}\n", book_path(arguments),
               method.cache, worker.info().name, shapes.empty() ? "" : " for ", join(shapes, ", "));
    if (workloads.empty()) return kFailed;
  }
  Store store(book_path(arguments), Store::Mode::write);
  const bool held = recheck(worker, store, workloads, method);
  std::vector<Swept> swept;
  swept.reserve(workloads.size());
  for (Workload& workload : workloads) swept.push_back({std::move(workload)});
  return std::max(finish(arguments, store, swept), held && shapes.empty() ? kDone : kFailed);
}

// --trait chooses only what a model leaves open, such as the type of its activations.
std::string with_given_traits(const std::string& of_model, const Arguments& arguments) {
  TraitValues traits = parse_traits(of_model);
  for (const auto& [name, value] : parse_traits(read_traits(arguments))) {
    if (!traits.emplace(name, value).second)
      throw Error(fmt::format("the model gives the trait {}, so --trait cannot set it", quote(name)));
  }
  return format_traits(traits);
}

// A model names its own ops and traits, and each gets a sweep with its share of the time.
int run_model(const Arguments& arguments) {
  if (arguments.all("shapes").size() > 1 || arguments.has("shape") || arguments.has("suite"))
    throw Error("a model's folder gives the ops and shapes, so other shapes do not go with it");
  const Command& command = find_command("sweep");
  std::map<std::string, std::vector<std::string>> part;
  for (const Option& option : command.options) {
    if (arguments.has(option.name)) part[option.name] = arguments.all(option.name);
  }
  for (const char* used : {"shapes", "m", "tp"}) part.erase(used);

  std::vector<OpShapes> ops = shapes_in_checkpoint(arguments.text("shapes"), arguments);
  for (OpShapes& each : ops) each.name.traits = with_given_traits(each.name.traits, arguments);
  double count = 0;
  for (const OpShapes& each : ops) count += static_cast<double>(each.shapes.size());
  int status = kDone;
  for (const auto& [name, shapes] : ops) {
    part["op"] = {name.op};
    part.erase("trait");
    if (!name.traits.empty()) part["trait"] = {name.traits};
    part["shape"].clear();
    for (const Shape& shape : shapes) part["shape"].push_back(format_shape(shape));
    if (arguments.has("time-limit")) {
      part["time-limit"] = {fmt::format(
          "{}", arguments.positive("time-limit", 0) * static_cast<double>(shapes.size()) / count)};
    }
    fmt::print(stderr, "{}: {} shapes\n", name.text(), shapes.size());
    status = std::max(status, command.run(Arguments(part)));
  }
  return status;
}

int run(const Arguments& arguments) {
  catch_interrupts();
  if (const std::string device = arguments.text("device"); device.starts_with("replay:"))
    return replay(device.substr(device.find(':') + 1), arguments);
  if (arguments.has("missed")) return sweep_missed(arguments);
  if (std::ranges::any_of(arguments.all("shapes"), is_checkpoint)) return run_model(arguments);
  if (arguments.has("recheck")) return run_recheck(arguments);
  const auto registry = load_registry(arguments);
  const Op& op = registry->op(arguments.required("op"));
  const std::vector<Shape> shapes = read_shapes(arguments, op);
  if (shapes.empty()) throw Error("say which shapes to tune, with --shape, --shapes or --suite");

  SweepOptions options{.filter = read_filter(arguments),
                       .budget = static_cast<std::size_t>(arguments.integer("budget", 0, 1)),
                       .seed = static_cast<std::uint64_t>(arguments.integer("seed", 0, 0)),
                       .time_limit = arguments.positive("time-limit", 0),
                       .shard = read_shard(arguments),
                       .retune = arguments.has("retune")};
  options.strategy = read_strategy(arguments);

  Session session(*registry, op, arguments.text("device"), read_method(arguments));
  check_sweep(session, shapes, options);
  Store store(book_path(arguments), Store::Mode::write);
  int status = kDone;
  const bool held = sweep(session, store, shapes, options,
                          [&](const std::vector<Swept>& swept) { status = finish(arguments, store, swept); });
  return held ? status : kFailed;
}

const Registration kCommand(
    {"sweep", "verify and time the variants for some shapes, and store the winners",
     "(--op OP (--shape SHAPE... | --shapes FILE | --suite NAME) | --shapes MODEL/ | --missed FILE) "
     "[OPTIONS]",
     "--op mxfp4_gemm --suite leaderboard",
     common_options(
         {"op", "trait", "inputs", "db", "family", "where", "layout", "cache", "seed", "timeout", "kernels",
          "json", "m", "tp"},
         {{"shape", "SHAPE...",
           "the op's dimensions joined by x, such as 16x2112x7168 or 1,2,4..64x7168x2048"},
          {"shapes", "FILE...",
           "a list, table, log or model's config that `tuner shapes` reads; or a model's folder, for its FP4 "
           "layers"},
          {"suite", "NAME...", "a list of shapes from the op's manifest, such as leaderboard"},
          {"missed", "FILE", "the shapes that TILEBOOK_MISSES noted, the most frequent first"},
          {"device", "DEVICE",
           "one that `tuner devices` lists, several joined by commas, or all for every GPU of the first "
           "one's model (default: the first GPU, else the CPU); replay:FILE answers from recorded results"},
          {"budget", "N", "measure at most N variants for each shape"},
          {"strategy", "NAME", "model (the default with a budget or a time limit), random or exhaustive"},
          {"time-limit", "SECONDS", "share this time among the shapes; each still gets a verified winner"},
          {"calls", "N", "with --cache flush: calls to time after each flush (default: 1)"},
          {"shard", "I/N", "do part I of N, counted from 0; or slurm, for this task of a job array"},
          {"retune", "", "measure again what the book already has"},
          {"recheck", "", "verify and time the stored winners and baselines again, with no compiling"}}),
     run});

}  // namespace
}  // namespace tilebook

#include <fmt/core.h>

#include <algorithm>

#include "db/store/store.hpp"
#include "runner/measure/session.hpp"
#include "tuner/commands/command.hpp"
#include "variants/core/text.hpp"
#include "variants/source/files.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;

struct Runnable {
  std::string name;
  Trial trial;
};

std::vector<std::string> read_inputs(const Op& op, const Shape& shape, const fs::path& folder) {
  std::vector<std::string> tensors;
  for (const Buffer& tensor : op.tensors) {
    const fs::path file = folder / (tensor.name + ".bin");
    const auto bytes = static_cast<std::size_t>(tensor.bytes(shape));
    std::error_code unreadable;
    if (const auto size = fs::file_size(file, unreadable); tensor.is_read() && !unreadable && size != bytes) {
      throw Error(fmt::format("{} has {} bytes, and {} at {} has {}", file.string(), size, tensor.name,
                              format_shape(shape), bytes));
    }
    if (tensors.emplace_back(tensor.is_read() ? read_file(file, bytes) : "").size() != bytes &&
        tensor.is_read()) {
      throw Error(fmt::format("{} ends before its {} bytes", file.string(), bytes));
    }
  }
  return tensors;
}

std::vector<ScalarValues> read_scalars(const Arguments& arguments, const Op& op) {
  std::vector<ScalarValues> values = op.scalar_values;
  for (const std::string& setting : arguments.all("scalar")) {
    const std::size_t equals = setting.find('=');
    const auto scalar = std::ranges::find(op.scalars, setting.substr(0, equals), &Recipe::Scalar::name);
    if (equals == std::string::npos || scalar == op.scalars.end())
      throw Error(
          fmt::format("--scalar takes NAME=VALUE for a scalar of {}, not {}", op.name, quote(setting)));
    values[scalar - op.scalars.begin()].timed = parse_scalar(scalar->dtype, setting.substr(equals + 1));
  }
  return values;
}

// A tensor that is both read and written has one file name, and a link may make two names one file.
void refuse_to_overwrite(const Op& op, const fs::path& in, const fs::path& out) {
  for (const Buffer& result : op.tensors) {
    const fs::path target = out / (result.name + ".bin");
    for (const Buffer& input : op.tensors) {
      const fs::path source = in / (input.name + ".bin");
      std::error_code absent;
      if (result.is_result() && input.is_read() &&
          fs::equivalent(fs::weakly_canonical(target), source, absent)) {
        throw Error(fmt::format("writing {} would overwrite the input {}; give --out another folder",
                                target.string(), source.string()));
      }
    }
  }
}

Runnable build(Session& session, const Variant& variant, const Shape& shape) {
  const BuildPlan plan = session.plan(variant, shape);
  Built built = session.builder().build({&plan}).front();
  if (!built.error.empty())
    throw Error(fmt::format("cannot compile {}: {}", variant.name(), first_error(built.error)));
  return {variant.name(), session.trial(*variant.family, std::move(built.image))};
}

// With the book's own binary.
std::optional<Runnable> winner(const Arguments& arguments, Session& session, const Shape& shape) {
  if (!arguments.has("db") && !fs::exists(book_path(arguments))) return std::nullopt;
  Store store(book_path(arguments), Store::Mode::read);
  std::optional<Finalist> best;
  for (const Finalist& entry : store.shortlists(session.workload(shape))) {
    const Measurement& result = entry.measurement;
    if (!entry.winner || entry.program.hash.empty() ||
        arguments.text("layout", result.layout) != result.layout)
      continue;
    if (!best || result.timing.median < best->measurement.timing.median) best = entry;
  }
  if (!best) return std::nullopt;
  store.load(*best);
  return Runnable{best->measurement.name(),
                  {best->program.image, best->measurement.layout, best->packer.image}};
}

std::optional<Runnable> choose(const Arguments& arguments, Session& session, const Shape& shape) {
  if (arguments.has("variant")) {
    return build(
        session,
        read_variant(arguments.text("variant"), session.registry(), session.op(), session.target(), shape),
        shape);
  }
  if (auto found = winner(arguments, session, shape)) return found;
  const auto reference = session.reference(shape);
  if (arguments.has("db") || !reference || !reference->family->runs_on(session.target())) return std::nullopt;
  fmt::print(stderr, "no winner is recorded for this shape, so the reference runs\n");
  return build(session, *reference, shape);
}

int run(const Arguments& arguments) {
  const auto registry = load_registry(arguments);
  const Op& op = registry->op(arguments.required("op"));
  const Shape shape = read_shape(arguments, op);
  const fs::path in = arguments.required("in");
  const fs::path out = arguments.required("out");
  refuse_to_overwrite(op, in, out);
  Session session(*registry, op, arguments.text("device"), read_method(arguments));
  session.check(shape);
  std::vector<std::string> inputs = read_inputs(op, shape, in);
  const auto chosen = choose(arguments, session, shape);
  if (!chosen) {
    fmt::print(stderr, "tuner: {} has no winner for {} on {}; sweep it, or give --variant\n",
               book_path(arguments), format_shape(shape), session.device().name);
    return kFailed;
  }

  Worker& worker = *session.workers().front();
  Problem problem = session.problem(shape, std::move(inputs));
  problem.fixture.scalar_values = read_scalars(arguments, op);
  worker.prepare(problem);
  const Outcome outcome = worker.verify(chosen->trial);
  if (outcome.status != Status::ok) {
    fmt::print(stderr, "tuner: {}: {}: {}\n", chosen->name, status_name(outcome.status), outcome.message);
    return kFailed;
  }
  fs::create_directories(out);
  auto bytes = outcome.tensors.begin();
  for (const Buffer& tensor : op.tensors) {
    if (!tensor.is_result()) continue;
    write_file(out / (tensor.name + ".bin"), *bytes++);
    fmt::print("{}  {}\n", (out / (tensor.name + ".bin")).string(), chosen->name);
  }
  return kDone;
}

const Registration kCommand(
    {"run", "run the winner, or a given variant, on tensors from files",
     "--op OP --shape SHAPE --in DIR --out DIR [OPTIONS]",
     "--op mxfp4_gemm --shape 16x2112x7168 --in inputs --out outputs",
     common_options({"op", "shape", "trait", "inputs", "variant", "db", "device", "layout", "cache", "seed",
                     "timeout", "kernels"},
                    {{"in", "DIR", "has NAME.bin for each input: its raw bytes in the plain layout"},
                     {"out", "DIR", "gets NAME.bin for each output"},
                     {"scalar", "NAME=VALUE...",
                      "values of the op's scalars (default: those that a sweep times)"}}),
     run});

}  // namespace
}  // namespace tilebook

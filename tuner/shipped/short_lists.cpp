#include "tuner/shipped/short_lists.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "runner/compile/builder.hpp"
#include "runner/compile/launched_kernels.hpp"
#include "runner/compile/toolkit.hpp"
#include "runner/measure/spaces.hpp"
#include "variants/core/hash.hpp"
#include "variants/core/text.hpp"
#include "variants/core/traits.hpp"
#include "variants/source/files.hpp"

namespace tilebook {
namespace {

double number(std::string_view text) {
  const std::string copy(text);
  char* end = nullptr;
  const double value = std::strtod(copy.c_str(), &end);
  if (copy.empty() || *end != 0) throw Error(quote(text) + " is not a number");
  return value;
}

// `op shape variant time_us low_us high_us reproducible any_size varied code_hash`, after the lines that all
// rows share. The op may be `op:traits@inputs`, and the times on other typical inputs may follow, as
// `inputs=time`.
ShippedEntry read_row(const std::vector<std::string_view>& fields,
                      std::map<std::string, std::string>& header) {
  const double time_us = number(fields[3]);
  const Timing timing{{static_cast<float>(time_us)}, time_us, number(fields[4]), number(fields[5])};
  const auto created = static_cast<std::int64_t>(number(header["measured"]) * 1e6);
  const OpName name = OpName::parse(fields[0]);
  std::map<std::string, double> typical_us;
  for (const auto& [inputs, time] : parse_traits(fields.size() > 10 ? fields[10] : ""))
    typical_us[inputs] = number(time);
  return {.workload = {{.op = name.op,
                        .shape = std::string(fields[1]),
                        .device = header["device"],
                        .traits = name.traits,
                        .inputs = name.inputs},
                       "",
                       0,
                       "",
                       header["arch"]},
          .measurement = {.created = created,
                          .variant = VariantName::parse(fields[2]),
                          .timing = timing,
                          .reproducible = fields[6] == "1",
                          .driver = header["driver"],
                          .origin = "shipped"},
          .any_size = fields[7] == "1",
          .varied = std::string(fields[8]),
          .code_hash = std::string(fields[9]),
          .typical_us = typical_us};
}

// Empty if there is no compiler for the target here.
std::string code_hash(Builder& builder, const Variant& variant, const Target& target, ShapeView shape) try {
  return builder.plan(variant, target, shape).code_hash;
} catch (const Error&) {
  return "";
}

void add_programs(Builder& builder, const std::vector<Variant>& variants, const Target& target,
                  ShapeView shape, std::vector<Finalist>& finalists) {
  std::size_t next = 0;
  builder.build_each(
      variants, target, shape, [&](const Variant& variant, const BuildPlan& plan, const Built& built) {
        const BuildPlan packing = builder.plan(variant.family->layout->packer, target);
        const Built packer = builder.build({&packing}).front();
        if (!built.error.empty() || !packer.error.empty())
          throw Error(variant.name() + ": " + first_error(built.error + packer.error));
        Finalist& finalist = finalists[next++];
        finalist.program = to_stored(plan, built.image);
        finalist.packer = to_stored(packing, packer.image);
        finalist.measurement.fingerprint = fingerprint_of(built.image, packer.image);
        for (const CubinKernel& kernel : launched_nvidia_kernels(built.image, shape))
          finalist.measurement.registers = std::max(finalist.measurement.registers, kernel.registers);
        finalist.measurement.compiler = plan.compiler;
        finalist.measurement.source_hash = plan.source_hash;
      });
}

void ship_shape(std::span<const ShippedEntry> entries, const Registry& registry, Builder& builder,
                const Buildable& buildable, Store& store) {
  const Workload& key = entries.front().workload;
  const Op& op = registry.op(key.op);
  const Target target = target_for_arch(key.arch);
  const Shape shape = parse_shape(key.shape);
  std::vector<Finalist> finalists;
  std::vector<Variant> candidates;
  for (const ShippedEntry& entry : entries) {
    try {
      const Variant variant = variant_of(entry, registry);
      if (!buildable(*variant.family, target)) continue;
      Finalist finalist{entry.measurement,
                        variant.family->tolerance,
                        {.any_size = entry.any_size, .large = variant.family->large}};
      finalist.typical_us = entry.typical_us;
      for (std::size_t dim = 0; dim < op.dims.size(); ++dim)
        finalist.coverage.varied |= std::ranges::count(split(entry.varied, ','), op.dims[dim]) << dim;
      finalist.measurement.stale = code_hash(builder, variant, target, shape) != entry.code_hash;
      finalist.measurement.id = hash_of({key.op + key.traits + key.inputs, key.shape, key.device,
                                         variant.name(), std::to_string(entry.measurement.created)})
                                    .substr(0, 16);
      finalist.measurement.layout = variant.family->layout->name;
      finalist.measurement.role = variant.family->role;
      finalists.insert(variant.family->role == Role::candidate ? finalists.begin() + std::ssize(candidates)
                                                               : finalists.end(),
                       finalist);
      if (variant.family->role == Role::candidate) candidates.push_back(variant);
    } catch (const Error& error) {
      fmt::print(stderr, "left out: {}\n", error.what());
    }
  }
  if (candidates.empty()) return;
  if (!code_hash(builder, candidates.front(), target, shape).empty()) {
    add_programs(builder, candidates, target, shape, finalists);
  } else {
    fmt::print(stderr, "{} {}: no binaries, because there is no compiler for {}\n", key.op, key.shape,
               key.arch);
    for (std::size_t i = 0; i < candidates.size(); ++i)
      finalists[i].program.image.recipe = candidates[i].resolve(target, shape);
  }
  store.set_defaults(key, op.default_traits(), op.inputs.front().name);
  store.add_final({key, join(op.dims, ","), static_cast<std::int64_t>(op.dynamic), target.backend, key.arch,
                   op.flops.evaluate(shape), op.bytes(shape)},
                  finalists);
  record_spaces(store, key, registry, target);
}

std::string format_row(const Finalist& finalist, const Workload& workload, const Variant& variant,
                       Builder& builder) {
  const Measurement& result = finalist.measurement;
  const BuildPlan plan = builder.plan(variant, target_for_arch(workload.arch), parse_shape(workload.shape));
  if (plan.source_hash != result.source_hash)
    throw Error(fmt::format("{} at {} is not of today's source; sweep again", result.name(), workload.shape));
  std::vector<std::string> varied;
  for (std::size_t dim = 0; dim < variant.family->op->dims.size(); ++dim) {
    if ((finalist.coverage.varied >> dim & 1) != 0) varied.push_back(variant.family->op->dims[dim]);
  }
  std::string typical;
  for (const auto& [inputs, time_us] : finalist.typical_us)
    typical += fmt::format("{}{}={:.3f}", typical.empty() ? '\t' : ',', inputs, time_us);
  return fmt::format("{}\t{}\t{}\t{:.3f}\t{:.3f}\t{:.3f}\t{:d}\t{:d}\t{}\t{}{}\n",
                     OpName{workload.op, workload.traits, workload.inputs}.text(), workload.shape,
                     result.name(), result.timing.median, result.timing.low, result.timing.high,
                     result.reproducible, finalist.coverage.any_size,
                     varied.empty() ? "-" : join(varied, ","), result.stale ? "-" : plan.code_hash, typical);
}

}  // namespace

std::string format_short_lists(Store& store, const Registry& registry) {
  constexpr int kBestFew = 3;
  std::vector<Workload> workloads = store.workloads(Store::Having::winner);
  std::erase_if(workloads, [](const Workload& workload) { return workload.cache != "cold"; });
  std::ranges::sort(workloads, {}, [](const Workload& workload) {
    return std::tuple(workload.op, workload.traits, workload.inputs, parse_shape(workload.shape));
  });
  if (workloads.empty()) throw Error("the book has no cold winner");
  Builder builder;
  Measurement newest;
  std::string rows;
  for (const Workload& workload : workloads) {
    if (workload.device != workloads.front().device) throw Error("the book has more than one device");
    const Registry own(registry, registry.op(workload.op), workload.traits);
    int rank = 0;
    bool lacks_any_size = true;
    bool lacks_general = true;
    for (const Finalist& finalist : store.shortlists(workload)) {
      if (finalist.provisional) break;
      const Variant variant = own.variant(finalist.measurement.name());
      if (finalist.winner) std::tie(rank, lacks_any_size, lacks_general) = std::tuple(0, true, true);
      // Beside the best few, a list keeps what it needs to answer for other shapes.
      const bool any_size = finalist.coverage.any_size && std::exchange(lacks_any_size, false);
      const bool general = variant.family->is_general() && std::exchange(lacks_general, false);
      if (rank++ >= kBestFew && !any_size && !general && variant.family->role == Role::candidate) continue;
      rows += format_row(finalist, workload, variant, builder);
      if (finalist.measurement.created > newest.created) newest = finalist.measurement;
    }
  }
  return fmt::format(
      "# Written by scripts/ship from a book of one device. Times are cold, in microseconds.\n"
      "device\t{}\narch\t{}\ndriver\t{}\nmeasured\t{}\n"
      "# op\tshape\tvariant\ttime\tlow\thigh\treproducible\tany size\tverified along\tcode that was "
      "timed\ton other inputs\n{}",
      workloads.front().device, workloads.front().arch, newest.driver, newest.created / 1'000'000, rows);
}

std::vector<ShippedEntry> read_short_lists(const std::filesystem::path& file) {
  const std::string text = read_text(file, 16 << 20);
  std::map<std::string, std::string> header;
  std::vector<ShippedEntry> entries;
  int number = 0;
  for (const std::string_view line : split(text, '\n')) {
    const std::string place = fmt::format("{}:{}", file.string(), ++number);
    const std::vector<std::string_view> fields = split(trim(line), '\t');
    if (fields.empty() || line.starts_with('#')) continue;
    try {
      if (fields.size() != 2 && fields.size() != 10 && fields.size() != 11)
        throw Error("a line has 2, 10 or 11 fields, parted by tabs");
      if (fields.size() == 2) header[std::string(fields[0])] = fields[1];
      if (fields.size() >= 10) entries.emplace_back(read_row(fields, header)).place = place;
    } catch (const Error& error) {
      throw Error(place + ": " + error.what());
    }
  }
  return entries;
}

Variant variant_of(const ShippedEntry& entry, const Registry& registry) {
  try {
    Variant variant = registry.variant(entry.measurement.name());
    if (variant.name() != entry.measurement.name() || variant.family->op->name != entry.workload.op)
      throw Error("it is now " + variant.name());
    const std::string reason =
        variant.why_invalid(target_for_arch(entry.workload.arch), parse_shape(entry.workload.shape));
    if (!reason.empty()) throw Error(reason);
    return variant;
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}: {}", entry.place, entry.measurement.name(), error.what()));
  }
}

void ship(const std::vector<ShippedEntry>& entries, const Registry& registry, Store& store) {
  Builder builder;
  const Buildable buildable = toolkit_filter();
  for (auto first = entries.begin(); first != entries.end();) {
    const auto last = std::find_if(first, entries.end(), [&](const ShippedEntry& entry) {
      return static_cast<const Key&>(entry.workload) != first->workload;
    });
    const Registry own(registry, registry.op(first->workload.op), first->workload.traits);
    ship_shape({first, last}, own, builder, buildable, store);
    first = last;
  }
}

}  // namespace tilebook

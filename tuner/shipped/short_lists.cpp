#include "tuner/shipped/short_lists.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "runner/compile/builder.hpp"
#include "variants/core/text.hpp"
#include "variants/files.hpp"
#include "variants/hash.hpp"

namespace tilebook {
namespace {

double number(std::string_view text) {
  const std::string copy(text);
  char* end = nullptr;
  const double value = std::strtod(copy.c_str(), &end);
  if (copy.empty() || *end != 0) throw Error(quote(text) + " is not a number");
  return value;
}

// `op shape variant time_us low_us high_us reproducible any_size`, after the lines that all rows share.
ShippedEntry read_row(const std::vector<std::string_view>& fields,
                      std::map<std::string, std::string>& header) {
  const std::size_t colon = std::min(fields[2].find(':'), fields[2].size());
  const double time_us = number(fields[3]);
  return {.subject = {.op = std::string(fields[0]),
                      .shape = std::string(fields[1]),
                      .device = header["device"],
                      .arch = header["arch"]},
          .measurement =
              {.created = static_cast<std::int64_t>(number(header["measured"]) * 1e6),
               .family = std::string(fields[2].substr(0, colon)),
               .params = std::string(fields[2].substr(std::min(colon + 1, fields[2].size()))),
               .timing = {{static_cast<float>(time_us)}, time_us, number(fields[4]), number(fields[5])},
               .reproducible = fields[6] == "1",
               .driver = header["driver"],
               .origin = "shipped"},
          .any_size = fields[7] == "1"};
}

bool has_compiler(Builder& builder, const Variant& variant, const Target& target, ShapeView shape) {
  try {
    builder.plan(variant, target, shape);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void add_programs(Builder& builder, const std::vector<Variant>& variants, const Target& target,
                  ShapeView shape, std::vector<Finalist>& finalists) {
  std::size_t next = 0;
  builder.build_each(variants, target, shape,
                     [&](const Variant& variant, const BuildPlan& plan, const Built& built) {
                       const BuildPlan packing = builder.plan(variant.family->layout->packer, target);
                       const Built packer = builder.build({&packing}).front();
                       if (!built.error.empty() || !packer.error.empty())
                         throw Error(variant.name() + ": " + first_error(built.error + packer.error));
                       Finalist& finalist = finalists[next++];
                       finalist.program = to_stored(plan, built.image);
                       finalist.packer = to_stored(packing, packer.image);
                       finalist.measurement.compiler = plan.compiler;
                       finalist.measurement.source_hash = plan.source_hash;
                     });
}

void ship_shape(std::span<const ShippedEntry> entries, const Registry& registry, Builder& builder,
                Store& store) {
  const Subject& key = entries.front().subject;
  const Target target = target_for_arch(key.arch);
  const Shape shape = parse_shape(key.shape);
  std::vector<Finalist> finalists;
  std::vector<Variant> candidates;
  for (const ShippedEntry& entry : entries) {
    try {
      const Variant variant = variant_of(entry, registry);
      Finalist finalist{entry.measurement, variant.family->tolerance, entry.any_size};
      finalist.measurement.id =
          hash_of({key.op, key.shape, key.device, variant.name(), std::to_string(entry.measurement.created)})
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
  if (has_compiler(builder, candidates.front(), target, shape)) {
    add_programs(builder, candidates, target, shape, finalists);
  } else {
    fmt::print(stderr, "{} {}: no binaries, because there is no compiler for {}\n", key.op, key.shape,
               key.arch);
    for (std::size_t i = 0; i < candidates.size(); ++i)
      finalists[i].program.image.recipe = candidates[i].resolve(target, shape);
  }
  const Op& op = registry.op(key.op);
  store.add_final(
      {key.op, key.shape, key.device, key.cache, join(op.dims, ","), static_cast<std::int64_t>(op.dynamic),
       target.backend, key.arch, op.flops.evaluate(shape), op.bytes(shape)},
      finalists, "");
}

}  // namespace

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
      if (fields.size() != 2 && fields.size() != 8) throw Error("a line has 2 or 8 fields, parted by tabs");
      if (fields.size() == 2) header[std::string(fields[0])] = fields[1];
      if (fields.size() == 8) entries.emplace_back(read_row(fields, header)).place = place;
    } catch (const Error& error) {
      throw Error(place + ": " + error.what());
    }
  }
  return entries;
}

Variant variant_of(const ShippedEntry& entry, const Registry& registry) {
  try {
    Variant variant = registry.variant(entry.measurement.name());
    if (variant.name() != entry.measurement.name() || variant.family->op->name != entry.subject.op)
      throw Error("it is now " + variant.name());
    const std::string reason =
        variant.objection(target_for_arch(entry.subject.arch), parse_shape(entry.subject.shape));
    if (!reason.empty()) throw Error(reason);
    return variant;
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}: {}", entry.place, entry.measurement.name(), error.what()));
  }
}

void ship(const std::vector<ShippedEntry>& entries, const Registry& registry, Store& store) {
  Builder builder;
  for (auto first = entries.begin(); first != entries.end();) {
    const auto last = std::find_if(first, entries.end(), [&](const ShippedEntry& entry) {
      return entry.subject.op != first->subject.op || entry.subject.shape != first->subject.shape ||
             entry.subject.device != first->subject.device;
    });
    ship_shape({first, last}, registry, builder, store);
    first = last;
  }
}

}  // namespace tilebook

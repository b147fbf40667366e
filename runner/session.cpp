#include "runner/session.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "runner/measure/support.hpp"
#include "variants/core/text.hpp"
#include "variants/hash.hpp"

namespace tilebook {
namespace {

std::vector<std::string> device_ids(const std::string& wanted) {
  if (wanted != "all") {
    const std::vector<std::string_view> ids = split(wanted, ',');
    return ids.empty() ? std::vector<std::string>{""} : std::vector<std::string>(ids.begin(), ids.end());
  }
  const std::vector<DeviceInfo> devices = find_devices().devices;
  std::vector<std::string> ids;
  for (const DeviceInfo& device : devices) {
    if (device.name == devices.front().name) ids.push_back(device.id);
  }
  return ids;
}

void require_built(const Built& built, const std::string& what) {
  if (!built.error.empty()) throw Error(fmt::format("cannot compile {}: {}", what, first_error(built.error)));
}

}  // namespace

Session::Session(const Registry& registry, const Op& op, const std::string& device, Method method)
    : registry_(registry), op_(op), method_(std::move(method)) {
  std::vector<std::future<std::unique_ptr<Worker>>> starting;
  for (const std::string& id : device_ids(device))
    starting.push_back(std::async(std::launch::async, [id] { return std::make_unique<Worker>(id); }));
  for (auto& worker : starting) {
    const DeviceInfo& info = workers_.emplace_back(worker.get())->info();
    if (info.name != this->device().name)
      throw Error(
          fmt::format("{} and {} are different models; tune each by itself", this->device().id, info.id));
  }
}

Subject Session::subject(ShapeView shape) const {
  return {op_.name,         format_shape(shape), device().name,
          method_.cache,    join(op_.dims, ","), static_cast<std::int64_t>(op_.dynamic),
          target().backend, target().arch,       op_.flops.evaluate(shape),
          op_.bytes(shape)};
}

// Each input set, the buffers that a variant runs on, and the copies that timing rotates through.
double Session::bytes_needed(ShapeView shape) const {
  const double copies = static_cast<double>(std::max<std::size_t>(op_.inputs.size(), 2)) + 1 +
                        (method_.cache == "flush" ? method_.calls : 2);
  return copies * static_cast<double>(op_.bytes(shape));
}

void Session::check(ShapeView shape) const {
  op_.check(shape);
  if (!has_room(shape)) {
    throw Error(
        fmt::format("the shape {} is too large for memory: measuring it takes {:.1f} GiB, and {} has {:.1f}",
                    format_shape(shape), bytes_needed(shape) / (1 << 30), device().id,
                    static_cast<double>(device().memory) / (1 << 30)));
  }
}

std::optional<Variant> Session::reference(ShapeView shape) const {
  for (const Target& on : {routine_target(), host_}) {
    for (const Space& space : Selection(registry_, op_, on).in_role(Role::reference, shape)) {
      if (const auto point = space.first()) return Variant{&space.family(), *point};
    }
  }
  return std::nullopt;
}

Problem Session::problem(const Shape& shape, std::vector<std::string> given) {
  Problem problem{{.tensors = {op_.dims, op_.require, op_.tensors}, .fills = op_.fills},
                  shape,
                  method_,
                  std::move(given)};
  Fixture& fixture = problem.fixture;
  fixture.files.resize(op_.tensors.size());
  for (const auto& [tensor, file] : op_.files) fixture.files[tensor] = file.path();
  std::vector<BuildPlan> plans = {builder_.plan(Support::routine(), routine_target())};
  std::vector<std::string> names = {"Tilebook's support kernel"};
  if (problem.given.empty()) {
    const auto right = reference(shape);
    if (!right)
      throw Error(fmt::format("{} has no family with role = \"reference\" that takes {} on {} or the CPU",
                              op_.name, format_shape(shape), device().id));
    fixture.reference_on_cpu = right->family->backend != routine_target().backend ? 1 : 0;
    plans.push_back(builder_.plan(*right, target_of(*right->family), shape));
    names.push_back("the reference " + right->name());
    for (const InputSet& set : op_.inputs) {
      plans.push_back(builder_.plan(set.maker, routine_target()));
      names.push_back("the input set " + set.name);
    }
  }
  std::vector<const BuildPlan*> pointers;
  pointers.reserve(plans.size());
  for (const BuildPlan& plan : plans) pointers.push_back(&plan);
  const std::vector<Built> built = builder_.build(pointers);
  for (std::size_t i = 0; i < built.size(); ++i) {
    require_built(built[i], names[i]);
    if (i >= 2) fixture.inputs.push_back({op_.inputs[i - 2].name, built[i].image});
  }
  fixture.support = built[0].image;
  if (built.size() > 1) fixture.reference = built[1].image;
  return problem;
}

std::string Session::build_hash(const Variant& variant, const BuildPlan& plan, ShapeView shape) {
  if (!std::ranges::equal(shape, checked_shape_)) check_hashes_.clear();
  checked_shape_.assign(shape.begin(), shape.end());
  const Family& family = *variant.family;
  std::string& checks = check_hashes_[family.layout->name];
  if (checks.empty()) {
    checks = to_wire(op_.fills, method_.cache == "flush" ? method_.calls : 0,
                     builder_.plan(family.layout->packer, routine_target()).hash);
    for (const auto& [tensor, file] : op_.files)
      checks += hash_of({file.read(op_.tensors[tensor].extents(shape))});
    for (const InputSet& set : op_.inputs) checks += builder_.plan(set.maker, routine_target()).hash;
    if (const auto right = reference(shape))
      checks += builder_.plan(*right, target_of(*right->family), shape).hash;
  }
  return hash_of({plan.hash, checks, to_wire(family.tolerance, family.role)}).substr(0, 16);
}

Measurement Session::describe(const Variant& variant, const BuildPlan& plan, ShapeView shape) {
  const Family& family = *variant.family;
  return {.layout = family.layout->name,
          .family = family.name,
          .params = variant.params(),
          .role = family.role,
          .build = build_hash(variant, plan, shape),
          .source_hash = plan.source_hash,
          .driver = device().driver,
          .compiler = plan.compiler};
}

const StoredProgram& Session::packer(const Layout& layout) {
  if (!packers_.contains(layout.name)) {
    const BuildPlan plan = builder_.plan(layout.packer, routine_target());
    const Built built = builder_.build({&plan}).front();
    require_built(built, "the layout " + layout.name);
    packers_.emplace(layout.name, to_stored(plan, built.image));
  }
  return packers_.at(layout.name);
}

Trial Session::trial(const Family& family, ProgramImage program) {
  return {std::move(program), family.layout->name, packer(*family.layout).image, family.tolerance,
          family.role != Role::floor};
}

void apply(const Outcome& outcome, Measurement& measurement) {
  measurement.status = outcome.status;
  measurement.message = outcome.message;
  measurement.timing = summarize(outcome.samples);
  measurement.reproducible = outcome.reproducible;
  measurement.registers = outcome.resources.registers;
  measurement.shared_bytes = outcome.resources.shared_bytes;
  measurement.spill_bytes = outcome.resources.spill_bytes;
}

}  // namespace tilebook

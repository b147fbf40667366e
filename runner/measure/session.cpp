#include "runner/measure/session.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "runner/measure/support_kernel.hpp"
#include "variants/core/hash.hpp"
#include "variants/core/text.hpp"
#include "variants/source/flags.hpp"

namespace tilebook {
namespace {

// It goes up when the verifier learns a new check, so that every short list is verified again.
constexpr int kVerifierVersion = 2;

// A timeout holds only for the time that was allowed.
std::string with_timeout(const std::string& build, double seconds) {
  return hash_of({build, to_wire(seconds)}).substr(0, 16);
}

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
  method_.inputs = op_.inputs_in_key(method_.inputs);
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

Session::Session(const Session& other, const Registry& registry)
    : registry_(registry),
      op_(registry.op(other.op_.name)),
      method_(other.method_),
      tools_(other.tools_),
      definition_(other.definition_) {}

Workload Session::workload(ShapeView shape) {
  const std::int64_t defined = definition(shape);
  return {{.op = op_.name,
           .shape = format_shape(shape),
           .device = device().name,
           .cache = method_.cache,
           .traits = op_.chosen_traits(),
           .inputs = method_.inputs,
           .calls = method_.calls},
          join(op_.dims, ","),
          static_cast<std::int64_t>(op_.dynamic),
          target().backend,
          target().arch,
          op_.flops.try_evaluate(shape).value_or(0),
          op_.why_invalid(shape).empty() ? op_.bytes(shape) : 0,
          defined};
}

// What the op computes here: its dimensions, its tensors, its scalars, and each reference that this device
// may use, whatever the shape, the traits, the compiler and Tilebook's own headers.
std::int64_t Session::definition(ShapeView shape) {
  if (definition_ != 0) return definition_;
  if (op_.chosen_traits() != op_.default_traits()) {
    const Registry defaults(registry_, op_, "");
    return definition_ = Session(*this, defaults).definition(shape);
  }
  std::string text = to_wire(op_.interface(), op_.dynamic) + op_.default_traits() + op_.tensors_as_written +
                     op_.reference.code();
  for (const Family* family : registry_.families(op_)) {
    if (family->role != Role::reference || !(family->runs_on(routine_target()) || family->runs_on(host_)))
      continue;
    Recipe steps{.dims = op_.dims, .steps = family->recipe.steps};
    std::ranges::copy_if(op_.tensors, std::back_inserter(steps.buffers), &Buffer::strided);
    steps.dims.insert(steps.dims.end(), kLimitNames.begin(), kLimitNames.end());
    for (const Axis& axis : family->axes) steps.dims.push_back(axis.name + "=" + join(axis.texts, ","));
    if (!family->axes.empty()) steps.require = family->recipe.require;  // they choose its variant
    for (const std::string& name : family->constants) steps.require.push_back(family->lets.at(name));
    for (const Options& options : family->options) {
      steps.require.push_back(options.when);
      for (const Flag& flag : parse_flags(options.flags))
        text += flag.has_path() ? "" : join(flag.words, " ");
    }
    text += steps.format() +
            builder_.plan({family, Point(family->axes.size())}, target_of(*family), shape).own_hash;
  }
  return definition_ = word_value(text) | 1;
}

// Each input set, the buffers that a variant runs on, and the copies that timing rotates through.
double Session::bytes_needed(ShapeView shape) const {
  const auto typical = std::ranges::count_if(op_.inputs.begin() + 1, op_.inputs.end(), &InputSet::typical);
  const bool strided = std::ranges::any_of(op_.tensors, &Buffer::strided);
  const std::size_t cases =
      std::max<std::size_t>(op_.inputs.size() + (strided || !op_.scalars.empty() ? 1 : 0), 2 + typical);
  const auto copies = static_cast<double>(cases + (strided ? 3 : 1) +
                                          (1 + typical) * (method_.cache == "flush" ? method_.calls : 2));
  return copies * static_cast<double>(op_.tensor_bytes(shape));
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
  Problem problem{{}, shape, method_, std::move(given), op_.tolerance};
  Fixture& fixture = problem.fixture;
  fixture.tensors = op_.interface();
  fixture.tensors.require = op_.require;
  fixture.fills = op_.fills;
  fixture.support_version = SupportKernel::kVersion;
  fixture.files.resize(op_.tensors.size());
  for (const auto& [tensor, file] : op_.files) fixture.files[tensor] = file.path();
  fixture.answers.resize(op_.answers.empty() ? 0 : op_.tensors.size());
  for (const auto& [tensor, file] : op_.answers) fixture.answers[tensor] = file.path();
  fixture.equal_nan = op_.equal_nan;
  fixture.traits = op_.chosen_traits();
  fixture.absent = op_.absent;
  fixture.scalar_values = op_.scalar_values;
  fixture.output_tolerances = op_.output_tolerances;
  fixture.python_reference = op_.reference;
  fixture.touched = op_.touched ? op_.bytes(shape) : 0;

  std::vector<BuildPlan> plans;
  std::vector<std::pair<std::string, ProgramImage*>> targets;
  const auto add = [&](BuildPlan plan, const std::string& name, ProgramImage& image) {
    plans.push_back(std::move(plan));
    targets.emplace_back(name, &image);
  };
  add(builder_.plan(SupportKernel::routine(), routine_target()), "Tilebook's support kernel",
      fixture.support);
  if (problem.given.empty() && !op_.has_own_reference()) {
    const auto right = reference(shape);
    if (!right)
      throw Error(fmt::format("{} has no family with role = \"reference\" that takes {} on {} or the CPU",
                              op_.name, format_shape(shape), device().id));
    fixture.reference_on_cpu = right->family->backend != routine_target().backend;
    add(builder_.plan(*right, target_of(*right->family), shape), "the reference " + right->name(),
        fixture.reference);
  }
  fixture.inputs.resize(problem.given.empty() ? op_.inputs.size() : 0);
  for (std::size_t i = 0; i < fixture.inputs.size(); ++i) {
    const InputSet& set = op_.inputs[i];
    fixture.inputs[i] = {set.name, {}, set.python, set.typical};
    add(builder_.plan(set.maker, routine_target()), "the input set " + set.name, fixture.inputs[i].maker);
  }
  const std::vector<Built> built = build(plans);
  for (std::size_t i = 0; i < built.size(); ++i) {
    require_built(built[i], targets[i].first);
    *targets[i].second = built[i].image;
  }
  return problem;
}

std::vector<Built> Session::build(const std::vector<BuildPlan>& plans) {
  std::vector<const BuildPlan*> untried;
  for (const BuildPlan& plan : plans) {
    if (!failed_builds_.contains(plan.hash)) untried.push_back(&plan);
  }
  std::vector<Built> fresh = builder_.build(untried);
  std::vector<Built> all;
  std::size_t next = 0;
  for (const BuildPlan& plan : plans) {
    const bool tried_now = next < untried.size() && untried[next] == &plan;
    const Built& built =
        all.emplace_back(tried_now ? std::move(fresh[next++]) : failed_builds_.at(plan.hash));
    if (!built.error.empty()) failed_builds_.emplace(plan.hash, built);
  }
  return all;
}

std::string Session::checks_hash(const std::string& layout, ShapeView shape) {
  std::string& of_layout = layout_hashes_[layout];
  if (of_layout.empty()) {
    of_layout = to_wire(kVerifierVersion, definition(shape), op_.fills,
                        builder_.plan(SupportKernel::routine(), routine_target()).hash);
    if (op_.layouts.contains(layout))
      of_layout += builder_.plan(op_.layouts.at(layout).packer, routine_target()).hash;
    for (const InputSet& set : op_.inputs)
      of_layout += builder_.plan(set.maker, routine_target()).hash + to_wire(set.python.code(), set.typical);
    of_layout = hash_of(
        {of_layout, to_wire(op_.chosen_traits(), op_.scalar_values, op_.output_tolerances, op_.equal_nan),
         op_.touched ? op_.touched->format(op_.dims) : ""});
  }
  if (!hashed_shape_ || !std::ranges::equal(shape, *hashed_shape_)) {
    shape_hash_.clear();
    for (const auto* files : {&op_.files, &op_.answers}) {
      for (const auto& [tensor, file] : *files)
        shape_hash_ += hash_of({file.read(op_.tensors[tensor].extents(shape))});
    }
    if (const auto right = reference(shape))
      shape_hash_ += builder_.plan(*right, target_of(*right->family), shape).hash;
    hashed_shape_.emplace(shape.begin(), shape.end());
  }
  return of_layout + shape_hash_;
}

std::string Session::build_hash(const Variant& variant, const BuildPlan& plan, ShapeView shape) {
  const Family& family = *variant.family;
  return hash_of({plan.hash, checks_hash(family.layout->name, shape),
                  to_wire(family.tolerance, family.role, family.large)})
      .substr(0, 16);
}

std::string Session::build_hash(const Finalist& stored, ShapeView shape) {
  return hash_of({stored.program.hash, checks_hash(stored.measurement.layout, shape), to_wire(op_.tolerance)})
      .substr(0, 16);
}

bool Session::is_current(const Measurement& result, const std::string& build) const {
  if (result.origin != "local") return false;
  if (result.status == Status::ok) return result.build == build && !result.stale;
  return result.checks != Checks::none &&
         result.build == (result.status == Status::timeout ? with_timeout(build, method_.timeout) : build);
}

Measurement Session::describe(const Variant& variant, const BuildPlan& plan, ShapeView shape) {
  const Family& family = *variant.family;
  return {.layout = family.layout->name,
          .variant = {family.name, variant.params()},
          .role = family.role,
          .build = build_hash(variant, plan, shape),
          .source_hash = plan.source_hash,
          .driver = device().driver,
          .compiler = plan.compiler};
}

const StoredProgram& Session::packer(const Layout& layout) {
  if (!packers_.contains(layout.name)) {
    const BuildPlan plan = builder_.plan(layout.packer, routine_target());
    const Built built = build({plan}).front();
    require_built(built, "the layout " + layout.name);
    packers_.emplace(layout.name, to_stored(plan, built.image));
  }
  return packers_.at(layout.name);
}

Trial Session::trial(const Family& family, ProgramImage program) {
  const ProgramImage& packing = packer(*family.layout).image;
  return {.program = std::move(program),
          .layout = family.layout->name,
          .packer = packing,
          .tolerance = family.tolerance,
          .verified = family.role != Role::floor,
          .baseline = family.role == Role::baseline};
}

void Session::apply(const Outcome& outcome, Checks checks, Measurement& measurement) const {
  tilebook::apply(outcome, checks, method_.timeout, measurement);
}

Outcome outcome_of(const Built& built) {
  return {.status = built.fits ? Status::compile_error : Status::does_not_fit,
          .message = built.error,
          .transient = built.transient};
}

void apply(const Outcome& outcome, Checks checks, double timeout, Measurement& measurement) {
  measurement.checks = outcome.transient ? Checks::none : checks;
  if (outcome.status == Status::timeout) measurement.build = with_timeout(measurement.build, timeout);
  // A screening may have had a timeout that suits only the fastest variants, which withdraws nothing.
  if (outcome.status == Status::timeout && checks == Checks::screening) measurement.fingerprint = 0;
  measurement.stale = false;
  measurement.status = outcome.status;
  measurement.message = outcome.message;
  measurement.timing = summarize(outcome.samples);
  measurement.reproducible = outcome.reproducible;
  measurement.registers = outcome.resources.registers;
  measurement.shared_bytes = outcome.resources.shared_bytes;
  measurement.spill_bytes = outcome.resources.spill_bytes;
}

}  // namespace tilebook

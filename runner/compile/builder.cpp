#include "runner/compile/builder.hpp"

#include <algorithm>
#include <future>

#include "runner/compile/cache.hpp"
#include "runner/compile/codegen.hpp"
#include "runner/compile/plain_macros.hpp"
#include "runner/compile/toolkit.hpp"
#include "runner/compile/triton_launches.hpp"
#include "runner/compile/triton_plan.hpp"
#include "variants/core/hash.hpp"
#include "variants/core/text.hpp"
#include "variants/space/registry.hpp"

namespace tilebook {
namespace {

constexpr std::size_t kLongestLog = 4000;

// The log from its first error on.
std::string shorten(std::string_view log) {
  const std::string first = first_error(log);
  return std::string(trim(log.substr(first.empty() ? 0 : log.find(first), kLongestLog)));
}

// A .cpp file beside a family's kernel steps is for the host's compiler, as it is in any CUDA project.
bool nvcc_builds_host_steps(const Family& family) {
  return family.compiler == "nvcc" && (family.source.empty() || family.host_source.extension() == ".cu");
}

void note_needs(BuildPlan& plan, const Family& family, const Target& target) {
  if (!family.needs_sms) return;
  plan.needs = "sms=" + std::to_string(target[Limit::sms]);
  plan.hash = hash_of({plan.hash, plan.needs});
}

std::string error_of(const BuildPlan::Unit& unit, const Binary& binary) {
  if (binary.log.empty()) return "the compiler failed";
  std::string log = shorten(binary.log);
  if (unit.steps == Step::Kind::host && unit.job.compiler == "host" && unit.job.source.ends_with(".cu"))
    log.insert(std::min(log.find('\n'), log.size()), " (for CUDA in a host_source, say compiler = \"nvcc\")");
  return log;
}

}  // namespace

std::string first_error(std::string_view log) {
  const std::vector<std::string_view> lines = split(trim(log), '\n');
  for (const std::string_view mark : {"error:", "error #", "error   :", "fatal", "undefined reference"}) {
    for (const std::string_view line : lines) {
      if (line.find(mark) != std::string_view::npos) return std::string(trim(line));
    }
  }
  return lines.empty() ? "" : std::string(lines.front());
}

Builder::Builder()
    : headers_(builtin_kernels() / "include"),
      triton_(std::make_unique<TritonPlanner>()),
      pool_(usable_cores()) {}

Builder::~Builder() = default;

// A hipRTC that does not know a chip may crash on it, so it is tried on an empty kernel, in a helper.
bool Builder::hiprtc_knows(const std::string& arch) try {
  const auto answer = std::make_shared<std::promise<bool>>();
  std::future<bool> known = answer->get_future();
  pool_.submit(hash_of({pool_.version("hiprtc"), arch}),
               {.compiler = "hiprtc",
                .arch = arch,
                .source = headers_ / "tilebook/entry.hpp",
                .epilogue = "__global__ void empty() {}\n",
                .include = {headers_},
                .entries = {"empty"},
                .name = "an empty kernel"},
               [answer](const Binary& binary, const std::exception_ptr& /*trouble*/) {
                 answer->set_value(binary.ok);
               });
  return known.get();
} catch (const Error&) {
  return false;  // there is none
}

std::string Builder::compiler_for(const Target& target, const std::string& wanted) {
  if (target.backend == "cpu") return "host";
  if (target.model) return "model";
  // On HIP's NVIDIA platform, its compilers are only other names for CUDA's.
  if (target.arch.starts_with("sm_")) return wanted.ends_with("cc") ? "nvcc" : "nvrtc";
  if (wanted == "hipcc") return wanted;
  if (!hip_compilers_.contains(target.arch))
    hip_compilers_.emplace(target.arch, hiprtc_knows(target.arch) ? "hiprtc" : "clang");
  return hip_compilers_.at(target.arch);
}

void Builder::add_unit(BuildPlan& plan, Step::Kind steps, const Sources& sources, CompileJob job,
                       const Target& target) {
  if (std::ranges::count(plan.recipe.steps, steps, &Step::kind) == 0) return;
  const bool host = steps == Step::Kind::host;
  if (!host) job.compiler = compiler_for(target, job.compiler);
  job.arch = host && job.compiler == "host" ? "any" : target.arch;
  const std::string& version = pool_.version(job.compiler);
  if (job.compiler.starts_with("nv")) require_toolkit_for(job.arch, version);
  job.source = sources.file;
  if (job.source.find_first_of("\"\n") != std::string::npos)
    throw Error("a source's path cannot hold a quote: " + quote(job.source));
  job.prelude = "#include <tilebook/kernel.hpp>\n" + job.prelude;
  const Epilogue epilogue = write_epilogue(plan.recipe, host                      ? Entries::host
                                                        : target.backend == "cpu" ? Entries::cpu
                                                                                  : Entries::gpu);
  job.epilogue = shield_from_macros(epilogue.text, job.prelude);
  job.entries = epilogue.entries;

  job.include.assign(sources.include.begin(), sources.include.end());
  job.include.push_back(headers_);
  job.flags = flag_words(sources.flags);
  const Dependencies& dependencies = dependencies_.find(job, sources.axes);
  const SourceTree& tree = dependencies.tree;
  job.files = dependencies.files;
  job.siblings = job.compiler + job.arch + tree.hash;
  job.intrinsics = dependencies.intrinsics;

  // The headers' contents count in place of their paths, so that a moved folder is not stale.
  std::vector<std::string> flags;
  std::string kinds;
  for (const Flag& flag : sources.flags) {
    if (!flag.has_path()) flags.insert(flags.end(), flag.words.begin(), flag.words.end());
    kinds += to_wire(flag.kind);
  }
  const std::string hash = hash_of({version, job.arch, job.prelude, dependencies.hash, job.epilogue, kinds,
                                    to_wire(flags, job.libraries)});
  // -march=native means something else on each kind of CPU, and several may share a cache.
  static const std::string cpu = cpu_property("model name") + cpu_property("flags");
  plan.units.push_back({steps, std::move(job), target.backend == "cpu" ? hash_of({hash, cpu}) : hash, &tree});
  plan.hash = hash_of({plan.hash, hash});
  plan.source_hash = hash_of({plan.source_hash, tree.hash}).substr(0, 16);
  plan.own_hash = hash_of({plan.own_hash, tree.own_hash});
  const CompileJob& added = plan.units.back().job;
  plan.code_hash = hash_of({plan.code_hash.empty() ? plan.recipe.format() : plan.code_hash, tree.code_hash,
                            added.prelude, to_wire(flags)})
                       .substr(0, 16);
  plan.compiler += (plan.compiler.empty() ? "" : "; ") + version;
}

BuildPlan Builder::plan(const Variant& variant, const Target& target, ShapeView shape) {
  const Family& family = *variant.family;
  if (family.is_triton()) {
    BuildPlan plan = triton_->plan(variant, target, shape);
    note_needs(plan, family, target);
    return plan;
  }
  const std::vector<std::int64_t> slots = variant.slots(target, shape);
  BuildPlan plan{.recipe = variant.resolve(target, shape)};
  plan.hash = hash_of({plan.recipe.format()});
  note_needs(plan, family, target);

  CompileJob job{.compiler = family.compiler, .name = variant.name()};
  job.flags = required_options(target);
  try {
    job.prelude = with_plain_macros(define_axes(variant, slots), family.macros);
    for (const Options& options : family.options) {
      if (options.when.evaluate(slots) != 0)
        job.flags.insert(job.flags.end(), options.flags.begin(), options.flags.end());
    }
  } catch (const Error& error) {
    throw Error(family.manifest.string() + ": " + variant.name() + ": " + error.what());
  }
  Sources sources{family.source, family.include, family.constants};
  for (const Axis& axis : family.axes) sources.axes.push_back(axis.name);
  for (const Trait& trait : family.op->traits) sources.axes.push_back(trait.axis.name);
  std::erase_if(sources.axes,
                [&](const std::string& name) { return std::ranges::count(family.macros, name) != 0; });
  sources.flags = parse_flags(job.flags, family.compiler == "nvcc");
  if (target.backend == "cpu") job.libraries = family.libraries;
  add_unit(plan, Step::Kind::kernel, sources, job, target);

  // Of a GPU compiler's options, the host's gets the macros and folders. A header that is forced on kernels
  // may hold device code.
  const bool with_nvcc = nvcc_builds_host_steps(family);
  const bool has_device_code = !plan.units.empty() || with_nvcc;
  if (target.backend != "cpu" && !with_nvcc) {
    std::erase_if(sources.flags, [&](const Flag& flag) {
      return flag.kind == Flag::Kind::other || (flag.has_path() && !flag.is_folder() && !plan.units.empty());
    });
  }
  job.libraries = family.libraries;
  job.compiler = with_nvcc ? "nvcc_host" : "host";
  sources.file = family.host_source;
  add_unit(plan, Step::Kind::host, sources, job, target);

  if (target.model && with_nvcc) {
    plan.why_invalid = "error: the instruction model cannot run the kernels that a host step launches";
  } else if (const std::string reason = why_too_old(family, plan.compiler);
             !target.model && has_device_code && !reason.empty()) {
    plan.why_invalid = "error: " + family.name + " " + reason;
  }
  return plan;
}

BuildPlan Builder::plan(const Routine& routine, const Target& target) {
  BuildPlan plan{.recipe = routine.recipe.bind(routine.recipe.dims.size(), target.limits)};
  plan.hash = hash_of({plan.recipe.format()});
  Sources sources{routine.source};
  for (const Trait& trait : routine.traits) sources.axes.push_back(trait.axis.name);
  CompileJob job{.name = routine.source};
  job.prelude = define_traits(routine.traits);
  add_unit(plan, Step::Kind::kernel, sources, job, target);
  return plan;
}

void Builder::continue_build(const std::shared_ptr<const BuildPlan>& plan, std::size_t next, Built built,
                             const std::function<void(Built)>& done, bool later) {
  if (next < plan->units.size() && built.error.empty() && plan->units[next].tree != nullptr)
    built.error = plan->units[next].tree->complaint;
  if (next == plan->units.size() || !built.error.empty() || built.trouble) {
    done(std::move(built));
    return;
  }
  const BuildPlan::Unit& unit = plan->units[next];
  auto take = [=, this, &unit](const Binary& binary, const std::exception_ptr& trouble) mutable {
    built.trouble = trouble;
    built.transient = binary.transient;
    if (!binary.ok) built.error = error_of(unit, binary);
    if (binary.ok && !trim(binary.log).empty()) built.warnings.append(trim(binary.log)) += '\n';
    (unit.steps == Step::Kind::host ? built.image.host_binary : built.image.binary) = binary.bytes;
    if (!binary.needs.empty())
      built.image.needs = plan->needs.empty() ? binary.needs : plan->needs + " " + binary.needs;
    auto symbol = binary.symbols.begin();
    for (Step& step : built.image.recipe.steps) {
      if (step.kind == unit.steps && symbol != binary.symbols.end()) step.symbol = *symbol++;
    }
    if (!binary.launches.empty()) apply_launches(binary.launches, plan->target, built);
    continue_build(plan, next + 1, std::move(built), done, later);
  };
  if (unit.ready) {
    take(*unit.ready, nullptr);
  } else {
    pool_.submit(unit.key, unit.job, take, later);
  }
}

void Builder::start(const BuildPlan& plan, const std::function<void(Built)>& done, bool later) {
  const Built start{.image = {.recipe = plan.recipe, .needs = plan.needs},
                    .error = plan.why_invalid,
                    .transient = !plan.why_invalid.empty()};
  continue_build(std::make_shared<BuildPlan>(plan), 0, start, done, later);
}

std::future<Built> Builder::start(const BuildPlan& plan) {
  const auto promise = std::make_shared<std::promise<Built>>();
  start(plan, [promise](Built built) {
    built.trouble ? promise->set_exception(built.trouble) : promise->set_value(std::move(built));
  });
  return promise->get_future();
}

std::vector<Built> Builder::build(const std::vector<const BuildPlan*>& plans) {
  std::vector<std::future<Built>> futures;
  std::ranges::transform(plans, std::back_inserter(futures),
                         [&](const BuildPlan* plan) { return start(*plan); });
  std::vector<Built> all;
  std::ranges::transform(futures, std::back_inserter(all),
                         [](std::future<Built>& future) { return future.get(); });
  return all;
}

void Builder::build_each(const std::vector<Variant>& variants, const Target& target, ShapeView shape,
                         const std::function<void(const Variant&, const BuildPlan&, const Built&)>& visit) {
  const std::size_t ahead = 16 * pool_.size();
  std::deque<std::pair<BuildPlan, std::future<Built>>> started;
  for (std::size_t next = 0; next < variants.size(); ++next) {
    while (started.size() < ahead && next + started.size() < variants.size()) {
      const BuildPlan planned = plan(variants[next + started.size()], target, shape);
      started.emplace_back(planned, start(planned));
    }
    visit(variants[next], started.front().first, started.front().second.get());
    started.pop_front();
  }
}

bool Builder::is_cached(const BuildPlan& plan) {
  return std::ranges::all_of(plan.units,
                             [](const BuildPlan::Unit& unit) { return unit.ready || load_cached(unit.key); });
}

StoredProgram to_stored(const BuildPlan& plan, const ProgramImage& image) {
  if (plan.units.empty() || plan.units.front().tree == nullptr) return {image};
  const BuildPlan::Unit& unit = plan.units.front();
  // The flattened source holds the headers that the options lead to, but for a toolkit's or a large
  // library's.
  std::vector<Flag> flags = parse_flags(unit.job.flags);
  std::erase_if(flags, [](const Flag& flag) {
    return flag.kind == Flag::Kind::include || (flag.is_folder() && !is_system_folder(flag.value));
  });
  for (const std::string& folder : unit.tree->needed_folders)
    flags.push_back({.words = {"-isystem", folder}});
  return {image, unit.tree->flattened, unit.job.prelude.substr(unit.job.prelude.find('\n') + 1),
          join(flag_words(flags), "\n")};
}

}  // namespace tilebook

#include "tuner/sweep/review.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tuner/sweep/ranking.hpp"

namespace tilebook {
namespace {

bool is_verdict(Status status) {
  return status == Status::wrong || status == Status::crash || status == Status::withdrawn;
}

void withdraw(ShapeRun& run, const Finalist& finalist, const std::string& reason) {
  if (finalist.newest.status == Status::withdrawn && !finalist.listed) return;
  const Measurement result = withdrawal_of(finalist.measurement, reason);
  run.record(result);
  if (!finalist.listed || result.role != Role::candidate) return;
  run.progress.warn(run.workload.shape + result.variant.family + reason,
                    fmt::format("{}: {} is withdrawn: {}", run.workload.shape, result.name(), reason));
}

std::optional<Entrant> from_book(ShapeRun& run, const Finalist& finalist,
                                 std::optional<Measurement> setback) {
  const Measurement& known = finalist.measurement;
  if (finalist.program.hash.empty() && finalist.winner)
    withdraw(run, finalist, "it has no source and no binary");
  if (finalist.program.hash.empty() || finalist.withdrawn || run.has_failed(known.variant, true))
    return std::nullopt;
  // A failure of this very binary may have been that of a packer which has been mended since.
  const std::string build = run.session.build_hash(finalist, run.shape);
  const Measurement& newest = finalist.newest;
  if (is_verdict(newest.status) && !finalist.listed &&
      (newest.build == build || newest.source_hash != known.source_hash))
    return std::nullopt;

  const Registry& registry = run.session.registry();
  const std::string& family = known.variant.family;
  std::string cause = "today's source has no family " + family;
  std::string which = "--family " + family;
  if (setback) {
    cause = fmt::format("{} now fails ({})", known.name(), status_name(setback->status));
  } else if (registry.has_family(family) && registry.family(family).layout->name != known.layout) {
    cause = fmt::format("{} is no longer in the layout {}", family, known.layout);
    which += " --layout " + known.layout;
  } else if (registry.has_family(family)) {
    cause = "today's source no longer has " + known.name();
    which = "--variant " + known.name();
  }
  run.progress.warn("stored " + family,
                    fmt::format("{}, so the book's binary stays as long as it passes today's "
                                "checks; `tuner withdraw {}` ends that",
                                cause, which));
  return Entrant{finalist, std::nullopt, finalist.listed && known.build == build, std::move(setback)};
}

std::string why_barred(const ShapeRun& run, const Measurement& known,
                       const std::optional<Variant>& variant) try {
  const Registry& registry = run.session.registry();
  if (registry.has_family(known.variant.family) && registry.family(known.variant.family).role != known.role)
    return "its family has another role now";
  const std::string reason = run.session.op().why_invalid(run.shape);
  return reason.empty() && variant ? variant->why_invalid(run.session.target(), run.shape) : reason;
} catch (const Error& error) {
  return error.what();
}

std::optional<Entrant> review_one(ShapeRun& run, const Finalist& finalist) {
  const Measurement& known = finalist.measurement;
  if (known.origin == "imported" || known.origin == "replayed") return std::nullopt;
  const auto variant = run.source_of(known);
  if (const std::string reason = why_barred(run, known, variant); !reason.empty()) {
    withdraw(run, finalist, reason);
    return std::nullopt;
  }
  if (!run.session.registry().has_family(known.variant.family))
    run.session.registry().require_deleted(known.variant.family);
  if (!variant) return from_book(run, finalist, std::nullopt);

  const BuildPlan plan = run.session.plan(*variant, run.shape);
  const std::string build = run.session.build_hash(*variant, plan, run.shape);
  if (finalist.newest.message == kWithdrawnByUser && finalist.newest.source_hash == plan.source_hash)
    return std::nullopt;
  if (finalist.listed && known.build == build && !finalist.program.hash.empty()) {
    // It is still listed, so its failure was the machine's. A final without it would lose it for good.
    if (run.has_failed(known.variant, false))
      throw Error(fmt::format("cannot run {}, which the book lists: {}", known.name(),
                              first_error(run.history.at(known.name()).message)));
    return Entrant{finalist, variant, true};
  }
  const auto now = run.history.find(known.name());
  const Measurement& newest = run.has_failed(known.variant, false) ? now->second : finalist.newest;
  if (newest.status == Status::ok ||
      !(run.has_failed(known.variant, false) || run.session.is_current(newest, build)))
    return Entrant{finalist, variant};
  if (is_verdict(newest.status) && newest.checks != Checks::none) return std::nullopt;
  return from_book(run, finalist, newest);
}

bool has_tensors(const Recipe& recipe, const Op& op, const std::vector<Buffer>& tensors) {
  return recipe.interface().format() ==
         Recipe{.dims = op.dims, .buffers = tensors, .scalars = op.scalars}.format();
}

// The book's binary gets today's packer, since a table has only one. Throws if it cannot be launched today.
Finalist load_stored(ShapeRun& run, Finalist finalist) {
  const Op& op = run.session.op();
  Measurement& result = finalist.measurement;
  run.store.load(finalist);
  const auto layout = op.layouts.find(result.layout);
  if (layout == op.layouts.end())
    throw Error(fmt::format("{} no longer has the layout {}", op.name, result.layout));
  if (!has_tensors(finalist.program.image.recipe, op, layout->second.buffers))
    throw Error("the op's tensors have changed since it was built");
  try {
    finalist.packer = run.session.packer(layout->second);
    result.fingerprint = fingerprint_of(finalist.program.image, finalist.packer.image);
  } catch (const Error&) {
    if (!finalist.listed) throw;
  }
  if (result.role == Role::candidate) finalist.tolerance = op.tolerance;
  result.build = run.session.build_hash(finalist, run.shape);
  result.stale = true;
  return finalist;
}

Finalist with_build(ShapeRun& run, const Entrant& entrant, const BuildPlan& plan, const Built& built) {
  const Family& family = *entrant.source->family;
  const Measurement& known = entrant.finalist.measurement;
  Finalist finalist = entrant.finalist;
  Measurement& result = finalist.measurement = run.session.describe(*entrant.source, plan, run.shape);
  Outcome failure = outcome_of(built);
  try {
    finalist.packer = run.session.packer(*family.layout);
  } catch (const Error& error) {
    failure = {.status = Status::compile_error, .message = error.what(), .transient = true};
  }
  if (!failure.message.empty()) {
    run.session.apply(failure, Checks::screening, result);
    return finalist;
  }
  finalist.tolerance = family.tolerance;
  finalist.coverage.large = family.large;
  finalist.program = to_stored(plan, built.image);
  result.fingerprint = fingerprint_of(built.image, finalist.packer.image);
  std::tie(result.timing, result.origin, result.driver) = std::tie(known.timing, known.origin, known.driver);
  result.stale = known.stale || result.build != known.build;
  result.reproducible = known.reproducible || result.build != known.build;
  if (result.build == known.build) result.identity = known.identity;
  return finalist;
}

}  // namespace

std::vector<Entrant> review(ShapeRun& run) {
  run.commit();
  std::vector<Entrant> entrants;
  for (const Finalist& finalist : run.store.finalists(run.workload)) {
    if (auto entrant = review_one(run, finalist)) entrants.push_back(std::move(*entrant));
  }
  run.commit();
  return entrants;
}

std::optional<std::vector<Finalist>> assemble(ShapeRun& run, const std::vector<Entrant>& entrants) {
  std::vector<BuildPlan> plans;
  for (const Entrant& entrant : entrants) {
    if (entrant.source) plans.push_back(run.session.plan(*entrant.source, run.shape));
  }
  const std::vector<Built> built = run.session.build(plans);
  std::vector<Finalist> finalists;
  std::size_t next = 0;
  for (const Entrant& entrant : entrants) {
    if (entrant.source) {
      Finalist finalist = with_build(run, entrant, plans[next], built[next]);
      ++next;
      finalist.measurement.status == Status::ok ? finalists.push_back(std::move(finalist))
                                                : run.record(finalist.measurement);
      continue;
    }
    try {
      finalists.push_back(load_stored(run, entrant.finalist));
    } catch (const Error& error) {
      run.note_stored_failure(entrant.finalist.measurement.variant);
      if (entrant.finalist.listed) withdraw(run, entrant.finalist, error.what());
    }
  }
  return finalists.size() == entrants.size() ? std::optional(std::move(finalists)) : std::nullopt;
}

bool conclude(ShapeRun& run, const std::vector<Entrant>& entrants, std::vector<Finalist> finalists,
              FinalNotes notes) {
  bool passed = true;
  ScreenedTimes screened_us;
  for (std::size_t i = 0; i < entrants.size(); ++i) {
    Measurement& result = finalists[i].measurement;
    if (const Measurement& earlier = entrants[i].finalist.measurement; earlier.checks == Checks::screening)
      screened_us[result.variant] = earlier.timing.median;
    result.stale = result.stale || !entrants[i].source;
    if (result.status == Status::ok) continue;
    passed = false;
    run.record(result);
    if (!entrants[i].source) run.note_stored_failure(result.variant);
    run.progress.warn(
        run.workload.shape + result.variant.family + " failed",
        fmt::format(
            "{}: {} {}: {}: {}", run.workload.shape, result.name(),
            finalists[i].listed && result.checks != Checks::none ? "is withdrawn" : "failed in the final",
            status_name(result.status), result.message));
  }
  if (!passed) return false;
  run.commit();
  run.define();
  notes.fixture = run.prepare().fixture.format();
  run.store.add_final(run.workload, rank(std::move(finalists), screened_us), notes);
  // The newest result of a variant is that of its source.
  for (const Entrant& entrant : entrants) {
    if (!entrant.setback) continue;
    Measurement again = *entrant.setback;
    again.id.clear();
    again.created = 0;
    run.record(again);
  }
  run.commit();
  return true;
}

}  // namespace tilebook

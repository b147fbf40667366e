#include "tuner/sweep/final.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "runner/compile/builder.hpp"
#include "tuner/sweep/contest.hpp"

namespace tilebook {
namespace {

constexpr std::size_t kBestFew = 6;
constexpr double kWithinReach = 1.25;  // times the fastest

Shape resized(const ShapeRun& run, std::int64_t size) {
  Shape shape = run.shape;
  shape[run.session.op().dynamic] = size;
  return shape;
}

// Judged on every size to 64, and on the powers of two and their neighbours to 16384.
bool takes_any_size(const ShapeRun& run, const Recipe& recipe) {
  const auto fits_at = [&](std::int64_t size) {
    const Shape shape = resized(run, size);
    return recipe.allows(shape) || !run.session.op().objection(shape).empty();
  };
  for (std::int64_t size = 1; size <= 16384; size += size < 64 ? 1 : size) {
    if (!fits_at(size) || !fits_at(size + 1) || !fits_at(std::max<std::int64_t>(size - 1, 1))) return false;
  }
  return true;
}

// The smallest size that the op takes, and one that fills no tile evenly.
std::vector<Shape> other_sizes(const ShapeRun& run) {
  std::vector<Shape> shapes;
  for (const std::int64_t from : {1, run.shape[run.session.op().dynamic] > 128 ? 261 : 67}) {
    for (std::int64_t size = from; size < from + 1024; ++size) {
      const Shape shape = resized(run, size);
      if (!run.session.op().objection(shape).empty()) continue;
      if (shape != run.shape && run.session.has_room(shape) && run.session.reference(shape))
        shapes.push_back(shape);
      break;
    }
  }
  return shapes;
}

class Picker {
 public:
  Picker(ShapeRun& run, const std::vector<Standing>& standings) : run_(run) {
    for (const Standing& entry : standings) {
      if (entry.winner) pick_standing(entry);
    }
    std::vector<const Measurement*> right;
    for (const auto& [name, result] : run.history) {
      if (result.status == Status::ok && result.role != Role::reference) right.push_back(&result);
    }
    std::ranges::stable_sort(right, {}, [](const Measurement* result) { return result->timing.median; });
    for (const Measurement* result : right) consider(*result);
  }

  std::vector<Contender> build() {
    std::vector<const BuildPlan*> plans;
    std::ranges::transform(picks_, std::back_inserter(plans), [](const Pick& pick) { return &pick.plan; });
    const std::vector<Built> built = run_.session.builder().build(plans);
    std::vector<Contender> contenders = stored_;
    for (std::size_t i = 0; i < built.size(); ++i) {
      Pick& pick = picks_[i];
      if (built[i].error.empty()) {
        contenders.push_back(
            {{pick.result, pick.family->tolerance, takes_any_size(run_, pick.plan.recipe),
              to_stored(pick.plan, built[i].image), run_.session.packer(*pick.family->layout)},
             pick.standing});
      } else {
        apply({Status::compile_error, built[i].error}, pick.result);
        run_.record(pick.result);
      }
    }
    return contenders;
  }

 private:
  struct Pick {
    const Family* family;
    BuildPlan plan;
    Measurement result;
    bool standing;
  };
  struct Needs {
    std::size_t few = 0;
    double fastest_us = 0;
    bool reproducible = true;
    bool any_size = true;
    bool general = true;  // with no dimension compiled in, so that it can serve shapes that were never tuned
  };

  void pick(const Variant& variant, const Measurement& known, bool standing) {
    BuildPlan plan = run_.session.plan(variant, run_.shape);
    Measurement result = run_.session.describe(variant, plan, run_.shape);
    result.timing = known.timing;
    result.reproducible = known.reproducible;
    if (result.build == known.build) result.identity = known.identity;
    picked_.insert({result.name(), result.identity});
    picks_.push_back({variant.family, std::move(plan), result, standing});
  }

  void pick_standing(const Standing& entry) {
    const Measurement& newest = run_.history.at(entry.measurement.name());
    if (const auto variant = run_.variant_of(newest)) {
      if (newest.status == Status::ok && variant->family->role == Role::candidate)
        pick(*variant, newest, !entry.provisional);
    } else if (!entry.program.empty() && !run_.session.registry().has_family(newest.family)) {
      // Its family is only out of sight, as without --kernels, and must not lose its place for that.
      stored_.push_back(stored_contender(run_.store, entry));
    }
  }

  void consider(const Measurement& result) {
    const bool candidate = result.role == Role::candidate;
    Needs& needs = needs_[candidate ? result.layout : "family " + result.family];
    const bool few = needs.few == 0 || (candidate && needs.few < kBestFew &&
                                        result.timing.median <= kWithinReach * needs.fastest_us);
    const bool reproducible = candidate && needs.reproducible && result.reproducible;
    if (!few && !reproducible && !(candidate && (needs.any_size || needs.general))) return;
    const auto variant = run_.variant_of(result);
    if (!variant) return;
    const bool any_size = candidate && needs.any_size &&
                          takes_any_size(run_, variant->resolve(run_.session.target(), run_.shape));
    const bool general = candidate && needs.general && variant->family->specialize.empty();
    if ((!few && !reproducible && !any_size && !general) || !run_.is_current(result, *variant)) return;

    const bool twin = picked_.contains(result.identity) && !any_size && !general;
    if (!picked_.contains(result.name()) && twin) return;
    if (!picked_.contains(result.name())) pick(*variant, result, false);
    if (needs.few++ == 0) needs.fastest_us = result.timing.median;
    needs.reproducible = needs.reproducible && !reproducible;
    needs.any_size = needs.any_size && !any_size;
    needs.general = needs.general && !general;
  }

  ShapeRun& run_;
  std::vector<Pick> picks_;
  std::vector<Contender> stored_;
  std::set<std::string> picked_;        // names and identities
  std::map<std::string, Needs> needs_;  // by layout, and by a baseline's or floor's family
};

void verify_at_other_sizes(ShapeRun& run, std::vector<Contender>& contenders) {
  Worker& worker = *run.session.workers().front();
  for (const Shape& shape : other_sizes(run)) {
    bool prepared = false;
    for (Contender& contender : contenders) {
      Measurement& result = contender.result();
      if (result.role != Role::candidate || result.status != Status::ok ||
          !contender.finalist.program.image.recipe.allows(shape))
        continue;
      if (!std::exchange(prepared, true)) worker.prepare(run.session.problem(shape));
      Outcome outcome = worker.verify(contender.trial());
      result.reproducible = result.reproducible && outcome.reproducible;
      outcome.message = fmt::format("at {}: {}", format_shape(shape), outcome.message);
      if (outcome.status != Status::ok) apply(outcome, result);
    }
  }
}

bool is_due(ShapeRun& run, const std::vector<Standing>& standings) {
  return run.store.awaits_final(run.subject) || std::ranges::any_of(standings, [&](const Standing& entry) {
           if (!entry.winner || !run.session.registry().has_family(entry.measurement.family)) return false;
           const auto variant = run.variant_of(entry.measurement);
           // No final can replace a winner whose family has moved to another layout.
           if (variant && variant->family->layout->name != entry.measurement.layout) return false;
           return !variant || !run.is_current(entry.measurement, *variant);
         });
}

}  // namespace

void hold_final(ShapeRun& run) {
  run.reload();
  const std::vector<Standing> standings = run.store.standings(run.subject);
  if (!is_due(run, standings)) return;

  // What another sweep adds from here on is not in this final, and must get one of its own.
  std::int64_t seen_until = 0;
  for (const auto& [name, result] : run.history) seen_until = std::max(seen_until, result.created);

  // A finalist that fails is recorded so, and the next best takes its place.
  for (bool failures = true; failures;) {
    std::vector<Contender> contenders = Picker(run, standings).build();
    std::erase_if(contenders, [&](Contender& contender) {
      return run.history.at(contender.result().name()).status != Status::ok;
    });
    if (contenders.empty()) break;
    Worker& worker = *run.session.workers().front();
    const Problem& problem = run.prepare();
    if (worker.shape() != problem.shape) worker.prepare(problem);
    time_in_turn(worker, contenders, run.progress);
    verify_at_other_sizes(run, contenders);

    failures = false;
    for (Contender& contender : contenders) {
      if (contender.result().status == Status::ok) continue;
      run.record(contender.result());
      run.progress.warn(
          contender.result().family + " in a final",
          fmt::format("{} failed in the final: {}", contender.result().name(), contender.result().message));
      failures = true;
    }
    run.commit();
    if (!failures)
      run.store.add_final(run.subject, rank(contenders), to_wire(run.prepare().fixture), seen_until);
  }
  run.commit();
}

}  // namespace tilebook

#include "tuner/sweep/renewal.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tuner/sweep/ranking.hpp"
#include "tuner/sweep/review.hpp"
#include "variants/core/traits.hpp"

namespace tilebook {
namespace {

// A key's traits, with the defaults of those that came after it. Nothing if the op no longer has them.
std::optional<std::string> traits_today(const Op& op, const Key& key) try {
  std::string traits = complete_traits(key.traits, op.default_traits());
  const TraitValues values = parse_traits(traits);
  const bool offered = std::ranges::all_of(op.traits, [&](const Trait& trait) {
    return std::ranges::count(trait.axis.texts, values.at(trait.axis.name)) != 0;
  });
  return offered ? std::optional(traits) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

// No later edit could be verified there.
void withdraw_all(Store& store, const Workload& workload, Progress& progress) {
  const std::string reason = fmt::format("{} no longer has the traits {}", workload.op, workload.traits);
  std::vector<Measurement> withdrawals;
  for (const Finalist& finalist : store.shortlists(workload))
    withdrawals.push_back(withdrawal_of(finalist.measurement, reason));
  if (!withdrawals.empty()) progress.warn(reason, reason + ", so their winners are withdrawn");
  store.append(workload, withdrawals);
}

bool all_current(const std::vector<Entrant>& entrants) {
  return std::ranges::all_of(entrants, &Entrant::current);
}

// A finalist that is current goes into the new final as it is.
void verify(ShapeRun& run, const std::vector<Entrant>& entrants, std::vector<Finalist>& finalists) {
  Worker& worker = *run.session.workers().front();
  worker.prepare(run.prepare());
  std::vector<Finalist> changed;
  for (std::size_t i = 0; i < entrants.size(); ++i) {
    if (entrants[i].current) continue;
    Finalist& finalist = changed.emplace_back(finalists[i]);
    judge_untimed(worker.verify(trial_of(finalist, true)), worker, finalist);
  }
  run.other_sizes.verify(run.shape, changed);
  auto next = changed.begin();
  for (std::size_t i = 0; i < entrants.size(); ++i) {
    finalists[i] = entrants[i].current ? entrants[i].finalist : *next++;
    Measurement& result = finalists[i].measurement;
    result.id.clear();
    result.created = 0;
    if (entrants[i].current) result.checks = Checks::none;
  }
}

// Gives false if a failed check has left a layout with no winner.
bool renew_lists(ShapeRun& run) {
  if (!run.session.has_room(run.shape)) throw Error("the device has too little memory for it");
  const FinalNotes notes{.kind = FinalNotes::Kind::renewal,
                         .seen_until = run.store.awaits_final(run.workload) ? 0 : INT64_MAX};
  std::set<std::string> unserved;
  for (std::vector<Entrant> entrants = review(run); !all_current(entrants); entrants = review(run)) {
    for (const Entrant& entrant : entrants) {
      if (entrant.finalist.measurement.role == Role::candidate)
        unserved.insert(entrant.finalist.measurement.layout);
    }
    auto finalists = assemble(run, entrants);
    if (!finalists) continue;
    verify(run, entrants, *finalists);
    if (conclude(run, entrants, std::move(*finalists), notes)) break;
  }
  for (const Finalist& finalist : run.store.shortlists(run.workload)) {
    if (finalist.winner) unserved.erase(finalist.measurement.layout);
  }
  for (const std::string& layout : unserved)
    run.progress.line(fmt::format("{} has no winner left in the layout {}", run.workload.shape, layout));
  return unserved.empty();
}

// A failure keeps a program from being guessed, and may have come from an op or a check that has changed
// since. If the program has changed, the new one must not be guessed at that shape before it has passed
// there.
void try_again(ShapeRun& run, const VariantName& name) {
  run.reload();
  const auto known = run.history.find(name.text());
  const auto variant = known == run.history.end() ? std::nullopt : run.variant_of(known->second);
  if (!variant || known->second.message == kWithdrawnByUser || !run.session.has_room(run.shape) ||
      (known->second.status != Status::ok && run.is_current(known->second, *variant)))
    return;
  auto finalists = assemble(run, {{{.measurement = {.reproducible = true}}, variant}});
  if (finalists) {
    Worker& worker = *run.session.workers().front();
    worker.prepare(run.prepare());
    judge(worker.screen(trial_of(finalists->front(), true), {}), worker, finalists->front());
    run.other_sizes.verify(run.shape, *finalists);
    run.record(finalists->front().measurement);
  }
  run.commit();
}

class Renewal {
 public:
  Renewal(Session& session, Store& store, Progress& progress, OtherSizes& other_sizes)
      : session_(session), store_(store), progress_(progress), other_sizes_(other_sizes) {}

  // Notes a key that needs it, and sets the compilers to work on it.
  void consider(const Key& key) {
    with_run(key, [&](ShapeRun& run) {
      const std::vector<Entrant> entrants = review(run);
      if (all_current(entrants)) return;
      due_.push_back(key);
      for (const Entrant& entrant : entrants) {
        if (!entrant.source || entrant.current) continue;
        const BuildPlan plan = session_.plan(*entrant.source, run.shape);
        if (started_.insert(plan.hash).second) session_.builder().start(plan, [](const Built&) {}, true);
      }
    });
  }

  bool run() {
    const double start = progress_.seconds();
    const std::string traits = session_.op().chosen_traits();
    if (!due_.empty())
      progress_.line(fmt::format("verifying {} other shape(s) with today's source{}", due_.size(),
                                 traits.empty() ? "" : ", for " + traits));
    int renewed = 0;
    for (const Key& key : due_) {
      with_run(key, [&](ShapeRun& run) {
        held_ = renew_lists(run) && held_;
        ++renewed;
      });
    }
    for (const auto& failure : store_.failures_of_listed(session_.op().name, session_.device().name)) {
      if (traits_today(session_.op(), failure.first) == traits)
        with_run(failure.first, [&](ShapeRun& run) { try_again(run, failure.second); });
    }
    if (renewed > 0) {
      progress_.line(
          fmt::format("renewed {} shape(s) in {:.1f} s; their times are stale until they are swept again",
                      renewed, progress_.seconds() - start));
    }
    return held_;
  }

 private:
  // One shape that cannot be verified must not keep the edit from the others.
  void with_run(Key key, const std::function<void(ShapeRun&)>& action) {
    if (interrupt_signal() != 0) throw Interrupted{};
    const Shape shape = parse_shape(key.shape);
    if (shape.size() != session_.op().dims.size()) return;
    key.layout.clear();
    Workload workload = session_.workload(shape);
    static_cast<Key&>(workload) = key;
    ShapeRun run(session_, store_, progress_, other_sizes_, workload);
    try {
      action(run);
    } catch (const Error& error) {
      progress_.warn(
          key.shape + " unverified",
          fmt::format("{} could not be verified, and is left as it was: {}", key.shape, error.what()));
      held_ = false;
    }
    run.commit();
  }

  Session& session_;
  Store& store_;
  Progress& progress_;
  OtherSizes& other_sizes_;
  std::vector<Key> due_;
  std::set<std::string> started_;
  bool held_ = true;
};

}  // namespace

bool renew(Session& session, Store& store, Progress& progress, OtherSizes& other_sizes,
           const std::vector<Key>& swept) {
  const Op& op = session.op();
  const std::set<Key> done(swept.begin(), swept.end());
  std::map<std::string, std::vector<Key>> by_traits;
  for (const Workload& workload : store.workloads(Store::Having::anything)) {
    if (workload.op != op.name || workload.device != session.device().name || done.contains(workload))
      continue;
    const std::optional<std::string> traits = traits_today(op, workload);
    traits ? by_traits[*traits].push_back(workload) : withdraw_all(store, workload, progress);
  }
  const auto renew_in = [&](Session& own, OtherSizes& sizes, const std::vector<Key>& keys) {
    Renewal renewal(own, store, progress, sizes);
    for (const Key& key : keys) renewal.consider(key);
    return renewal.run();
  };
  bool held = renew_in(session, other_sizes, by_traits[op.chosen_traits()]);
  by_traits.erase(op.chosen_traits());
  for (const auto& [traits, keys] : by_traits) {
    try {
      const Registry registry(session.registry(), op, traits);
      Session own(session, registry);
      OtherSizes sizes(own, progress);
      held = renew_in(own, sizes, keys) && held;
    } catch (const Error& error) {
      progress.warn(traits,
                    fmt::format("{} could not be verified, and is left as it was: {}", traits, error.what()));
      held = false;
    }
  }
  return held;
}

}  // namespace tilebook

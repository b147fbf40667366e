#include "tuner/sweep/final.hpp"

#include <algorithm>

#include "tuner/sweep/ranking.hpp"
#include "tuner/sweep/review.hpp"

namespace tilebook {
namespace {

constexpr std::size_t kBestFew = 6;
constexpr double kWithinReach = 1.25;      // times the fastest
constexpr double kAlwaysAffordable = 0.5;  // seconds of launches

// Chooses the entrants of a final.
class Picker {
 public:
  Picker(ShapeRun& run, const std::vector<Entrant>& reviewed, bool brief) : run_(run), brief_(brief) {
    for (const Entrant& entrant : reviewed) {
      const Measurement& newest = run.history.at(entrant.finalist.measurement.name());
      const bool screened =
          entrant.source && newest.status == Status::ok && run.is_current(newest, *entrant.source);
      if (entrant.finalist.listed) listed_.insert(newest.variant);
      // The others take their chance with the rest of the screening.
      if (!screened || entrant.finalist.winner)
        pick(entrant, screened ? newest : entrant.finalist.measurement);
    }
    std::vector<const Measurement*> right;
    for (const auto& [name, result] : run.history) {
      if (result.status == Status::ok && result.role != Role::reference) right.push_back(&result);
    }
    std::ranges::stable_sort(right, {}, [](const Measurement* result) { return result->timing.median; });
    for (const Measurement* result : right) consider(*result);
  }

  std::vector<Entrant> entrants;

 private:
  struct Needs {
    std::size_t few = 0;
    double fastest_us = 0;
    bool reproducible = true;
    bool any_size = true;
    bool general = true;
  };

  void pick(Entrant entrant, const Measurement& known) {
    entrant.finalist.measurement = known;
    picked_.insert({known.name(), known.identity});
    entrants.push_back(std::move(entrant));
  }

  void consider(const Measurement& result) {
    const bool candidate = result.role == Role::candidate;
    const bool wants_more = candidate && !brief_;
    Needs& needs = needs_[candidate ? result.layout : "family " + result.variant.family];
    const bool few = needs.few == 0 || (wants_more && needs.few < kBestFew &&
                                        result.timing.median <= kWithinReach * needs.fastest_us);
    const bool reproducible = wants_more && needs.reproducible && result.reproducible;
    if (!few && !reproducible && !(wants_more && (needs.any_size || needs.general))) return;
    const auto variant = run_.variant_of(result);
    if (!variant) return;
    const Recipe recipe = variant->resolve(run_.session.target(), run_.shape);
    const bool any_size =
        wants_more && needs.any_size && takes_any_size(run_.session.op(), recipe, run_.shape);
    const bool general = wants_more && needs.general && variant->family->is_general();
    if ((!few && !reproducible && !any_size && !general) || !run_.is_current(result, *variant)) return;

    const bool twin = !result.identity.empty() && picked_.contains(result.identity) && !any_size && !general;
    if (!picked_.contains(result.name()) && twin) return;
    if (!picked_.contains(result.name()))
      pick({{.listed = listed_.contains(result.variant)}, variant}, result);
    if (needs.few++ == 0) needs.fastest_us = result.timing.median;
    needs.reproducible = needs.reproducible && !reproducible;
    needs.any_size = needs.any_size && !any_size;
    needs.general = needs.general && !general;
  }

  ShapeRun& run_;
  bool brief_;
  std::set<VariantName> listed_;
  std::set<std::string> picked_;        // names and identities
  std::map<std::string, Needs> needs_;  // by layout, and by a baseline's or floor's family
};

bool is_due(ShapeRun& run, const std::vector<Entrant>& reviewed) {
  std::set<std::string> served;
  for (const Entrant& entrant : reviewed) {
    if (!entrant.current || (entrant.source && entrant.finalist.measurement.stale)) return true;
    if (entrant.finalist.winner) served.insert(entrant.finalist.measurement.layout);
  }
  return run.store.awaits_final(run.workload) || std::ranges::any_of(run.history, [&](const auto& pair) {
           const Measurement& result = pair.second;
           if (result.status != Status::ok || result.role != Role::candidate ||
               served.contains(result.layout))
             return false;
           const auto variant = run.variant_of(result);
           return variant && run.is_current(result, *variant);
         });
}

// An entrant is launched about 14 times at its own shape, and 15 times for each dimension.
double seconds_for(const std::vector<Entrant>& entrants, std::size_t dims) {
  double sum_us = 0;
  for (const Entrant& entrant : entrants) sum_us += entrant.finalist.measurement.timing.median;
  return sum_us * 1e-6 * static_cast<double>(14 + 15 * dims);
}

}  // namespace

void hold_final(ShapeRun& run, Clock::time_point deadline) {
  // What another sweep adds from here on is not in this final, and must get one of its own.
  FinalNotes notes{.seen_until = 0};
  run.reload();
  for (const auto& [name, result] : run.history)
    notes.seen_until = std::max(notes.seen_until, result.created);
  std::vector<Entrant> reviewed = review(run);
  if (!is_due(run, reviewed)) return;

  // A finalist that fails is recorded so, and the next best takes its place.
  for (;; reviewed = review(run)) {
    const double seconds = std::chrono::duration<double>(deadline - Clock::now()).count();
    std::vector<Entrant> entrants = Picker(run, reviewed, false).entrants;
    const bool brief = seconds_for(entrants, run.session.op().is_dynamic() ? run.shape.size() : 0) >
                       std::max(seconds, kAlwaysAffordable);
    if (brief) entrants = Picker(run, reviewed, true).entrants;
    notes.kind = brief ? FinalNotes::Kind::brief : FinalNotes::Kind::full;
    if (entrants.empty()) return;
    auto finalists = assemble(run, entrants);
    if (!finalists) continue;
    Worker& worker = *run.session.workers().front();
    worker.prepare(run.prepare());
    time_in_turn(worker, *finalists, run.progress, brief ? Pace{.seconds = seconds} : Pace());
    run.other_sizes.verify(run.shape, *finalists, brief);
    if (conclude(run, entrants, std::move(*finalists), notes)) return;
  }
}

}  // namespace tilebook

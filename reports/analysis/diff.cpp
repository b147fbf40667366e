#include "reports/analysis/diff.hpp"

#include <algorithm>
#include <set>
#include <tuple>

namespace tilebook::reports {
namespace {

std::optional<Winner> describe(const std::optional<Finalist>& winner) {
  if (!winner) return {};
  const Measurement& result = winner->measurement;
  return Winner{
      result.variant, result.timing.interval(),   result.driver,       result.compiler, result.source_hash,
      result.origin,  result.created / 1'000'000, winner->provisional, winner->stale};
}

// A renewal writes its finalists anew, with the times that they had.
bool is_retimed(const Key& key, const Measurement& result, Store& old_book, Store& new_book) {
  if (old_book.holds(result.id)) return false;
  return !new_book.is_renewal(key, result.final_id) ||
         std::ranges::none_of(old_book.finalists(key), [&](const Finalist& old) {
           return old.measurement.variant == result.variant &&
                  old.measurement.timing.median == result.timing.median;
         });
}

// The variant's newest measurement, if it failed and the old book lacks it.
std::optional<Measurement> new_failure(const Key& key, const VariantName& variant, Store& old_book,
                                       Store& new_book) {
  for (const Measurement& result : new_book.latest(key)) {
    if (result.variant == variant && result.status != Status::ok && !old_book.holds(result.id)) return result;
  }
  return {};
}

Verdict judge_times(const Change& change, double threshold) {
  if (within_noise(change.before->time, change.after->time)) return Verdict::same;
  if (change.after->time.median < change.before->time.median) return Verdict::faster;
  return change.after->time.median > change.before->time.median * (1 + threshold / 100) ? Verdict::regressed
                                                                                        : Verdict::slower;
}

Change compare(const Workload& key, Store& old_book, Store& new_book, double threshold) {
  const std::optional<Finalist> now = new_book.winner(key);
  Change change{key};
  change.before = describe(old_book.winner(key));
  change.after = describe(now);
  change.retimed = now && (!change.before || is_retimed(key, now->measurement, old_book, new_book));
  change.verdict = Verdict::added;
  if (!change.before) return change;
  change.failure = new_failure(key, change.before->variant, old_book, new_book);
  if (change.failure || !now) {
    change.verdict = Verdict::lost;
    change.measured = std::ranges::any_of(
        new_book.latest(key), [&](const Measurement& result) { return !old_book.holds(result.id); });
  } else {
    change.measured = change.retimed;
    change.verdict = change.measured ? judge_times(change, threshold) : Verdict::unmeasured;
  }
  return change;
}

// The old book's keys, then those that only the new one has.
std::vector<Workload> keys_of_both(Store& old_book, Store& new_book, const Scope& scope) {
  std::vector<Workload> keys = select_keys(old_book, scope);
  const std::set<Key> known(keys.begin(), keys.end());
  for (Workload& key : select_keys(new_book, scope, IfNone::allow)) {
    if (!known.contains(key)) keys.push_back(std::move(key));
  }
  return keys;
}

void note_unlike_keys(std::vector<Change>& changes) {
  const auto place_of = [](const Key& key) { return std::tuple(key.op, key.device, key.shape, key.layout); };
  std::set<decltype(place_of({}))> added;
  for (const Change& change : changes) {
    if (change.verdict == Verdict::added) added.insert(place_of(change.workload));
  }
  for (Change& change : changes)
    change.has_unlike = !change.after && added.contains(place_of(change.workload));
}

}  // namespace

std::optional<Interval> Change::new_time() const {
  return after && retimed ? std::optional(after->time) : std::nullopt;
}

std::optional<double> Change::ratio() const {
  if (!before || !after || before->time.median <= 0 || !retimed || verdict == Verdict::lost) return {};
  return after->time.median / before->time.median;
}

bool Diff::is_idle() const { return std::ranges::none_of(changes, &Change::measured); }

bool Diff::fails() const { return !changes.empty() && changes.front().verdict <= Verdict::regressed; }

Diff compare_books(Store& old_book, Store& new_book, const Scope& scope, double threshold) {
  Diff diff{.threshold = threshold};
  for (const Workload& key : keys_of_both(old_book, new_book, scope)) {
    Change change = compare(key, old_book, new_book, threshold);
    if (change.before || change.after) diff.changes.push_back(std::move(change));
  }
  note_unlike_keys(diff.changes);
  std::ranges::stable_sort(diff.changes, {}, &Change::verdict);
  return diff;
}

}  // namespace tilebook::reports

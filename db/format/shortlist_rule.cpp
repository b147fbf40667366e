#include "db/format/shortlist_rule.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <tuple>

namespace tilebook {
namespace {

using Final = KeyHistory::Final;
using Result = KeyHistory::Result;

class Chooser {
 public:
  explicit Chooser(const KeyHistory& history) : history_(history) {
    // Shipped results count only until the key has a final of its own.
    const bool has_own = !history.finals.empty() && !is_shipped(history.finals.front());
    for (const Final& final : history.finals) closed_ = std::max(closed_, final.created);
    for (const Result& result : history.results) {
      note_verdict(result);
      if (is_of_table(result.definition) && !(result.shipped && has_own)) newest_[result.variant] = &result;
    }
  }

  Shortlist decide() {
    const Final* final = deciding_final();
    std::vector<const Result*> list;
    if (final != nullptr) add_finalists(*final, list, [](const Result&) { return true; });
    chosen_.provisional = list.empty() || has_unseen_rival(*final, *list.front());
    if (chosen_.provisional && final != nullptr) add_unseen_finalists(*final, list);
    if (list.empty()) list = fastest_unconfirmed();
    for (const Result* result : list) {
      const auto newest = newest_.find(result->variant);
      chosen_.places.push_back(
          {static_cast<std::size_t>(result - history_.results.data()),
           result->stale || (newest != newest_.end() && newest->second->build != result->build)});
    }
    return std::move(chosen_);
  }

 private:
  static bool faster(const Result* a, const Result* b) {
    return std::tie(a->time_us, a->id) < std::tie(b->time_us, b->id);
  }

  static bool saw(const Final& final, const Result& result) {
    return std::ranges::binary_search(final.seen, result.variant);
  }

  bool is_shipped(const Final& final) const { return history_.results[final.results.front()].shipped; }
  bool is_of_table(std::int64_t definition) const {
    return definition == 0 || definition == history_.definition;
  }

  void note_verdict(const Result& result) {
    if (result.checks == Checks::none) return;
    if (result.status == Status::ok) {
      for (const std::int64_t program : {result.fingerprint, result.source}) {
        const auto known = chosen_.withdrawals.find(program);
        if (known != chosen_.withdrawals.end() && known->second.checks <= result.checks)
          chosen_.withdrawals.erase(known);
        passed_[program] = result.created;
      }
      return;
    }
    if (result.checks == Checks::final) closed_ = std::max(closed_, result.created);
    const bool wrong = result.status == Status::wrong || result.status == Status::crash;
    if (wrong && result.definition != 0 && is_of_table(result.definition))
      source_failed_[result.variant] = result.created;
    if (result.fingerprint == 0) return;
    Withdrawal& withdrawal = chosen_.withdrawals[result.fingerprint];
    // A launch that is refused, or a variant that is barred, has computed nothing wrong.
    withdrawal = {result.created, std::max(withdrawal.checks, result.checks),
                  withdrawal.everywhere || wrong || result.status == Status::timeout};
  }

  bool is_withdrawn(const Result& result) const {
    return std::ranges::any_of(std::array{result.fingerprint, result.source}, [&](std::int64_t program) {
      return chosen_.withdrawals.contains(program) ||
             time_in(history_.failed_nearby, program) > time_in(passed_, program);
    });
  }

  static std::int64_t time_in(const std::map<std::int64_t, std::int64_t>& times, std::int64_t name) {
    const auto found = times.find(name);
    return found == times.end() ? 0 : found->second;
  }

  // A final of no known definition belongs to any table, but only until one of a known definition follows it.
  const Final* deciding_final() const {
    bool followed = false;
    for (const Final& final : history_.finals) {
      if (final.fits && (final.definition == 0 ? !followed : is_of_table(final.definition))) return &final;
      followed = followed || final.definition != 0;
    }
    return nullptr;
  }

  // An older binary does not stand in for a variant whose source has since been found wrong.
  template <class Wanted>
  void add_finalists(const Final& final, std::vector<const Result*>& list, const Wanted& wanted) const {
    for (const std::size_t index : final.results) {
      const Result& result = history_.results[index];
      const std::int64_t verified = std::max(final.swept, time_in(passed_, result.fingerprint));
      if (!is_withdrawn(result) && time_in(source_failed_, result.variant) < verified && wanted(result))
        list.push_back(&result);
    }
  }

  std::vector<const Result*> fastest_unconfirmed() const {
    std::vector<const Result*> list;
    for (const auto& [variant, result] : newest_) {
      if (result->status != Status::ok || result->created <= closed_ || is_withdrawn(*result)) continue;
      if (list.empty() || faster(result, list.front())) list = {result};
    }
    return list;
  }

  bool has_unseen_rival(const Final& final, const Result& winner) const {
    return std::ranges::any_of(newest_, [&](const auto& pair) {
      const Result& result = *pair.second;
      return result.status == Status::ok && !saw(final, result) &&
             result.time_us <= winner.time_us * kContending;
    });
  }

  // Only finalists have programs, and a winner that launches is not displaced by one that does not.
  void add_unseen_finalists(const Final& deciding, std::vector<const Result*>& list) const {
    std::set<std::int64_t> met;
    for (const Final& other : history_.finals) {
      if (!other.fits || other.definition != deciding.definition) continue;
      add_finalists(other, list, [&](const Result& result) {
        const auto newest = newest_.find(result.variant);
        return !saw(deciding, result) && newest != newest_.end() && newest->second->build == result.build &&
               met.insert(result.variant).second;
      });
    }
    std::ranges::sort(list, faster);
  }

  const KeyHistory& history_;
  Shortlist chosen_;
  std::map<std::int64_t, const Result*> newest_;        // by variant
  std::map<std::int64_t, std::int64_t> source_failed_;  // when, by variant
  std::map<std::int64_t, std::int64_t> passed_;         // when, by program
  std::int64_t closed_ = 0;                             // a final has dealt with all that is older
};

}  // namespace

Shortlist choose_shortlist(const KeyHistory& history) { return Chooser(history).decide(); }

}  // namespace tilebook

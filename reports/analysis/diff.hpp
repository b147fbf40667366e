// What became of each winner between two books.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reports/analysis/scope.hpp"

namespace tilebook::reports {

/// From the gravest down.
enum class Verdict {
  lost,        // the old winner now fails, or the key has no winner any more
  regressed,   // slower beyond the noise, and by more than the threshold
  slower,      // beyond the noise, but within the threshold
  faster,      // beyond the noise
  same,        // within the noise
  added,       // only the new book has a winner
  unmeasured,  // the time of the new book's winner is one that the old book holds too
};
inline constexpr std::string_view kVerdictNames[] = {"lost", "regressed", "slower",    "faster",
                                                     "same", "added",     "unmeasured"};

inline std::string_view verdict_name(Verdict verdict) { return kVerdictNames[static_cast<int>(verdict)]; }

struct Winner {
  VariantName variant;
  Interval time;
  std::string driver;
  std::string compiler;
  std::string source_hash;
  std::string origin;
  std::int64_t seconds = 0;  // since 1970
  bool provisional = false;
  bool stale = false;

  std::string name() const { return variant.text(); }
};

struct Change {
  Workload workload;
  std::optional<Winner> before;
  std::optional<Winner> after;
  Verdict verdict = Verdict::same;
  bool measured = false;  // whether the verdict rests on a measurement that the old book lacks
  bool retimed = false;   // whether the new winner's time is one that the old book lacks

  // Of one that is lost.
  std::optional<Measurement> failure;  // of the old winner
  bool has_unlike = false;             // the new book has the shape under a key that does not compare

  /// The new time over the old. There is none if the winner is lost or was not timed again.
  std::optional<double> ratio() const;

  /// The new winner's time, unless it only repeats the old book.
  std::optional<Interval> new_time() const;

  bool changes_winner() const { return before && after && before->name() != after->name(); }
};

struct Diff {
  std::vector<Change> changes;  // by verdict, then by key
  double threshold = 0;         // in percent

  bool is_idle() const;  // nothing was measured again
  bool fails() const;    // a winner is lost or has regressed
};

/// Only winners of one key are compared, so never those of unlike traits, inputs or calls. The scope must
/// match keys of the old book.
Diff compare_books(Store& old_book, Store& new_book, const Scope& scope, double threshold);

}  // namespace tilebook::reports

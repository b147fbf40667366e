// What became of each winner between two books.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reports/analysis/numbers.hpp"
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
  unmeasured,  // the new book's winner is a measurement that the old one holds too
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
  std::string date;
  std::string id;
  bool provisional = false;
  bool stale = false;

  std::string name() const { return variant.text(); }
};

struct Change {
  Workload workload;
  std::optional<Winner> before;
  std::optional<Winner> after;
  Verdict verdict = Verdict::same;
  std::string reason;     // why it is lost
  bool measured = false;  // whether the verdict rests on a measurement that the old book lacks

  /// The new time over the old.
  std::optional<double> ratio() const;
  bool changes_winner() const { return before && after && before->name() != after->name(); }

  /// What else differs, and how the winners are marked: "driver 570.1 to 580.2", "new is provisional".
  std::vector<std::string> notes() const;
};

struct Diff {
  std::vector<Change> changes;  // by verdict, then by key
  double threshold = 0;         // in percent

  bool is_idle() const;  // nothing was measured again
  bool fails() const;    // a winner is lost or has regressed

  /// "1 lost, 2 faster, 3 within noise."
  std::string summary() const;
};

/// The scope must match keys of the old book.
Diff compare_books(Store& old_book, Store& new_book, const Scope& scope, double threshold);

}  // namespace tilebook::reports

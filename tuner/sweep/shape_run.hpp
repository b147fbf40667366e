#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "db/store/store.hpp"
#include "runner/measure/session.hpp"
#include "tuner/sweep/other_sizes.hpp"
#include "tuner/sweep/progress.hpp"

namespace tilebook {

/// What the stages of one shape's sweep share.
class ShapeRun {
 public:
  ShapeRun(Session& in, Store& book, Progress& meter, OtherSizes& sizes, Workload what);

  /// Gives the shape's problem to the workers. They make its inputs when there is something to measure.
  const Problem& prepare();

  /// Notes a new result. It reaches the book with the next commit.
  void record(const Measurement& result);

  /// Commits what was recorded: now, or if a quarter of a second has passed.
  void commit();
  void commit_if_due();

  /// Makes today's op that of the table. A commit does so once a variant has run, so that a reference that
  /// fails changes nothing.
  void define();

  /// Commits, and reads the history with whatever other sweeps have added.
  void reload();

  /// The variant that a result is of, if today's source has it for this device, layout and role.
  std::optional<Variant> source_of(const Measurement& result) const;

  /// The same, if it is also valid for the shape.
  std::optional<Variant> variant_of(const Measurement& result) const;

  /// Whether that variant would be built and checked now as it was then, so that it need not be measured
  /// again.
  bool is_current(const Measurement& result, const Variant& variant);

  /// Whether a failure of that variant, built from source or taken from the book, was recorded in this run.
  bool has_failed(const VariantName& variant, bool stored) const {
    return failed_.contains({variant, stored});
  }
  void note_stored_failure(const VariantName& variant) { failed_.insert({variant, true}); }

  Session& session;
  Store& store;
  Progress& progress;
  OtherSizes& other_sizes;
  const Workload workload;
  const Shape shape;
  std::map<std::string, Measurement> history;  // each variant's newest result, by name

 private:
  std::optional<Problem> problem_;
  std::vector<Measurement> uncommitted_;
  std::set<std::pair<VariantName, bool>> failed_;
  bool defined_ = false;
  Clock::time_point committed_ = Clock::now();
};

}  // namespace tilebook

#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "db/store.hpp"
#include "runner/session.hpp"
#include "tuner/sweep/progress.hpp"

namespace tilebook {

/// What the stages of one shape's sweep share.
class ShapeRun {
 public:
  ShapeRun(Session& in, Store& book, Progress& meter, Shape size);

  /// Builds the problem and gives it to the workers, the first time that there is something to measure.
  const Problem& prepare();

  /// Notes a new result. It reaches the book with the next commit.
  void record(const Measurement& result);

  /// Commits what was recorded: now, or if a quarter of a second has passed.
  void commit();
  void commit_if_due();

  /// Commits, and reads the history again with whatever other sweeps have added.
  void reload();

  /// The variant that a result is of, if it still exists and is valid here.
  std::optional<Variant> variant_of(const Measurement& result) const;

  /// Whether that variant would be built and checked now as it was then.
  bool is_current(const Measurement& result, const Variant& variant);

  Session& session;
  Store& store;
  Progress& progress;
  const Shape shape;
  const Subject subject;
  std::map<std::string, Measurement> history;  // each variant's newest result, by name

 private:
  std::optional<Problem> problem_;
  std::vector<Measurement> uncommitted_;
  Clock::time_point committed_ = Clock::now();
};

}  // namespace tilebook

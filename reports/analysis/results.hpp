// A book's results as the HTML and Markdown reports see them: the one that stands for each variant.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "reports/analysis/numbers.hpp"
#include "reports/analysis/scope.hpp"

namespace tilebook::reports {

/// A family as the book shows it. One that was measured with different sets of axes appears once for each.
struct MeasuredFamily {
  struct Axis {
    std::string name;                 // empty for text in `params` that sets nothing
    std::vector<std::string> values;  // those measured on any shape, as they were first met
  };

  std::string name;
  std::string layout;
  Role role = Role::candidate;
  std::vector<Axis> axes;
};

struct MeasuredVariant {
  int family = 0;
  std::vector<int> values;  // for each axis, an index into its values
};

/// Where results came from.
struct Source {
  std::string driver;
  std::string compiler;
  std::string source_hash;
  std::string origin;
};

struct Result {
  int variant = 0;
  int source = 0;
  Status status = Status::ok;
  Interval time;
  int registers = -1;  // -1 where these are not known
  int shared_bytes = -1;
  int spill_bytes = -1;
  std::int64_t seconds = 0;  // since 1970
  std::size_t identity = 0;  // equal for variants with one binary and launch; 0 if not known
  std::size_t final_id = 0;  // 0 when screening
  bool winner = false;
  bool provisional = false;
  bool stale = false;
  bool reproducible = false;
  std::string message;

  bool ok() const { return status == Status::ok; }
};

/// Each variant has its newest result, with two exceptions. A winner has the one that won, and beside it the
/// newest if that is of another build. A baseline or floor has that of its newest final, if the build is the
/// same.
struct ShapeResults {
  Workload workload;
  std::vector<Result> results;
  std::int64_t measurements = 0;  // with those that newer ones replaced
};

/// All the shapes of one op on one device, in one cache mode.
struct Group {
  std::vector<ShapeResults> shapes;  // at least one
  std::vector<MeasuredFamily> families;
  std::vector<MeasuredVariant> variants;
  std::vector<Source> sources;

  const Workload& workload() const { return shapes.front().workload; }
  const MeasuredFamily& family(const Result& result) const {
    return families[variants[result.variant].family];
  }
  bool is_timed(const Result& result, Role role) const { return result.ok() && family(result).role == role; }

  /// `family:AXIS=1,OTHER=2`
  std::string variant_name(int variant) const;
};

/// A scope's layout selects among the candidates only, since baselines and floors have layouts of their own.
std::vector<Group> read_groups(Store& book, const Scope& scope);

}  // namespace tilebook::reports

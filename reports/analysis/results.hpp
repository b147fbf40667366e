// A book's results as the HTML and Markdown reports see them: the one that stands for each variant.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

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

/// A finalist's time on an input set other than its key's.
struct TypicalTime {
  std::string inputs;
  double time_us = 0;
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
  bool stale = false;      // it is of an earlier build, or of a source that has been edited since
  bool withdrawn = false;  // the library could once launch it, or might seem to, and does not
  bool reproducible = false;
  std::string message;
  std::vector<TypicalTime> typical_times;

  bool ok() const { return status == Status::ok; }

  /// The slowest of its other times, if that is slow enough to mark it; else null.
  const TypicalTime* depends_on_data() const;
};

/// How many candidates have a result that is not stale, of those that the last sweep could have measured.
struct Extent {
  std::int64_t measured = 0;
  std::int64_t offered = -1;

  bool is_known() const { return offered >= 0; }
  bool is_whole() const { return measured == offered; }
};

/// Each variant has its newest result, with two exceptions. A winner has the one that won, and beside it the
/// newest if that is of another build. A baseline or floor has that of its newest final, if the build is the
/// same.
struct ShapeResults {
  Workload workload;
  std::vector<Result> results;
  std::int64_t measurements = 0;  // with those that newer ones replaced
  Extent extent;
  std::map<std::string, Extent, std::less<>> family_extents;

  bool is_whole(const MeasuredFamily& family) const {
    const auto found = family_extents.find(family.name);
    return found != family_extents.end() && found->second.is_whole();
  }
};

/// All the shapes of one op on one device, with the same traits and inputs, timed in one way.
struct Group {
  std::vector<ShapeResults> shapes;  // at least one
  std::vector<MeasuredFamily> families;
  std::vector<MeasuredVariant> variants;
  std::vector<Source> sources;
  std::vector<std::string> kernel_folders;  // the user's, as the last sweep saw them from the book's folder

  const Workload& workload() const { return shapes.front().workload; }
  const MeasuredFamily& family(const Result& result) const {
    return families[variants[result.variant].family];
  }
  bool is_timed(const Result& result, Role role) const { return result.ok() && family(result).role == role; }

  /// Whether it is a candidate whose time may be compared with others.
  bool competes(const Result& result) const {
    return is_timed(result, Role::candidate) && !result.stale && !result.withdrawn;
  }

  /// Whether the shape has nothing but what came with Tilebook.
  bool is_shipped(const ShapeResults& shape) const;

  /// `family:AXIS=1,OTHER=2`
  std::string variant_name(int variant) const;
};

/// A scope's layout selects among the candidates only, since baselines and floors have layouts of their own.
std::vector<Group> read_groups(Store& book, const Scope& scope);

}  // namespace tilebook::reports

// What the results suggest trying next.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "reports/analysis/winner_table.hpp"

namespace tilebook::reports {
namespace finding {

struct WrongAnswers {
  std::string family;
  int variants = 0;
};

struct Withdrawn {
  std::string family;
  int variants = 0;
};

struct StaleWinner {};
struct ProvisionalWinner {};

/// The winner is much slower on another input set.
struct DependsOnData {
  std::string inputs;
  double ratio = 0;
};

struct BaselineWins {
  std::string family;
  double ratio = 0;       // the winner's time over the baseline's
  bool over_all = false;  // every variant was measured
};

struct PartlyMeasured {
  Extent extent;
  bool shipped = false;  // all that there is came with Tilebook
};

/// The winner has an extreme value, and the times were still falling on the way to it.
struct AtEdge {
  std::string family;
  std::string axis;
  std::int64_t value = 0;
  std::int64_t neighbour = 0;
  double ratio = 0;  // the best time with the neighbour over the winner's
};

struct Spills {
  int bytes = 0;
};

/// A ratio is the least time over the winner's, on any shape.
struct FamilyNeverNear {
  std::string family;
  double ratio = 0;
};

struct ValuesNeverNear {
  struct Value {
    std::string axis;
    std::string value;
    double ratio = 0;
  };

  std::string family;
  std::vector<Value> values;  // the furthest first
};

struct Ties {
  int variants = 0;
  std::vector<std::string> axes;  // in which those of the winner's family differ from it
};

struct AtFloor {
  static constexpr double kShare = 0.85;  // the floor's time over the winner's
};

}  // namespace finding

/// From the most urgent down.
using Finding =
    std::variant<finding::WrongAnswers, finding::Withdrawn, finding::StaleWinner, finding::ProvisionalWinner,
                 finding::DependsOnData, finding::BaselineWins, finding::PartlyMeasured, finding::AtEdge,
                 finding::Spills, finding::FamilyNeverNear, finding::ValuesNeverNear, finding::Ties,
                 finding::AtFloor>;

struct Findings {
  std::vector<std::vector<Finding>> by_shape;
  std::vector<Finding> across_shapes;
};

/// `winner_table` is that of all layouts. No finding rests on a stale time, and none speaks of a family's
/// values unless all its variants were measured.
Findings find_advice(const Group& group, const WinnerTable& winner_table);

}  // namespace tilebook::reports

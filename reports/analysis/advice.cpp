#include "reports/analysis/advice.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

constexpr double kNone = std::numeric_limits<double>::infinity();
constexpr double kClose = 1.03;  // the slowest tie, and the least gain that makes an edge worth passing
constexpr double kNear = 1.10;   // of a winner

class ShapeAdviser {
 public:
  ShapeAdviser(const Group& group, const ShapeResults& shape, const WinnerTable::Line& line)
      : group_(group), shape_(shape), line_(line) {}

  std::vector<Finding> findings() {
    failures();
    if (line_.winner != nullptr) judge_winner(*line_.winner);
    std::ranges::stable_sort(findings_, {}, &Finding::index);
    return findings_;
  }

 private:
  void failures() {
    std::map<std::string, int> wrong;
    std::map<std::string, int> withdrawn;
    for (const Result& result : shape_.results) {
      if (result.status == Status::wrong && !result.stale) ++wrong[group_.family(result).name];
      if (result.withdrawn) ++withdrawn[group_.family(result).name];
    }
    for (const auto& [family, count] : wrong) findings_.emplace_back(finding::WrongAnswers{family, count});
    for (const auto& [family, count] : withdrawn) findings_.emplace_back(finding::Withdrawn{family, count});
  }

  void judge_winner(const Result& winner) {
    if (winner.provisional) findings_.emplace_back(finding::ProvisionalWinner{});
    if (!shape_.extent.is_whole())
      findings_.emplace_back(finding::PartlyMeasured{shape_.extent, group_.is_shipped(shape_)});
    if (winner.stale) {
      findings_.emplace_back(finding::StaleWinner{});
      return;
    }
    if (const TypicalTime* slow = winner.depends_on_data())
      findings_.emplace_back(finding::DependsOnData{slow->inputs, slow->time_us / winner.time.median});
    if (winner.spill_bytes > 0) findings_.emplace_back(finding::Spills{winner.spill_bytes});
    peers(winner);
    ties(winner);
    if (!shape_.is_whole(group_.family(winner))) return;
    for (std::size_t axis = 0; axis < group_.family(winner).axes.size(); ++axis) edge(axis);
  }

  void peers(const Result& winner) {
    const auto speedup = ratio(line_, &WinnerTable::Line::baseline);
    if (speedup && *speedup < 1 && !line_.baseline->stale &&
        !within_noise(winner.time, line_.baseline->time)) {
      findings_.emplace_back(
          finding::BaselineWins{group_.family(*line_.baseline).name, 1 / *speedup, shape_.extent.is_whole()});
    }
    if (ratio(line_, &WinnerTable::Line::floor).value_or(0) >= finding::AtFloor::kShare &&
        !line_.floor->stale)
      findings_.emplace_back(finding::AtFloor{});
  }

  void edge(std::size_t index) {
    const MeasuredVariant& winner = group_.variants[line_.winner->variant];
    const MeasuredFamily& family = group_.families[winner.family];
    const MeasuredFamily::Axis& axis = family.axes[index];
    std::map<std::int64_t, const Result*> best;
    for (const std::string& value : axis.values) {
      const auto number = parse_integer(value);
      if (!number) return;
      best[*number] = nullptr;
    }
    const std::int64_t chosen = *parse_integer(axis.values[winner.values[index]]);
    const bool largest = chosen == best.rbegin()->first;
    // Counts end at 1, and an axis of 0 and 1 is a switch.
    if (best.size() < 2 || chosen <= 1 || (!largest && chosen != best.begin()->first)) return;
    for (const Result& result : shape_.results) {
      const MeasuredVariant& variant = group_.variants[result.variant];
      if (!group_.competes(result) || variant.family != winner.family) continue;
      const Result*& place = best[*parse_integer(axis.values[variant.values[index]])];
      if (place == nullptr || result.time.median < place->time.median) place = &result;
    }
    const auto& [neighbour, next] = largest ? *std::next(best.rbegin()) : *std::next(best.begin());
    const Interval& time = line_.winner->time;
    if (next == nullptr || next->time.median < time.median * kClose || within_noise(next->time, time)) return;
    findings_.emplace_back(
        finding::AtEdge{family.name, axis.name, chosen, neighbour, next->time.median / time.median});
  }

  void ties(const Result& winner) {
    const MeasuredVariant& chosen = group_.variants[winner.variant];
    std::set<std::size_t> programs = {winner.identity};
    std::set<std::size_t> axes;
    finding::Ties found;
    for (const Result& result : shape_.results) {
      if (result.variant == winner.variant || !group_.competes(result) ||
          result.time.median > winner.time.median * kClose || !within_noise(result.time, winner.time) ||
          (result.identity != 0 && !programs.insert(result.identity).second)) {
        continue;
      }
      ++found.variants;
      const MeasuredVariant& variant = group_.variants[result.variant];
      for (std::size_t axis = 0; variant.family == chosen.family && axis < chosen.values.size(); ++axis) {
        if (variant.values[axis] != chosen.values[axis]) axes.insert(axis);
      }
    }
    for (const std::size_t axis : axes) found.axes.push_back(group_.family(winner).axes[axis].name);
    if (found.variants > 0) findings_.emplace_back(std::move(found));
  }

  const Group& group_;
  const ShapeResults& shape_;
  const WinnerTable::Line& line_;
  std::vector<Finding> findings_;
};

std::map<std::string_view, double> winners_by_layout(const Group& group, const ShapeResults& shape) {
  std::map<std::string_view, double> winners;
  for (const Result& result : shape.results) {
    if (result.winner && !result.stale && result.time.median > 0)
      winners[group.family(result).layout] = result.time.median;
  }
  return winners;
}

// Each variant's least time relative to the winner in its layout, over all shapes. A family that could have
// come nearer on some shape than the book shows has none.
std::vector<double> closest_calls(const Group& group) {
  std::vector<double> closest(group.variants.size(), kNone);
  std::vector<bool> unsure(group.families.size());
  for (const ShapeResults& shape : group.shapes) {
    const std::map<std::string_view, double> winners = winners_by_layout(group, shape);
    for (std::size_t i = 0; i < group.families.size(); ++i)
      unsure[i] = unsure[i] || !shape.is_whole(group.families[i]);
    for (const Result& result : shape.results) {
      if (!group.competes(result)) continue;
      if (const auto winner = winners.find(group.family(result).layout); winner != winners.end()) {
        closest[result.variant] = std::min(closest[result.variant], result.time.median / winner->second);
      } else {
        unsure[group.variants[result.variant].family] = true;
      }
    }
  }
  for (std::size_t i = 0; i < closest.size(); ++i) {
    if (unsure[group.variants[i].family]) closest[i] = kNone;
  }
  return closest;
}

// The values of one family that were timed and never came near, or the family itself.
std::optional<Finding> never_near(const Group& group, int index, const std::vector<double>& closest) {
  const MeasuredFamily& family = group.families[index];
  std::vector<std::vector<double>> of_value;
  of_value.reserve(family.axes.size());
  for (const MeasuredFamily::Axis& axis : family.axes) of_value.emplace_back(axis.values.size(), kNone);
  double of_family = kNone;
  for (std::size_t i = 0; i < group.variants.size(); ++i) {
    if (group.variants[i].family != index) continue;
    of_family = std::min(of_family, closest[i]);
    for (std::size_t axis = 0; axis < of_value.size(); ++axis) {
      double& best = of_value[axis][group.variants[i].values[axis]];
      best = std::min(best, closest[i]);
    }
  }
  if (of_family == kNone) return {};
  if (of_family > kNear) return finding::FamilyNeverNear{family.name, of_family};
  finding::ValuesNeverNear unused{family.name};
  for (std::size_t axis = 0; axis < of_value.size(); ++axis) {
    for (std::size_t value = 0; value < of_value[axis].size(); ++value) {
      const double best = of_value[axis][value];
      if (best > kNear && best != kNone)
        unused.values.push_back({family.axes[axis].name, family.axes[axis].values[value], best});
    }
  }
  if (unused.values.empty()) return {};
  std::ranges::stable_sort(unused.values, std::greater(), &finding::ValuesNeverNear::Value::ratio);
  return unused;
}

}  // namespace

Findings find_advice(const Group& group, const WinnerTable& winner_table) {
  Findings findings;
  for (std::size_t i = 0; i < group.shapes.size(); ++i)
    findings.by_shape.push_back(ShapeAdviser(group, group.shapes[i], winner_table.lines[i]).findings());
  const std::vector<double> closest = closest_calls(group);
  for (int family = 0; family < std::ssize(group.families); ++family) {
    if (auto found = never_near(group, family, closest)) findings.across_shapes.push_back(std::move(*found));
  }
  return findings;
}

}  // namespace tilebook::reports

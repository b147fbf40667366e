#include "reports/analysis/advice.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

constexpr double kNone = std::numeric_limits<double>::infinity();
constexpr double kClose = 1.03;      // the slowest tie, and the least gain that makes an edge worth passing
constexpr double kNear = 1.10;       // of a winner
constexpr double kNearFloor = 0.85;  // the floor's time over the winner's

using Text = std::vector<std::string>;

// One finding on one shape, in its own words and in those of the overview, where equal ones are listed
// together.
struct Finding {
  std::string kind;
  Text here;
  Text overall;
};

class ShapeAdviser {
 public:
  ShapeAdviser(const Group& group, const ShapeResults& shape, const WinnerTable::Line& line)
      : group_(group), shape_(shape), line_(line) {}

  std::vector<Finding> findings() {
    wrong_answers();
    if (line_.winner == nullptr) return findings_;
    standing();
    for (std::size_t axis = 0; axis < group_.family(*line_.winner).axes.size(); ++axis) edge(axis);
    ties();
    limits();
    return findings_;
  }

 private:
  void add(const std::string& kind, const std::string& sentence) {
    findings_.push_back({kind, {sentence}, {sentence}});
  }

  void wrong_answers() {
    std::map<std::string, int> counts;
    for (const Result& result : shape_.results) {
      if (result.status == Status::wrong) ++counts[group_.family(result).name];
    }
    for (const auto& [family, count] : counts) {
      const std::string remedy =
          " gave a wrong answer. Fix the kernel, or exclude those settings in its manifest.";
      findings_.push_back({"wrong",
                           {count_of(count, "variant") + " of ", family, remedy},
                           {"Some variants of ", family, remedy}});
    }
  }

  void standing() {
    if (line_.winner->stale)
      add("unsettled", "The winner is stale: its variant has a newer build. Sweep again.");
    if (line_.winner->provisional)
      add("unsettled", "The winner is provisional: no final covers the contenders. A sweep runs one.");
    const auto speedup = ratio(line_, &WinnerTable::Line::baseline);
    if (!speedup || *speedup >= 1 || within_noise(line_.winner->time, line_.baseline->time)) return;
    const std::string& name = group_.family(*line_.baseline).name;
    findings_.push_back(
        {"baseline",
         {fmt::format("The winner is {} slower than the baseline ", format_excess(1 / *speedup)), name, "."},
         {"The baseline ", name, " beats every candidate."}});
  }

  // The winner has an extreme value, and the times were still falling on the way to it.
  void edge(std::size_t index) {
    const MeasuredVariant& winner = group_.variants[line_.winner->variant];
    const MeasuredFamily::Axis& axis = group_.families[winner.family].axes[index];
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
      if (!result.ok() || variant.family != winner.family) continue;
      const Result*& place = best[*parse_integer(axis.values[variant.values[index]])];
      if (place == nullptr || result.time.median < place->time.median) place = &result;
    }
    const auto& [neighbour, next] = largest ? *std::next(best.rbegin()) : *std::next(best.begin());
    const Interval& time = line_.winner->time;
    if (next == nullptr || next->time.median < time.median * kClose || within_noise(next->time, time)) return;
    const std::string setting = fmt::format("{}={}", axis.name, chosen);
    const std::string extreme = fmt::format(", the {} value measured", largest ? "largest" : "smallest");
    const std::string remedy = fmt::format(". Try a {} one.", largest ? "larger" : "smaller");
    findings_.push_back(
        {"edge",
         {"The winner has ", setting,
          fmt::format("{}, and the best with {} is {} slower{}", extreme, neighbour,
                      format_excess(next->time.median / time.median), remedy)},
         {"", group_.families[winner.family].name, " wins with ", setting, extreme + remedy}});
  }

  void ties() {
    const Result& winner = *line_.winner;
    const MeasuredVariant& chosen = group_.variants[winner.variant];
    std::set<std::size_t> programs = {winner.identity};
    std::set<std::size_t> axes;
    int count = 0;
    for (const Result& result : shape_.results) {
      if (result.variant == winner.variant || !group_.is_timed(result, Role::candidate) ||
          result.time.median > winner.time.median * kClose || !within_noise(result.time, winner.time) ||
          (result.identity != 0 && !programs.insert(result.identity).second)) {
        continue;
      }
      ++count;
      const MeasuredVariant& variant = group_.variants[result.variant];
      for (std::size_t axis = 0; variant.family == chosen.family && axis < chosen.values.size(); ++axis) {
        if (variant.values[axis] != chosen.values[axis]) axes.insert(axis);
      }
    }
    if (count == 0) return;
    Text here = {fmt::format("{} within noise of the winner",
                             count_of(count, "other variant") + (count == 1 ? " is" : " are"))};
    for (const std::size_t axis : axes) {
      here.back() += here.size() == 1 ? ", differing in " : ", ";
      here.insert(here.end(), {group_.family(winner).axes[axis].name, ""});
    }
    here.back() += ". Read nothing into the choice among them.";
    findings_.push_back(
        {"tie",
         here,
         {"Other variants are within noise of the winner, so read nothing into the choice among them."}});
  }

  void limits() {
    if (line_.winner->spill_bytes > 0) {
      const std::string remedy = ". Try a smaller tile for each thread.";
      findings_.push_back({"spill",
                           {fmt::format("The winner spills {} bytes{}", line_.winner->spill_bytes, remedy)},
                           {"The winner spills registers" + remedy}});
    }
    if (ratio(line_, &WinnerTable::Line::floor).value_or(0) >= kNearFloor) {
      add("floor", fmt::format("The winner reaches {:.0f}% of the floor or more, so little is left to gain.",
                               kNearFloor * 100));
    }
  }

  const Group& group_;
  const ShapeResults& shape_;
  const WinnerTable::Line& line_;
  std::vector<Finding> findings_;
};

// Each variant's least time relative to the winner in its layout, over all shapes.
std::vector<double> closest_calls(const Group& group) {
  std::vector<double> closest(group.variants.size(), kNone);
  for (const ShapeResults& shape : group.shapes) {
    std::map<std::string_view, double> winners;
    for (const Result& result : shape.results) {
      if (result.winner && result.time.median > 0) winners[group.family(result).layout] = result.time.median;
    }
    for (const Result& result : shape.results) {
      const auto winner = winners.find(group.family(result).layout);
      if (winner == winners.end() || !group.is_timed(result, Role::candidate)) continue;
      closest[result.variant] = std::min(closest[result.variant], result.time.median / winner->second);
    }
  }
  return closest;
}

// The values of one family that were timed and never came near, or the family itself.
Text never_near(const Group& group, int index, const std::vector<double>& closest) {
  constexpr std::size_t kMostListed = 12;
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
  if (of_family > kNear) {
    return {"", family.name,
            fmt::format(" never comes near winning: at best it is {} slower.", format_excess(of_family))};
  }
  std::multimap<double, std::string, std::greater<>> unused;
  for (std::size_t axis = 0; axis < of_value.size(); ++axis) {
    for (std::size_t value = 0; value < of_value[axis].size(); ++value) {
      const double best = of_value[axis][value];
      if (best > kNear && best != kNone)
        unused.emplace(best, family.axes[axis].name + "=" + family.axes[axis].values[value]);
    }
  }
  if (unused.empty()) return {};
  Text text = {"These values of ", family.name, " never come near winning: "};
  std::size_t listed = 0;
  for (const auto& [best, setting] : unused) {
    if (listed == kMostListed) break;
    if (listed++ > 0) text.back() += ", ";
    text.insert(text.end(),
                {setting, fmt::format(" ({}{} slower)", listed == 1 ? "at best " : "", format_excess(best))});
  }
  if (listed < unused.size()) text.back() += fmt::format(" and {} more", unused.size() - listed);
  text.back() += ". Dropping them shortens a sweep of these shapes.";
  return text;
}

}  // namespace

GroupAdvice advise(const Group& group, const WinnerTable& winner_table) {
  GroupAdvice advice{.by_shape = std::vector<std::vector<Advice>>(group.shapes.size())};
  std::map<Text, std::size_t> places;
  for (std::size_t i = 0; i < group.shapes.size(); ++i) {
    for (Finding& finding : ShapeAdviser(group, group.shapes[i], winner_table.lines[i]).findings()) {
      const auto [place, added] = places.try_emplace(finding.overall, advice.overall.size());
      if (added) advice.overall.push_back({finding.kind, std::move(finding.overall)});
      advice.overall[place->second].shapes.push_back(static_cast<int>(i));
      advice.by_shape[i].push_back({std::move(finding.kind), std::move(finding.here)});
    }
  }
  const std::vector<double> closest = closest_calls(group);
  for (int family = 0; family < std::ssize(group.families); ++family) {
    if (Text text = never_near(group, family, closest); !text.empty())
      advice.overall.push_back({"unused", std::move(text)});
  }
  std::ranges::stable_sort(advice.overall, {}, [](const Advice& item) {
    static constexpr std::string_view kUrgency[] = {"wrong", "unsettled", "baseline", "edge",
                                                    "spill", "unused",    "tie",      "floor"};
    return std::pair(std::ranges::find(kUrgency, item.kind), -std::ssize(item.shapes));
  });
  return advice;
}

}  // namespace tilebook::reports

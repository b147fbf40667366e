#include "reports/analysis/winner_table.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

namespace tilebook::reports {
namespace {

// A time from the winner's own final was taken interleaved with it, so it compares best.
const Result* peer_of(const Group& group, const ShapeResults& shape, const Result* winner, Role role) {
  const auto rank = [&](const Result& result) {
    return std::tuple(result.stale, result.final_id == 0,
                      winner == nullptr || result.final_id != winner->final_id, result.time.median);
  };
  std::map<int, const Result*> of_family;
  for (const Result& result : shape.results) {
    if (!group.is_timed(result, role)) continue;
    const Result*& best = of_family[group.variants[result.variant].family];
    if (best == nullptr || rank(result) < rank(*best)) best = &result;
  }
  if (of_family.empty()) return nullptr;
  return std::ranges::min_element(
             of_family, {},
             [](const auto& entry) { return std::pair(entry.second->stale, entry.second->time.median); })
      ->second;
}

bool is_in(const WinnerTable& winner_table, const Group& group, const Result& result) {
  return group.is_timed(result, Role::candidate) &&
         (winner_table.layout.empty() || group.family(result).layout == winner_table.layout);
}

// A shipped list holds only the best few, so it cannot say how any other variant fares.
bool is_swept(const Group& group, const ShapeResults& shape, const WinnerTable::Line& line) {
  return line.winner != nullptr && !line.winner->stale && line.winner->time.median > 0 &&
         !group.is_shipped(shape);
}

void find_single(const Group& group, WinnerTable& winner_table) {
  struct Record {
    int shapes = 0;
    double log_sum = 0;
  };
  std::vector<Record> records(group.variants.size());
  for (std::size_t i = 0; i < winner_table.lines.size(); ++i) {
    const WinnerTable::Line& line = winner_table.lines[i];
    if (!is_swept(group, group.shapes[i], line)) continue;
    for (const Result& result : group.shapes[i].results) {
      Record& record = records[result.variant];
      if (!is_in(winner_table, group, result) || !group.competes(result) || result.time.median <= 0) continue;
      record = {record.shapes + 1, record.log_sum + std::log(result.time.median / line.winner->time.median)};
    }
  }
  const auto best =
      std::ranges::min_element(records, {}, [](const Record& r) { return std::pair(-r.shapes, r.log_sum); });
  if (best == records.end() || best->shapes < 2) return;
  winner_table.single = static_cast<int>(best - records.begin());
  for (std::size_t i = 0; i < winner_table.lines.size(); ++i) {
    const std::vector<Result>& results = group.shapes[i].results;
    const auto found = std::ranges::find(results, *winner_table.single, &Result::variant);
    WinnerTable::Line& line = winner_table.lines[i];
    if (found != results.end() && group.competes(*found) && is_swept(group, group.shapes[i], line))
      line.single = &*found;
  }
}

WinnerTable make_winner_table(const Group& group, const std::string& layout) {
  WinnerTable winner_table{layout};
  for (const ShapeResults& shape : group.shapes) {
    const Result* winner = nullptr;
    for (const Result& result : shape.results) {
      if (!result.winner || !is_in(winner_table, group, result)) continue;
      if (winner == nullptr || result.time.median < winner->time.median) winner = &result;
    }
    winner_table.lines.push_back(
        {winner, peer_of(group, shape, winner, Role::baseline), peer_of(group, shape, winner, Role::floor)});
  }
  find_single(group, winner_table);
  return winner_table;
}

}  // namespace

std::optional<double> ratio(const WinnerTable::Line& line, WinnerTable::Peer peer) {
  const Result* other = line.*peer;
  if (line.winner == nullptr || other == nullptr || line.winner->time.median <= 0 || other->time.median <= 0)
    return {};
  return other->time.median / line.winner->time.median;
}

std::pair<double, int> WinnerTable::mean_ratio(Peer peer) const {
  double log_sum = 0;
  int count = 0;
  for (const Line& line : lines) {
    if (const auto value = ratio(line, peer)) {
      log_sum += std::log(*value);
      ++count;
    }
  }
  return {std::exp(log_sum / std::max(count, 1)), count};
}

std::vector<WinnerTable> make_winner_tables(const Group& group) {
  std::set<std::string> layouts;
  for (const ShapeResults& shape : group.shapes) {
    for (const Result& result : shape.results) {
      if (result.winner) layouts.insert(group.family(result).layout);
    }
  }
  std::vector<WinnerTable> winner_tables = {make_winner_table(group, "")};
  if (layouts.size() > 1) {
    for (const std::string& layout : layouts) winner_tables.push_back(make_winner_table(group, layout));
  }
  return winner_tables;
}

}  // namespace tilebook::reports

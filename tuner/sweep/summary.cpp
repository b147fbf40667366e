#include "tuner/sweep/summary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "tuner/text/comparison.hpp"
#include "tuner/text/output.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

struct Row {
  const Swept* swept;
  const Workload* workload = &swept->workload;
  std::optional<Measurement> winner;
  std::optional<Measurement> earlier;  // the winner before the sweep, unless the sweep has left it as it was
  double baseline_us = NAN;
  double floor_us = NAN;
  std::map<Status, int> counts;
  bool source_failed = false;  // the winner is the book's binary, because today's was built and did not run

  std::map<std::string, double> typical_us;
  std::string dependence;  // of the winner on its data

  bool is_partial() const { return static_cast<double>(swept->measured) < swept->space; }
  double time_us() const { return winner ? winner->timing.median : NAN; }
  double gigabytes() const { return static_cast<double>(workload->bytes) / time_us() / 1e3; }
  double teraflops() const { return static_cast<double>(workload->flops) / time_us() / 1e6; }
};

std::vector<Row> rows_of(Store& store, const Swept& swept, const std::string& layout) {
  const Workload& workload = swept.workload;
  Row common{&swept};
  std::vector<Finalist> winners;
  for (const Finalist& entry : store.shortlists(workload)) {
    const Measurement& result = entry.measurement;
    if (entry.winner && (layout.empty() || layout == result.layout)) winners.push_back(entry);
    if (entry.winner &&
        (entry.newest.status == Status::timeout || entry.newest.status == Status::launch_error))
      common.source_failed = true;
    if (result.role == Role::baseline)
      common.baseline_us = std::fmin(common.baseline_us, result.timing.median);
    if (result.role == Role::floor) common.floor_us = std::fmin(common.floor_us, result.timing.median);
  }
  for (const Measurement& result : store.latest(workload)) ++common.counts[result.status];
  std::vector<Row> rows(std::max<std::size_t>(winners.size(), 1), common);
  for (std::size_t i = 0; i < winners.size(); ++i) {
    rows[i].winner = winners[i].measurement;
    rows[i].typical_us = winners[i].typical_us;
    rows[i].dependence = data_dependence(winners[i]);
  }
  for (Row& row : rows) {
    for (const Measurement& earlier : swept.earlier_winners) {
      const std::string& shown = row.winner ? row.winner->layout : layout;
      if ((shown.empty() || shown == earlier.layout) && (!row.winner || row.winner->id != earlier.id))
        row.earlier = earlier;
    }
  }
  return rows;
}

std::string figure(double value, const char* format) {
  return std::isfinite(value) ? fmt::format(fmt::runtime(format), value) : "-";
}

// Adds the columns that compare each winner with the one before it.
void add_earlier(const std::vector<Row>& rows, std::vector<std::vector<std::string>>& cells) {
  if (std::ranges::none_of(rows, [](const Row& row) { return row.earlier.has_value(); })) return;
  constexpr std::ptrdiff_t kAfterTime = 3;
  std::vector<std::vector<std::string>> added(cells.size(), {"", ""});
  added[0] = {">was \u00B5s", ">change"};
  std::vector<std::string> names(cells.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto& [winner, earlier] = std::tie(rows[i].winner, rows[i].earlier);
    added[i + 1] = {earlier ? figure(earlier->timing.median, "{:.2f}") : "-",
                    earlier && winner ? format_change(earlier->timing, winner->timing) : "-"};
    if (earlier && (!winner || winner->variant != earlier->variant)) {
      names[0] = "earlier winner";
      names[i + 1] = earlier->name();
    }
  }
  for (std::size_t i = 0; i < cells.size(); ++i) {
    cells[i].insert(cells[i].begin() + kAfterTime, added[i].begin(), added[i].end());
    if (!names[0].empty()) cells[i].push_back(names[i]);
  }
}

std::string as_table(const std::vector<Row>& rows) {
  std::vector<std::vector<std::string>> cells = {{"shape", "winner", ">\u00B5s", ">GB/s", ">TFLOP/s",
                                                  ">baseline \u00B5s", ">speed-up", ">of floor", "failures"}};
  double log_time = 0;
  double log_baseline = 0;
  bool one_each = true;
  for (const Row& row : rows) {
    std::vector<std::string> failures;
    for (const auto& [status, count] : row.counts) {
      if (is_failure(status)) failures.push_back(fmt::format("{} {}", count, status_name(status)));
    }
    one_each = one_each && cells.back()[0] != row.workload->shape;
    cells.push_back({row.workload->shape, row.winner ? row.winner->name() : "none",
                     figure(row.time_us(), "{:.2f}"),
                     figure(row.gigabytes(), row.gigabytes() < 100 ? "{:.1f}" : "{:.0f}"),
                     figure(row.teraflops(), row.teraflops() < 1 ? "{:.3f}" : "{:.1f}"),
                     figure(row.baseline_us, "{:.2f}"), figure(row.baseline_us / row.time_us(), "{:.2f}x"),
                     figure(100 * row.floor_us / row.time_us(), "{:.0f} %"),
                     failures.empty() ? "0" : join(failures, ", ")});
    log_time += std::log(row.time_us()) / static_cast<double>(rows.size());
    log_baseline += std::log(row.baseline_us) / static_cast<double>(rows.size());
  }
  if (rows.size() > 1 && one_each && std::isfinite(log_time)) {
    cells.push_back({"geometric mean", "", figure(std::exp(log_time), "{:.2f}"), "", "",
                     figure(std::exp(log_baseline), "{:.2f}"),
                     figure(std::exp(log_baseline - log_time), "{:.2f}x"), "", ""});
  }
  const auto add_unless_empty = [&](const char* title, const auto& text_of) {
    if (std::ranges::all_of(rows, &std::string::empty, text_of)) return;
    for (auto& line : cells) line.emplace_back();
    cells[0].back() = title;
    for (std::size_t i = 0; i < rows.size(); ++i) cells[i + 1].back() = text_of(rows[i]);
  };
  add_unless_empty("traits", [](const Row& row) { return row.workload->traits; });
  add_unless_empty("inputs", [](const Row& row) { return row.workload->inputs; });
  add_unless_empty("depends on the data", [](const Row& row) { return row.dependence; });
  if (std::ranges::any_of(rows, &Row::is_partial)) {
    for (auto& line : cells) line.emplace_back();
    cells[0].back() = "measured";
    for (std::size_t i = 0; i < rows.size(); ++i)
      cells[i + 1].back() = fmt::format("{} of {:.0f}", rows[i].swept->measured, rows[i].swept->space);
  }
  add_earlier(rows, cells);
  return format_table(cells);
}

std::string as_json(const std::vector<Row>& rows) {
  Json objects = Json::array();
  for (const Row& row : rows) {
    Json& object = objects.emplace_back(result_json(*row.workload, row.winner.value_or(Measurement())));
    for (const char* key : {"layout", "family", "params", "status"}) {
      if (!row.winner) object[key] = nullptr;
    }
    if (row.earlier)
      object.update({{"was_us", row.earlier->timing.median}, {"was_winner", row.earlier->name()}});
    if (row.is_partial())
      object.update({{"measured", row.swept->measured}, {"space", std::llround(row.swept->space)}});
    object.update({{"gb_per_s", row.gigabytes()},
                   {"tflop_per_s", row.teraflops()},
                   {"baseline_us", row.baseline_us},
                   {"floor_us", row.floor_us},
                   {"counts", Json::object()}});
    if (!row.typical_us.empty())
      object.update({{"typical_us", row.typical_us}, {"data_dependent", !row.dependence.empty()}});
    for (const auto& [status, count] : row.counts) object["counts"][std::string(status_name(status))] = count;
  }
  return format_json(objects);
}

}  // namespace

std::vector<Measurement> confirmed_winners(Store& store, const Key& key) {
  std::vector<Measurement> winners;
  std::set<std::string> layouts;
  for (const Finalist& entry : store.finalists(key)) {
    const Measurement& result = entry.measurement;
    if (result.role == Role::candidate && layouts.insert(result.layout).second && !entry.provisional)
      winners.push_back(result);
  }
  return winners;
}

Summary summarize_sweep(Store& store, const std::vector<Swept>& swept, const std::string& layout, bool json) {
  Summary summary;
  std::vector<Row> rows;
  for (const Swept& shape : swept) {
    for (const Row& row : rows_of(store, shape, layout))
      summary.complete = rows.emplace_back(row).winner && !row.source_failed && summary.complete;
  }
  summary.text = json ? as_json(rows) : as_table(rows);
  return summary;
}

}  // namespace tilebook

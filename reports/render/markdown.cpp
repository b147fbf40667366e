#include "reports/render/markdown.hpp"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "reports/analysis/advice.hpp"
#include "reports/render/escape.hpp"
#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

using Cells = std::vector<std::string>;

// A table ends a cell at a bar even within a code span, and takes the backslash out again; prose does
// neither.
std::string table_row(const Cells& cells) {
  std::string row = "|";
  for (const std::string& cell : cells) {
    row += ' ';
    for (const char c : cell) row += c == '|' ? std::string("\\|") : std::string(1, c);
    row += " |";
  }
  return row + '\n';
}

std::string heading(const Workload& workload) {
  return fmt::format("### {} on {}, {} cache{}\n\n", markdown_code(workload.op),
                     markdown_code(workload.device), markdown_code(workload.cache),
                     workload.calls > 1 ? fmt::format(", {} calls", workload.calls) : "");
}

std::string with_interval(const Interval& time) {
  return fmt::format("{} ({}–{})", format_time(time.median), format_time(time.low), format_time(time.high));
}

std::string notes_on(const Group& group, const ShapeResults& shape, const Result* winner) {
  Cells notes;
  if (winner != nullptr) {
    if (winner->provisional) notes.emplace_back("provisional");
    if (winner->stale) notes.emplace_back("stale");
    if (const std::string& origin = group.sources[winner->source].origin; origin != "local")
      notes.push_back(markdown_code(origin));
  }
  std::map<Status, int> failures;
  for (const Result& result : shape.results) {
    if (!result.ok()) ++failures[result.status];
  }
  for (const auto& [status, count] : failures)
    notes.push_back(fmt::format("{} {}", count, markdown_code(status_name(status))));
  return join(notes, ", ");
}

std::string winners_table(const Group& group, const WinnerTable& winner_table) {
  std::string table =
      "| shape | winner | layout | µs (interval) | over baseline | over one variant | of floor | notes |\n"
      "|---|---|---|--:|--:|--:|--:|---|\n";
  const auto times = [](std::optional<double> value) { return value ? fmt::format("{:.2f}×", *value) : ""; };
  const auto share = [](std::optional<double> value) {
    return value ? fmt::format("{:.0f}%", *value * 100) : "";
  };
  const auto mean = [&](WinnerTable::Peer peer, const auto& format) -> std::string {
    const auto [value, count] = winner_table.mean_ratio(peer);
    if (count == 0) return "";
    return format(value) + (count < std::ssize(winner_table.lines)
                                ? fmt::format(" ({} of {})", count, winner_table.lines.size())
                                : "");
  };
  for (std::size_t i = 0; i < winner_table.lines.size(); ++i) {
    const WinnerTable::Line& line = winner_table.lines[i];
    const Result* winner = line.winner;
    table += table_row(
        {markdown_code(group.shapes[i].workload.shape),
         winner != nullptr ? markdown_code(group.variant_name(winner->variant)) : "no winner",
         winner != nullptr ? markdown_code(group.family(*winner).layout) : "",
         winner != nullptr ? with_interval(winner->time) : "",
         times(ratio(line, &WinnerTable::Line::baseline)), times(ratio(line, &WinnerTable::Line::single)),
         share(ratio(line, &WinnerTable::Line::floor)), notes_on(group, group.shapes[i], winner)});
  }
  const Cells means = {mean(&WinnerTable::Line::baseline, times), mean(&WinnerTable::Line::single, times),
                       mean(&WinnerTable::Line::floor, share)};
  if (winner_table.lines.size() > 1 && !join(means, "").empty())
    table += table_row({"geometric mean", "", "", "", means[0], means[1], means[2], ""});
  return table + '\n';
}

std::string advice_list(const Group& group, const std::vector<Advice>& list) {
  constexpr std::size_t kMostShapes = 3;
  std::string text;
  for (const Advice& advice : list) {
    text += "- ";
    for (std::size_t i = 0; i < advice.text.size(); ++i)
      text += i % 2 == 0 ? advice.text[i] : markdown_code(advice.text[i]);
    Cells shapes;
    for (const int shape : advice.shapes) shapes.push_back(markdown_code(group.shapes[shape].workload.shape));
    if (shapes.size() > kMostShapes) shapes = {count_of(std::ssize(shapes), "shape")};
    text += shapes.empty() ? "\n" : fmt::format(" ({})\n", join(shapes, ", "));
  }
  return text.empty() ? text : text + '\n';
}

std::string provenance(const Group& group, const WinnerTable& winner_table) {
  std::map<std::string_view, std::set<std::string>> facts;
  const auto note = [&](std::string_view label, std::string_view value) {
    if (!value.empty()) facts[label].insert(markdown_code(value));
  };
  std::set<std::string> days;
  for (const WinnerTable::Line& line : winner_table.lines) {
    if (line.winner == nullptr) continue;
    const Source& source = group.sources[line.winner->source];
    note("Compiler", source.compiler);
    note("Driver", source.driver);
    note("Source", std::string_view(source.source_hash).substr(0, 12));
    if (line.baseline != nullptr) note("Baseline", group.family(*line.baseline).name);
    days.insert(fmt::format("{:%F}", fmt::gmtime(static_cast<std::time_t>(line.winner->seconds))));
  }
  if (days.empty()) return "No candidate has passed, so there is no winner.\n\n";
  if (winner_table.single) note("Best single variant", group.variant_name(*winner_table.single));
  std::string text =
      "Measured " +
      (days.size() == 1 ? "on " + *days.begin() : "from " + *days.begin() + " to " + *days.rbegin()) + ".";
  for (const auto& [label, values] : facts) text += fmt::format(" {}: {}.", label, join(values, ", "));
  return text + "\n\n";
}

Cells change_cells(const Change& change) {
  const auto time = [](const std::optional<Winner>& winner) {
    return winner ? with_interval(winner->time) : "";
  };
  std::string winner = markdown_code((change.before ? change.before : change.after)->name());
  if (change.changes_winner()) winner += " → " + markdown_code(change.after->name());
  Cells notes = change.notes();
  for (std::string& note : notes) note = markdown_code(note);
  return {markdown_code(change.workload.shape),
          markdown_code(change.workload.layout),
          fmt::format("{0}{1}{0}", change.verdict <= Verdict::regressed ? "**" : "",
                      verdict_name(change.verdict)),
          time(change.before),
          time(change.after),
          change.ratio() ? format_change(*change.ratio()) : "",
          winner,
          join(notes, ", ")};
}

}  // namespace

std::string markdown_report(const std::vector<Group>& groups) {
  if (groups.empty()) return "The book holds no measurements.\n";
  std::string text;
  for (const Group& group : groups) {
    const WinnerTable winner_table = make_winner_tables(group).front();
    text += heading(group.workload()) + winners_table(group, winner_table) +
            advice_list(group, advise(group, winner_table).overall) + provenance(group, winner_table);
  }
  text.pop_back();
  return text;
}

std::string markdown_diff(const Diff& diff) {
  std::map<std::string, std::string> tables;
  for (const Change& change : diff.changes)
    tables[heading(change.workload)] += table_row(change_cells(change));
  std::string text = (diff.is_idle() ? "**The new book holds no new measurement to compare.** " : "") +
                     diff.summary() + '\n';
  for (const auto& [title, rows] : tables) {
    text += fmt::format(
        "\n{}| shape | layout | verdict | old µs | new µs | change | winner | notes "
        "|\n|---|---|---|--:|--:|--:|---|---|\n{}",
        title, rows);
  }
  return text;
}

}  // namespace tilebook::reports

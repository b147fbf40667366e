#include "reports/render/markdown.hpp"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "reports/render/advice_text.hpp"
#include "reports/render/diff_text.hpp"
#include "reports/render/escape.hpp"
#include "reports/render/numbers.hpp"
#include "reports/render/paths.hpp"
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
  std::string text = fmt::format("### {} on {}, {} cache", markdown_code(workload.op),
                                 markdown_code(workload.device), markdown_code(workload.cache));
  if (workload.calls > 1) text += fmt::format(", {} calls", workload.calls);
  if (workload.calls == Key::kUnknownCalls) text += ", calls unknown";
  if (!workload.traits.empty()) text += ", " + markdown_code(workload.traits);
  if (!workload.inputs.empty()) text += ", inputs " + markdown_code(workload.inputs);
  return text + "\n\n";
}

std::string prose(const Text& text) {
  std::string joined;
  for (std::size_t i = 0; i < text.size(); ++i) joined += i % 2 == 0 ? text[i] : markdown_code(text[i]);
  return joined;
}

std::string with_interval(const Interval& time) {
  return fmt::format("{} ({}–{})", format_time(time.median), format_time(time.low), format_time(time.high));
}

Cells marks_of(const Group& group, const Result& winner) {
  Cells marks;
  if (winner.provisional) marks.emplace_back("provisional");
  if (winner.stale) marks.emplace_back("stale");
  if (winner.depends_on_data() != nullptr) marks.emplace_back("depends on data");
  if (const std::string& origin = group.sources[winner.source].origin; origin != "local")
    marks.push_back(markdown_code(origin));
  return marks;
}

std::string notes_on(const Group& group, const ShapeResults& shape, const Result* winner) {
  Cells notes = winner != nullptr ? marks_of(group, *winner) : Cells();
  if (shape.extent.is_known() && !shape.extent.is_whole())
    notes.push_back(fmt::format("{} of {} measured", shape.extent.measured, shape.extent.offered));
  std::map<Status, int> failures;
  for (const Result& result : shape.results) {
    if (result.withdrawn || (!result.ok() && !result.stale))
      ++failures[result.withdrawn ? Status::withdrawn : result.status];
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
    text += "- " + prose(advice.text);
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
    note("Compiler", without_folders(source.compiler));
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

std::string step_table(const Group& group, const ModelStep& step) {
  const auto times = [](const auto& part) {
    Cells cells;
    for (const auto peer :
         {&WinnerTable::Line::winner, &WinnerTable::Line::baseline, &WinnerTable::Line::floor}) {
      const std::optional<double> time = part.time_us(peer);
      cells.push_back(time ? format_time(*time) : "");
    }
    return cells;
  };
  std::string text = fmt::format(
      "| {} of {} | shape | calls | µs | baseline µs | floor µs | notes |\n|---|---|--:|--:|--:|--:|---|\n",
      step.is_prefill ? "a prefill" : "a decode step", count_of(step.tokens, "token"));
  for (const ModelStep::Line& line : step.lines) {
    const std::string shape = fmt::format("{}x{}x{}", line.tokens, line.layer->n, line.layer->k);
    Cells notes = line.times != nullptr ? marks_of(group, *line.times->winner) : Cells{"not tuned"};
    if (line.times != nullptr && group.shapes[line.shape].workload.shape != shape)
      notes.push_back("timed at " + markdown_code(group.shapes[line.shape].workload.shape));
    const Cells own = times(line);
    text += table_row({line.layer->name, markdown_code(shape), std::to_string(line.calls), own[0], own[1],
                       own[2], join(notes, ", ")});
  }
  const Cells sums = times(step);
  text += table_row({"the tuned layers", "", "", sums[0], sums[1], sums[2], ""}) + '\n';
  const Text advice = word_advice(step);
  return advice.empty() ? text : text + prose(advice) + "\n\n";
}

std::string model_section(const Model& model, const Group& group, const WinnerTable& winner_table) {
  std::string text = fmt::format("#### The model {}\n\n", markdown_code(model.name));
  for (const ModelStep& step : model_steps(model, group, winner_table)) text += step_table(group, step);
  return text + model_notes(model) + "\n\n";
}

Cells change_cells(const Change& change) {
  const std::optional<Interval> new_time = change.new_time();
  const std::optional<double> ratio = change.ratio();
  std::string winner = markdown_code((change.before ? change.before : change.after)->name());
  if (change.changes_winner()) winner += " → " + markdown_code(change.after->name());
  Cells notes = reports::notes_on(change);
  for (std::string& note : notes) note = markdown_code(note);
  return {markdown_code(change.workload.shape),
          markdown_code(change.workload.layout),
          fmt::format("{0}{1}{0}", change.verdict <= Verdict::regressed ? "**" : "",
                      verdict_name(change.verdict)),
          change.before ? with_interval(change.before->time) : "",
          new_time ? with_interval(*new_time) : "",
          ratio ? format_change(*ratio) : "",
          winner,
          join(notes, ", ")};
}

}  // namespace

std::string markdown_report(const std::vector<Group>& groups, const std::optional<Model>& model) {
  if (groups.empty()) return "The book holds no measurements.\n";
  std::string text;
  for (const Group& group : groups) {
    const WinnerTable winner_table = make_winner_tables(group).front();
    text += heading(group.workload()) + winners_table(group, winner_table) +
            advice_list(group, word_advice(find_advice(group, winner_table)).overall) +
            provenance(group, winner_table);
    if (model && count_layers(*model, group) > 0) text += model_section(*model, group, winner_table);
  }
  text.pop_back();
  return text;
}

std::string markdown_diff(const Diff& diff) {
  std::map<std::string, std::string> tables;
  for (const Change& change : diff.changes)
    tables[heading(change.workload)] += table_row(change_cells(change));
  std::string text = (diff.is_idle() ? "**The new book holds no new measurement to compare.** " : "") +
                     summary_of(diff) + '\n';
  for (const auto& [title, rows] : tables) {
    text += fmt::format(
        "\n{}| shape | layout | verdict | old µs | new µs | change | winner | notes "
        "|\n|---|---|---|--:|--:|--:|---|---|\n{}",
        title, rows);
  }
  return text;
}

}  // namespace tilebook::reports

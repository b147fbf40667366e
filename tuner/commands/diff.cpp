#include "reports/analysis/diff.hpp"

#include <fmt/chrono.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "reports/render/destination.hpp"
#include "reports/render/diff_text.hpp"
#include "reports/render/escape.hpp"
#include "reports/render/markdown.hpp"
#include "reports/render/numbers.hpp"
#include "reports/render/page.hpp"
#include "tuner/commands/report.hpp"
#include "tuner/text/output.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

using reports::Change;
using reports::Diff;
using reports::Winner;

double read_threshold(const Arguments& arguments) {
  const std::string given = arguments.text("threshold", "5");
  const std::string_view digits =
      trim(std::string_view(given).substr(0, given.size() - (given.ends_with('%') ? 1 : 0)));
  double percent = -1;
  if (std::from_chars(digits.begin(), digits.end(), percent).ptr != digits.end() || !std::isfinite(percent) ||
      percent < 0) {
    throw Error("--threshold takes a percentage from 0, not " + quote(given));
  }
  return percent;
}

Diff compare(const std::vector<std::string>& paths, const reports::Scope& scope, double threshold) {
  Store old_book(paths[0], Store::Mode::read);
  Store new_book(paths[1], Store::Mode::read);
  const auto old_snapshot = old_book.snapshot();
  const auto new_snapshot = new_book.snapshot();
  return reports::compare_books(old_book, new_book, scope, threshold);
}

std::string title_of(const Key& key) {
  std::string title = fmt::format("{} on {}, {} cache", key.op, key.device, key.cache);
  if (key.calls > 1) title += fmt::format(", {} calls", key.calls);
  if (key.calls == Key::kUnknownCalls) title += ", calls unknown";
  if (!key.traits.empty()) title += ", " + key.traits;
  return key.inputs.empty() ? title : title + ", inputs " + key.inputs;
}

std::string as_text(const Diff& diff) {
  std::map<std::string, std::vector<std::vector<std::string>>> tables;
  for (const Change& change : diff.changes) {
    const Workload& workload = change.workload;
    auto& rows = tables[title_of(workload)];
    if (rows.empty())
      rows.push_back({"shape", "layout", ">old µs", ">new µs", ">change", "verdict", "notes"});
    std::vector<std::string> notes = notes_on(change);
    if (change.changes_winner()) notes.push_back(change.after->name() + " replaces " + change.before->name());
    const std::optional<Interval> new_time = change.new_time();
    const std::optional<double> ratio = change.ratio();
    rows.push_back({workload.shape, workload.layout,
                    change.before ? reports::format_time(change.before->time.median) : "-",
                    new_time ? reports::format_time(new_time->median) : "-",
                    ratio ? reports::format_change(*ratio) : "-", std::string(verdict_name(change.verdict)),
                    join(notes, "; ")});
  }
  std::string text;
  for (const auto& [title, rows] : tables) text += fmt::format("{}\n{}\n", title, format_table(rows));
  return reports::clean_text(text) + summary_of(diff) + '\n';
}

Json as_json(const std::optional<Winner>& winner) {
  if (!winner) return nullptr;
  return {{"family", winner->variant.family},
          {"params", params_json(winner->variant.params)},
          {"time_us", winner->time.median},
          {"low_us", winner->time.low},
          {"high_us", winner->time.high},
          {"driver", winner->driver},
          {"compiler", winner->compiler},
          {"date", fmt::format("{:%FT%TZ}", fmt::gmtime(static_cast<std::time_t>(winner->seconds)))}};
}

std::string as_json(const Diff& diff) {
  Json objects = Json::array();
  for (const Change& change : diff.changes) {
    const Key& key = change.workload;
    objects.push_back({{"op", key.op},
                       {"shape", key.shape},
                       {"device", key.device},
                       {"layout", key.layout},
                       {"cache", key.cache},
                       {"calls", key.calls},
                       {"traits", key.traits},
                       {"inputs", key.inputs},
                       {"verdict", verdict_name(change.verdict)},
                       {"change_percent", (change.ratio().value_or(NAN) - 1) * 100},
                       {"notes", join(notes_on(change), "; ")},
                       {"old", as_json(change.before)},
                       {"new", as_json(change.after)}});
  }
  return format_json(objects);
}

int run(const Arguments& arguments) {
  const std::vector<std::string> books = arguments.all("");
  if (books.size() != 2) throw Error("diff needs two books: the old one, then the new");
  const std::vector<std::string> files = read_destinations(arguments, {"html", "markdown"});
  const bool output_taken = std::ranges::find(files, "-") != files.end();
  if (output_taken && arguments.has("json"))
    throw Error("--json and a report cannot both go to standard output");

  const Diff diff = compare(books, read_scope(arguments), read_threshold(arguments));
  if (arguments.has("markdown")) reports::deliver(arguments.text("markdown"), reports::markdown_diff(diff));
  if (arguments.has("html"))
    deliver_page(arguments.text("html"), reports::html_diff(diff, books[0], books[1]));
  if (diff.is_idle()) {
    throw Error(fmt::format(
        "{} holds no new measurement to compare with a winner of {}; `tuner sweep --recheck` makes them",
        books[1], books[0]));
  }
  if (!output_taken) reports::deliver("-", arguments.has("json") ? as_json(diff) : as_text(diff));
  return diff.fails() ? kFailed : kDone;
}

const Registration kCommand(
    {"diff", "compare two books' winners; exit 1 if one is lost or slower, 2 if none was measured again",
     "OLD.db NEW.db [OPTIONS]", "released.db nightly.db --threshold 3 --html diff.html",
     with_scope_options(common_options({"json"},
                                       {{"threshold", "PERCENT",
                                         "how much slower a winner may get, beyond the noise (default: 5)"},
                                        {"html", "FILE", "also write a page; a FILE of - is standard output"},
                                        {"markdown", "FILE", "also write Markdown, for a pull request"}})),
     run, true});

}  // namespace
}  // namespace tilebook

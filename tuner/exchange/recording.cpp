#include "tuner/exchange/recording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tilebook/error.hpp>

#include "tuner/exchange/readers.hpp"
#include "tuner/text/json.hpp"
#include "tuner/text/table.hpp"
#include "tuner/text/unread_formats.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

constexpr std::string_view kUnitColumns[] = {"time_ms", "time_us", "time_ns", "time_s"};

/// These say something about a result, and would make each of its measurements a variant of its own.
constexpr std::string_view kRemarkColumns[] = {
    "#",       "note",   "notes",   "remark", "remarks", "comment", "comments", "timestamp", "gflops",
    "gflop/s", "tflops", "tflop/s", "gb/s",   "time_ms", "time_us", "time_ns",  "time_s"};

/// The decimal mark that a column's numbers show, if they agree: `0,5` shows one, and `1,250` does not.
/// Failing that, a `0.5` in another column shows a point. A `0,5` there shows nothing, as it may be a pair.
std::optional<char> decimal_mark_of(const TextTable& table, std::size_t column) {
  bool point = false, comma = false, point_elsewhere = false;
  table.for_each_row(
      [&](const TextTable::Row& row) {
        const bool by_point = parse_real(row[column], '.').has_value();
        const bool by_comma = parse_real(row[column], ',').has_value();
        point = point || (by_point && !by_comma);
        comma = comma || (by_comma && !by_point);
        point_elsewhere = point_elsewhere || std::ranges::any_of(row.cells, [](const std::string& cell) {
                            return cell.starts_with("0.") && parse_real(cell, '.');
                          });
      },
      {});
  if (!point && !comma && point_elsewhere) return '.';
  if (point == comma) return {};
  return point ? '.' : ',';
}

/// Where the parts of a result stand in a table's rows.
class ResultColumns {
 public:
  ResultColumns(const TextTable& table, std::string_view time_name)
      : header_(table.header()),
        time_(*table.column(time_name)),
        unit_us_(microseconds_in(time_name.substr(time_name.find('_') + 1))),
        decimal_mark_(decimal_mark_of(table, time_)),
        semicolons_(table.delimiter() == ';'),
        status_(table.column("status")),
        params_(table.column("params")) {
    for (const auto& [name, field] : kRecordedKeys) {
      if (const auto column = params_ ? table.column(name) : std::nullopt) keys_.emplace_back(*column, field);
    }
    std::set<std::size_t> remarks;
    for (const std::string_view name : kRemarkColumns) {
      for (const std::size_t column : TextTable::columns_named(header_, name)) remarks.insert(column);
    }
    for (std::size_t i = 0; i < header_.size() && !params_; ++i) {
      if (i != status_ && !header_[i].empty() && !remarks.contains(i)) settings_.push_back(i);
    }
  }

  void read(const TextTable::Row& row, Recording& recording) const {
    Recorded result;
    for (const auto& [column, field] : keys_) result.*field = row[column];
    if (params_) result.set_params(row[*params_]);
    for (const std::size_t column : settings_) {
      if (row[column].empty()) throw Error("the cell of column " + quote(header_[column]) + " is empty");
      result.set(header_[column], setting_of(row[column]));
    }
    const std::string_view time = row[time_], status = status_ ? row[*status_] : "";
    result.status = status.empty() ? (time.empty() ? "launch_error" : "ok") : book_status(status);
    if (result.status == "ok") result.time_us = time_of(time) * unit_us_;
    recording.add(std::move(result), params_.has_value());
  }

 private:
  double time_of(std::string_view cell) const {
    // Programs write `1.250` for a fraction. It is in doubt only where a decimal comma may be in use.
    const bool plain = !semicolons_ && cell.find(',') == std::string_view::npos;
    const std::optional<double> time = decimal_mark_ ? parse_real(cell, *decimal_mark_)
                                       : plain       ? parse_real(cell, '.')
                                                     : parse_real(cell);
    if (!time || *time <= 0) throw Error("the time " + quote(cell) + " is not a positive number");
    return *time;
  }

  /// One spelling for each number and truth value, whatever a spreadsheet made of it.
  std::string setting_of(std::string_view cell) const {
    if (parse_integer(cell)) return std::string(cell);
    if (cell.starts_with('#') && !starts_comment(cell))
      throw Error(quote(cell) + " is a spreadsheet's error");
    if (std::string word = lower_case(cell); word == "true" || word == "false") return word;
    // Where the times show that a comma is no decimal mark, `16,8` is a pair. `16,128` may be one too.
    const bool has_comma = cell.find(',') != std::string_view::npos;
    const bool known = decimal_mark_ && !(decimal_mark_ == '.' && has_comma && has_thousands_marks(cell));
    const std::optional<double> real = known ? parse_real(cell, *decimal_mark_) : parse_real(cell);
    if (real) return format_number(*real);
    const std::optional<double> by_point = parse_real(cell, '.');
    return by_point ? format_number(*by_point) : std::string(cell);
  }

  const TextTable::Cells& header_;
  std::size_t time_;
  double unit_us_;
  std::optional<char> decimal_mark_;
  bool semicolons_;
  std::optional<std::size_t> status_, params_;  // a report of Tilebook's own has params
  std::vector<std::pair<std::size_t, std::string Recorded::*>> keys_;
  std::vector<std::size_t> settings_;
};

void read_table(const TextFile& file, Recording& recording) {
  const auto time_name = [](const TextTable::Cells& header) {
    return std::ranges::find_if(kUnitColumns,
                                [&](auto name) { return !TextTable::columns_named(header, name).empty(); });
  };
  const auto table = TextTable::find(file, [&](const auto& header) {
    return header.size() > 1 && time_name(header) != std::end(kUnitColumns);
  });
  if (!table)
    file.fail(0, "expected a Kernel Tuner cache, T4 results, or a CSV with a column time_ms or time_us");
  const ResultColumns columns(*table, *time_name(table->header()));
  recording.notes = table->for_each_row([&](const TextTable::Row& row) { columns.read(row, recording); }, {});
}

void check_name(std::string_view name) {
  if (name.size() > kLongestName)
    throw Error(fmt::format("{} is longer than {} bytes", quote(name), kLongestName));
}

}  // namespace

void Recorded::set(std::string_view name, std::string_view value) {
  const auto clean = [](std::string_view text) {
    std::string word(trim(text));
    std::ranges::replace(word, ',', ';');
    std::ranges::replace(word, '=', ':');
    std::ranges::replace_if(word, [](unsigned char c) { return c < ' '; }, ' ');
    return word;
  };
  if (settings.size() == kMaxParameters)
    throw Error("more than " + std::to_string(kMaxParameters) + " parameters");
  check_name(name);
  settings.emplace_back(clean(name), clean(value));
}

void Recorded::set_params(std::string_view text) {
  for (const std::string_view setting : split(text, ',')) {
    const std::size_t equals = setting.find('=');
    if (equals == std::string_view::npos) throw Error(quote(setting) + " is not AXIS=VALUE");
    set(setting.substr(0, equals), setting.substr(equals + 1));
  }
}

std::string Recorded::params() const {
  std::string text;
  for (const auto& [name, value] : settings) text.append(text.empty() ? "" : ",").append(name + "=" + value);
  return text;
}

void Recorded::order_like(const Recorded& variant) {
  if (variant.settings.size() != settings.size()) return;
  const std::map<std::string_view, std::string_view> values(settings.begin(), settings.end());
  std::vector<Setting> ordered;
  for (const auto& [name, value] : variant.settings) {
    if (!values.contains(name)) return;
    ordered.emplace_back(name, values.at(name));
  }
  settings = std::move(ordered);
}

void Recording::add(Recorded result, bool ordered) {
  settings += result.settings.size();
  if (settings > kMaxSettings) throw Error(fmt::format("more than {} values of parameters", kMaxSettings));
  for (const auto& [name, field] : kRecordedKeys) check_name(result.*field);
  std::vector<Recorded::Setting> sorted = result.settings;
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted, {}, &Recorded::Setting::first);
      twice != sorted.end())
    throw Error(quote(twice->first) + " is given twice");
  if (!ordered) result.settings = std::move(sorted);
  if (results.size() == kMaxRecorded) throw Error("more than " + std::to_string(kMaxRecorded) + " results");
  if (!std::isfinite(result.time_us)) throw Error("a time is out of range");
  if (result.status.empty())
    ++excluded;
  else
    results.push_back(std::move(result));
}

std::string format_number(double value) {
  return value == std::floor(value) && std::abs(value) < 1e15
             ? std::to_string(static_cast<std::int64_t>(value))
             : fmt::format("{}", value);
}

std::string book_status(std::string_view word) {
  constexpr std::pair<std::string_view, std::string_view> kStatuses[] = {
      {"ok", "ok"},
      {"correct", "ok"},
      {"wrong", "wrong"},
      {"correctness", "wrong"},
      {"compile_error", "compile_error"},
      {"compile", "compile_error"},
      {"compile_failed", "compile_error"},
      {"compilationfailedconfig", "compile_error"},
      {"launch_error", "launch_error"},
      {"runtime", "launch_error"},
      {"runtime_failed", "launch_error"},
      {"runtimefailedconfig", "launch_error"},
      {"errorconfig", "launch_error"},
      {"crash", "crash"},
      {"timeout", "timeout"},
      {"constraints", ""},
      {"invalidconfig", ""}};
  const std::string lower = lower_case(trim(word));
  for (const auto& [theirs, ours] : kStatuses) {
    if (theirs == lower) return std::string(ours);
  }
  throw Error("unknown status " + quote(word));
}

double microseconds_in(std::string_view unit) {
  const std::string name = lower_case(trim(unit));
  if (name == "s" || name.starts_with("sec")) return 1e6;
  if (name == "ms" || name.starts_with("mil")) return 1e3;  // T4 files spell it "miliseconds"
  if (name == "us" || name == "\u00B5s" || name.starts_with("micro")) return 1;
  if (name == "ns" || name.starts_with("nano")) return 1e-3;
  throw Error("unknown unit of time " + quote(unit));
}

Recording read_recording(const TextFile& file) try {
  Recording recording;
  if (looks_like_json(file))
    read_json_results(file, recording);
  else
    read_table(file, recording);
  if (recording.results.empty()) file.fail(0, "it holds no result");
  return recording;
} catch (const Error&) {
  refuse_unread_format(file);
  throw;
}

}  // namespace tilebook

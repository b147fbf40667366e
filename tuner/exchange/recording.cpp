#include "tuner/exchange/recording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tilebook/error.hpp>

#include "tuner/exchange/readers.hpp"
#include "tuner/text/json.hpp"
#include "tuner/text/table.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

constexpr std::string_view kUnitColumns[] = {"time_ms", "time_us", "time_ns", "time_s"};

/// One spelling for each whole number, whatever a spreadsheet made of it.
std::string canonical_cell(const std::string& cell) {
  const std::optional<double> real = parse_real(cell);
  if (!real || parse_integer(cell)) return cell;
  const std::size_t mark = cell.find_first_of(".,");
  if (mark <= 3 && cell.size() == mark + 4 && cell[0] != '0' && *real != std::floor(*real)) {
    throw Error(quote(cell) +
                " may be a fraction or have a thousands mark; drop the mark, or add a zero to the fraction");
  }
  return format_number(*real);
}

Recorded read_row(const TextTable& table, const TextTable::Cells& cells, std::size_t time_column,
                  double unit_us) {
  Recorded result;
  std::vector<std::size_t> used{time_column};
  const auto take = [&](std::string_view name) {
    const std::optional<std::size_t> column = table.column(name);
    if (column) used.push_back(*column);
    return column ? cells[*column] : "";
  };
  const std::string status = take("status");
  if (table.column("params")) {  // a report of Tilebook's own
    for (const auto& [name, field] : kRecordedKeys) result.*field = take(name);
    result.set_params(take("params"));
  } else {
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (std::ranges::count(used, i) != 0 || table.header()[i].empty()) continue;
      if (cells[i].empty()) throw Error("the cell of column " + quote(table.header()[i]) + " is empty");
      result.set(table.header()[i], canonical_cell(cells[i]));
    }
  }
  const std::string& time = cells[time_column];
  result.status = status.empty() ? (time.empty() ? "launch_error" : "ok") : book_status(status);
  if (result.status != "ok") return result;
  const std::optional<double> value = parse_real(time);
  if (!value || *value <= 0) throw Error("the time " + quote(time) + " is not a positive number");
  result.time_us = *value * unit_us;
  return result;
}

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
  const std::string_view name = *time_name(table->header());
  const std::size_t column = *table->column(name);
  recording.notes = table->for_each_row([&](const TextTable::Cells& cells) {
    recording.add(read_row(*table, cells, column, microseconds_in(name.substr(name.find('_') + 1))));
  });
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
  std::string axis = clean(name);
  if (std::ranges::count(settings, axis, &Setting::first) != 0) throw Error(quote(name) + " is given twice");
  settings.emplace_back(std::move(axis), clean(value));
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

void Recording::add(Recorded result) {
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

Recording read_recording(const TextFile& file) {
  Recording recording;
  if (looks_like_json(file))
    read_json_results(file, recording);
  else
    read_table(file, recording);
  if (recording.results.empty()) file.fail(0, "it holds no result");
  return recording;
}

}  // namespace tilebook

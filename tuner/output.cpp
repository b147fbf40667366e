#include "tuner/output.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

}  // namespace

std::string format_table(const std::vector<std::vector<std::string>>& rows) {
  const auto flush_right = [&](std::size_t column) { return rows.front()[column].starts_with('>'); };
  const auto cell = [&](std::size_t row, std::size_t column) {
    return std::string_view(rows[row][column]).substr(row == 0 && flush_right(column) ? 1 : 0);
  };
  std::vector<std::size_t> widths(rows.front().size());
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (std::size_t column = 0; column < widths.size(); ++column)
      widths[column] = std::max(widths[column], width_of(cell(row, column)));
  }
  std::string table;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (std::size_t column = 0; column < widths.size(); ++column) {
      const std::string padding(widths[column] - width_of(cell(row, column)), ' ');
      table += fmt::format(fmt::runtime(flush_right(column) ? "{1}{0}  " : "{0}{1}  "), cell(row, column),
                           padding);
    }
    table.erase(table.find_last_not_of(' ') + 1) += '\n';
  }
  return table;
}

JsonObject& JsonObject::raw(std::string_view key, std::string_view json) {
  members_ += fmt::format("{}{}: {}", members_.empty() ? "" : ", ", json_string(key), json);
  return *this;
}

JsonObject& JsonObject::text(std::string_view key, std::string_view value) {
  return raw(key, json_string(value));
}

JsonObject& JsonObject::number(std::string_view key, double value) {
  return raw(key, nlohmann::json(value).dump());
}

JsonObject& JsonObject::params(std::string_view settings) {
  JsonObject axes;
  for (const std::string_view setting : split(settings, ',')) {
    const std::string_view name = setting.substr(0, setting.find('='));
    const std::string_view value = setting.substr(std::min(name.size() + 1, setting.size()));
    if (const auto whole = parse_integer(value)) {
      axes.integer(name, *whole);
    } else {
      value == "true" || value == "false" ? axes.raw(name, value) : axes.text(name, value);
    }
  }
  return raw("params", axes.str());
}

std::string json_array(const std::vector<JsonObject>& objects) {
  std::string text;
  for (const JsonObject& object : objects) text += (text.empty() ? "\n  " : ",\n  ") + object.str();
  return "[" + text + "\n]\n";
}

JsonObject to_json(const Workload& workload, const Measurement& measurement) {
  JsonObject object;
  object.text("op", workload.op)
      .text("shape", workload.shape)
      .text("device", workload.device)
      .text("layout", measurement.layout);
  object.text("cache", workload.cache)
      .text("family", measurement.variant.family)
      .params(measurement.variant.params);
  object.text("status", status_name(measurement.status));
  return object.number("time_us", measurement.timing.samples.empty() ? NAN : measurement.timing.median);
}

}  // namespace tilebook

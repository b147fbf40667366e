#include "tuner/text/output.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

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

std::string format_json(const Json& value) {
  const auto line = [](const Json& item) {
    return item.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  if (!value.is_array()) return line(value) + "\n";
  std::string text;
  for (const Json& item : value) text += (text.empty() ? "\n  " : ",\n  ") + line(item);
  return "[" + text + "\n]\n";
}

Json params_json(std::string_view settings) {
  Json axes = Json::object();
  for (const std::string_view setting : split(settings, ',')) {
    const std::string name(setting.substr(0, setting.find('=')));
    const std::string_view value = setting.substr(std::min(name.size() + 1, setting.size()));
    const auto whole = parse_integer(value);
    axes[name] = whole                                 ? Json(*whole)
                 : value == "true" || value == "false" ? Json(value == "true")
                                                       : Json(value);
  }
  return axes;
}

Json result_json(const Key& key, const Measurement& measurement) {
  Json object = {{"op", key.op},
                 {"shape", key.shape},
                 {"device", key.device},
                 {"layout", measurement.layout},
                 {"cache", key.cache},
                 {"family", measurement.variant.family},
                 {"params", params_json(measurement.variant.params)},
                 {"status", status_name(measurement.status)},
                 {"time_us", measurement.timing.samples.empty() ? NAN : measurement.timing.median}};
  if (!key.traits.empty()) object["traits"] = params_json(key.traits);
  if (!key.inputs.empty()) object["inputs"] = key.inputs;
  return object;
}

void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) throw Error("cannot write to standard output");
}

}  // namespace tilebook

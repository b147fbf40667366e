#include "tuner/shapes/shapes.hpp"

#include <algorithm>
#include <array>
#include <tilebook/error.hpp>

#include "tuner/shapes/readers.hpp"
#include "tuner/text/json.hpp"
#include "tuner/text/table.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

bool has_column(const TextTable::Cells& header, std::string_view name) {
  return !TextTable::columns_named(header, name).empty();
}

std::size_t count_columns(const TextTable::Cells& header, const std::vector<std::string>& names) {
  return std::ranges::count_if(names, [&](const std::string& name) { return has_column(header, name); });
}

/// A table with a column for each dimension, or one called `shape` beside others, as in a CSV report.
bool read_table(const TextFile& file, ShapeCollector& shapes) {
  const std::vector<std::string>& dims = shapes.dims();
  std::vector<std::string> notes;
  auto table = TextTable::find(
      file, [&](const TextTable::Cells& header) { return count_columns(header, dims) == dims.size(); });
  if (table) {
    std::vector<std::size_t> columns;
    columns.reserve(dims.size());
    for (const std::string& dim : dims) columns.push_back(*table->column(dim));
    notes = table->for_each_row([&](const TextTable::Cells& cells) {
      Shape shape;
      for (std::size_t d = 0; d < dims.size(); ++d) {
        if (cells[columns[d]].empty()) throw Error("the cell of column " + dims[d] + " is empty");
        shape.push_back(parse_size(cells[columns[d]]));
      }
      shapes.add(shape);
    });
  } else {
    table = TextTable::find(
        file, [](const auto& header) { return header.size() > 1 && has_column(header, "shape"); });
    if (!table) return false;
    notes = table->for_each_row(
        [&, column = *table->column("shape")](const auto& cells) { shapes.add(parse_shape(cells[column])); });
  }
  for (std::string& note : notes) shapes.note(std::move(note));
  return true;
}

void read_lines(const TextFile& file, ShapeCollector& shapes) {
  const std::vector<std::string>& dims = shapes.dims();
  // A header that lacks a column explains more than the failure of its first row would.
  try {
    read_shape_lines(file, shapes);
  } catch (const Error&) {
    const auto near = shapes.empty()
                          ? TextTable::find(file,
                                            [&](const auto& header) {
                                              return count_columns(header, dims) > 0 &&
                                                     count_columns(header, dims) + 1 >= dims.size();
                                            })
                          : std::nullopt;
    if (!near) throw;
    file.fail(near->header_line(), "the header needs the columns " + join(dims, ", "));
  }
}

/// One JSON document, as against records with one on each line.
bool is_config(const TextFile& file) {
  if (!looks_like_json(file)) return false;
  const std::string text = lower_case(file.text);
  return std::ranges::any_of(
      std::array{"\"model_type", "\"architectures", "\"hidden_size", "\"vocab_size", "{\n"},
      [&](const char* sign) { return text.find(sign) != std::string::npos; });
}

}  // namespace

void ShapeCollector::add(const Shape& shape) {
  if (shape.size() != dims_.size()) {
    throw Error("shape " + format_shape(shape) + " has " + std::to_string(shape.size()) + " sizes, and " +
                join(dims_, "x") + " needs " + std::to_string(dims_.size()));
  }
  if (!seen_.insert(shape).second) return;
  if (seen_.size() > kMaxShapes) throw Error("more than " + std::to_string(kMaxShapes) + " shapes");
  list_.shapes.push_back(shape);
}

void ShapeCollector::add_gemm(std::int64_t m, std::int64_t n, std::int64_t k, std::int64_t batch) {
  Shape shape;
  for (const std::string& dim : dims_) {
    const std::string name = lower_case(dim);
    const bool is_batch = name == "b" || name == "l" || name == "batch";
    if (name != "m" && name != "n" && name != "k" && !is_batch) {
      throw Error("this format gives M, N, K and a batch count, but no " + quote(dim));
    }
    shape.push_back(is_batch ? batch : name == "m" ? m : name == "n" ? n : k);
  }
  add(shape);
}

ShapeList read_shapes(const TextFile& file, const ShapeOptions& options) {
  ShapeCollector shapes(options.dims);
  if (is_config(file)) {
    read_model_config(file, options, shapes);
  } else if (!options.tokens.empty() || options.tp) {
    file.fail(0, "--m and --tp apply to a model's config.json, and this is none");
  } else if (!read_table(file, shapes)) {
    read_lines(file, shapes);
  }
  if (shapes.empty()) file.fail(0, "it holds no shape");
  return shapes.take();
}

}  // namespace tilebook

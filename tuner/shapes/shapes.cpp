#include "tuner/shapes/shapes.hpp"

#include <algorithm>
#include <array>
#include <tilebook/error.hpp>

#include "tuner/shapes/readers.hpp"
#include "tuner/text/json.hpp"
#include "tuner/text/table.hpp"
#include "tuner/text/unread_formats.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

bool has_column(const TextTable::Cells& header, std::string_view name) {
  return !TextTable::columns_named(header, name).empty();
}

std::size_t count_columns(const TextTable::Cells& header, const std::vector<std::string>& names) {
  return std::ranges::count_if(names, [&](const std::string& name) { return has_column(header, name); });
}

std::string_view size_cell(const TextTable::Row& row, std::size_t column, std::string_view name) {
  if (row[column].empty()) throw Error("the cell of column " + std::string(name) + " is empty");
  return row[column];
}

/// The results that hipblaslt-bench and rocblas-bench print, alone or amid their other output.
std::vector<std::string> read_blas_table(const TextFile& file, const TextTable& table,
                                         ShapeCollector& shapes) {
  if (count_columns(table.header(), {"batch_count", "grouped_gemm", "lda", "a_type"}) == 0) {
    file.fail(
        table.header_line(),
        "with a column transB, m may count tokens or, as in BLAS, output features; remove that column if "
        "it counts tokens, or add a column batch_count if these are BLAS calls");
  }
  const std::size_t m = *table.column("m"), n = *table.column("n"), k = *table.column("k");
  const std::size_t transposed = *table.column("transb");
  const std::optional<std::size_t> batch = table.column("batch_count");
  const auto is_row = [&](const TextTable::Row& row) {
    if (!has_column(row.cells, "transb")) {
      return row[transposed].size() == 1 || row.cells.size() == table.header().size() ||
             (parse_integer(row[m]) && parse_integer(row[n]));
    }
    if (lower_case(row[m]) + lower_case(row[n]) + lower_case(row[k]) == "mnk") return false;
    throw Error("this header has m, n and k in other columns than the first; give each table a file");
  };
  return table.for_each_row(
      [&](const TextTable::Row& row) {
        shapes.add_blas_call(size_cell(row, m, "m"), size_cell(row, n, "n"), size_cell(row, k, "k"),
                             batch ? size_cell(row, *batch, "batch_count") : "1");
      },
      {.is_row = is_row});
}

std::vector<std::string> read_dimension_columns(const TextTable& table, ShapeCollector& shapes) {
  const std::vector<std::string>& dims = shapes.dims();
  std::vector<std::size_t> columns;
  columns.reserve(dims.size());
  for (const std::string& dim : dims) columns.push_back(*table.column(dim));
  return table.for_each_row(
      [&](const TextTable::Row& row) {
        Shape shape;
        for (std::size_t d = 0; d < dims.size(); ++d)
          shape.push_back(parse_size(size_cell(row, columns[d], dims[d])));
        shapes.add(shape);
      },
      {.starts_with_size = std::ranges::count(columns, 0) > 0});
}

/// False if the file needs to be read line by line, in place of a table or besides it.
bool read_table(const TextFile& file, ShapeCollector& shapes) {
  const auto with_columns = [&](const std::vector<std::string>& names) {
    return TextTable::find(file,
                           [&](const auto& header) { return count_columns(header, names) == names.size(); });
  };
  std::vector<std::string> notes;
  const bool in_log = is_log(file);
  if (const auto calls = with_columns({"transb", "m", "n", "k"})) {
    notes = read_blas_table(file, *calls, shapes);
  } else if (const auto table = with_columns(shapes.dims())) {
    notes = read_dimension_columns(*table, shapes);
  } else if (const auto report = TextTable::find(file, [&](const auto& header) {
               return !in_log && header.size() > 1 && has_column(header, "shape");
             })) {
    const std::size_t column = *report->column("shape");
    notes = report->for_each_row([&](const TextTable::Row& row) { shapes.add(parse_shape(row[column])); },
                                 {.starts_with_size = column == 0});
  } else {
    return false;
  }
  for (std::string& note : notes) shapes.note(std::move(note));
  return !in_log;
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

void ShapeCollector::add_blas_call(std::string_view m, std::string_view n, std::string_view k,
                                   std::string_view batch) {
  add_gemm(parse_size(n), parse_size(m), parse_size(k), parse_size(batch));
}

void ShapeCollector::count_expanded(std::size_t count) {
  expanded_ += count;
  if (expanded_ > kMaxExpanded)
    throw Error("lists and ranges give more than " + std::to_string(kMaxExpanded) +
                " shapes, repeats included");
}

ShapeList read_shapes(const TextFile& file, const ShapeOptions& options) try {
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
} catch (const Error&) {
  refuse_unread_format(file);
  throw;
}

}  // namespace tilebook

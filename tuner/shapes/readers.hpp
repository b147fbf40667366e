#pragma once

#include <set>
#include <string>
#include <vector>

#include "tuner/shapes/shapes.hpp"

namespace tilebook {

/// Gathers what the reader of one format finds.
class ShapeCollector {
 public:
  explicit ShapeCollector(std::vector<std::string> dims) : dims_(std::move(dims)) {}

  const std::vector<std::string>& dims() const { return dims_; }
  bool empty() const { return list_.shapes.empty(); }

  void add(const Shape& shape);

  /// A GEMM as a model's author names it, for an op whose dimensions are among M, N, K and a batch.
  void add_gemm(std::int64_t m, std::int64_t n, std::int64_t k, std::int64_t batch = 1);

  /// BLAS is column-major, so a row-major caller's M and N arrive swapped.
  void add_blas_call(std::string_view m, std::string_view n, std::string_view k, std::string_view batch);

  /// Counts shapes that are about to be made from a few bytes, new or not, and throws if there are too many.
  void count_expanded(std::size_t count);

  void note(std::string text) { list_.notes.push_back(std::move(text)); }
  ShapeList take() { return std::move(list_); }

 private:
  std::vector<std::string> dims_;
  std::set<Shape> seen_;
  std::size_t expanded_ = 0;
  ShapeList list_;
};

/// Whether lines with shapes stand amid a program's other output, as AITER's and hipBLASLt's do.
bool is_log(const TextFile& file);

/// Plain lists, `key: value` records, TunableOp files and logs.
void read_shape_lines(const TextFile& file, ShapeCollector& shapes);

/// The linear layers of a Hugging Face config.json.
void read_model_config(const TextFile& file, const ShapeOptions& options, ShapeCollector& shapes);

}  // namespace tilebook

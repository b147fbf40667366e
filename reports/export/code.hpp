// A book's names, text and expressions as C++ and Python.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "variants/core/recipe.hpp"

namespace tilebook::reports {

/// A name from a manifest, with `_` after it if C++, Python or the exported code uses the word. Throws unless
/// it is an identifier.
std::string safe_name(std::string_view name);

/// A literal that both languages read as these bytes, if they are UTF-8.
std::string string_literal(std::string_view text);

/// Text that stays within a one-line comment or a docstring.
std::string comment_text(std::string_view text);

/// Writes expressions over an op's dimensions, which the code has as `Size` variables.
class CppWriter {
 public:
  explicit CppWriter(const std::vector<std::string>& dims);

  const std::vector<std::string>& dims() const { return dims_; }

  /// `Size M, Size N` and `M, N`.
  std::string parameters() const;
  std::string arguments() const;

  std::string expr(const Expr& value) const { return node(value.nodes(), value.nodes().size() - 1, true); }

  /// In parentheses if it has an operator.
  std::string operand(const Expr& value) const {
    return node(value.nodes(), value.nodes().size() - 1, false);
  }

  /// `{a, b, c}`.
  std::string list(std::span<const Expr> values) const;
  std::string bytes(const Buffer& buffer) const;

  /// An argument with the type that its kernel takes.
  std::string scalar(const Arg& arg) const;

 private:
  std::string node(std::span<const Expr::Node> nodes, std::size_t index, bool bare) const;

  std::vector<std::string> dims_;
};

/// Replaces each `@NAME@`. What is put in is not searched again.
std::string fill_in(std::string_view text,
                    const std::vector<std::pair<std::string_view, std::string>>& values);

}  // namespace tilebook::reports

// C++ source as the preprocessor first sees it. No condition is evaluated and no macro is expanded.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilebook {

/// Blanks out the comments, and each `#` in a raw string. Every other character keeps its place.
std::string without_comments(std::string text);

/// The runs of letters, digits and underscores. They point into `text`.
std::vector<std::string_view> words_of(std::string_view text);

/// `<a.h>` or `"a.h"` with its marks, if the text starts with one; else empty.
std::string_view header_name(std::string_view text);

struct Directive {
  std::string_view name;  // "include", "if" ...
  std::string_view rest;
  std::size_t start = 0;  // where its first line starts
  std::size_t end = 0;    // where its last line ends
  int line = 0;
  int last_line = 0;

  bool includes() const { return name == "include" || name == "include_next" || name == "import"; }
  bool opens() const { return name.starts_with("if"); }
  bool branches() const { return name.starts_with("el"); }
  bool closes() const { return name == "endif"; }

  /// The macro that a #define or an #undef names; empty for any other directive.
  std::string_view macro() const;
};

/// `code` is from `without_comments`, and the directives point into it.
std::vector<Directive> directives_of(std::string_view code);

}  // namespace tilebook

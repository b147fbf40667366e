#include <algorithm>
#include <tilebook/error.hpp>

#include "tuner/shapes/shapes.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

[[noreturn]] void refuse_count() { throw Error("more than " + std::to_string(kMaxShapes) + " shapes"); }

std::int64_t parse_term(std::string_view text) {
  text = trim(text);
  if (text.size() > 1 && text[0] == '0')
    throw Error(quote(text) + " begins with a zero; write sizes without thousands marks");
  return parse_size(text);
}

/// Continues `sizes` to `last`. `run` counts the values at its end that were written out.
void continue_to(std::vector<std::int64_t>& sizes, std::size_t run, std::int64_t last) {
  const std::int64_t from = sizes.back();
  if (last < from)
    throw Error("the range from " + std::to_string(from) + " to " + std::to_string(last) + " runs backwards");
  std::int64_t step = 1, ratio = 1;
  if (run > 1) {
    const std::int64_t before = sizes.end()[-2], earlier = run > 2 ? sizes.end()[-3] : 0;
    step = from - before;
    const bool multiplies = step > 0 && from % before == 0;
    if (run == 2 && multiplies) {
      throw Error(std::to_string(before) + "," + std::to_string(from) +
                  ".. may add or multiply; write three values first");
    }
    if (multiplies && before % earlier == 0 && before / earlier == from / before) {
      std::tie(step, ratio) = std::pair(0, from / before);
    } else if (step < 1 || (run > 2 && before - earlier != step)) {
      throw Error("the values before '..' must rise by one difference or one ratio");
    }
  }
  while (sizes.back() <= (last - step) / ratio) {
    if (sizes.size() >= kMaxShapes) refuse_count();
    sizes.push_back(sizes.back() * ratio + step);
  }
  if (sizes.back() != last) sizes.push_back(last);
}

}  // namespace

std::vector<std::int64_t> expand_sizes(std::string_view text) {
  if (trim(text).empty()) throw Error("a size is missing");
  if (std::ranges::count(text, ',') >= std::int64_t{kMaxShapes}) refuse_count();
  std::vector<std::int64_t> sizes;
  std::size_t run = 0;
  for (const std::string_view term : split(text, ',')) {
    const std::size_t dots = term.find("..");
    sizes.push_back(parse_term(term.substr(0, dots)));
    ++run;
    if (dots == std::string_view::npos) continue;
    continue_to(sizes, run,
                parse_term(term.substr(std::min(term.find_first_not_of('.', dots), term.size()))));
    run = 0;
  }
  return sizes;
}

std::vector<Shape> expand_shapes(std::string_view text) try {
  std::string plain = lower_case(text);
  for (std::size_t at = 0; (at = plain.find("\u00D7", at)) != std::string::npos;) plain.replace(at, 2, " x");
  if (plain.empty() || std::ranges::count(plain, 'x') >= std::int64_t{kMaxDims}) {
    throw Error("write 1 to " + std::to_string(kMaxDims) + " sizes joined by x");
  }
  std::vector<Shape> shapes(1);
  for (const std::string_view piece : split(plain, 'x')) {
    const std::vector<std::int64_t> sizes = expand_sizes(piece);
    if (shapes.size() * sizes.size() > kMaxShapes) refuse_count();
    std::vector<Shape> longer;
    for (const Shape& shape : shapes) {
      for (const std::int64_t size : sizes) longer.emplace_back(shape).push_back(size);
    }
    shapes = std::move(longer);
  }
  return shapes;
} catch (const Error& error) {
  throw Error("shape " + quote(text) + ": " + error.what());
}

}  // namespace tilebook

#include "variants/core/shape.hpp"

#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {

Shape parse_shape(std::string_view text) {
  if (text == "-") return {};
  std::string plain(text);
  for (const std::string_view sign : {"X", "\u00D7"}) {
    for (std::size_t at = 0; (at = plain.find(sign, at)) != std::string::npos;)
      plain.replace(at, sign.size(), "x");
  }
  Shape shape;
  for (const std::string_view piece : split(plain, 'x')) {
    const auto size = parse_integer(trim(piece));
    if (!size || *size < 1) {
      throw Error("shape " + quote(text) + ": " + quote(trim(piece)) +
                  " is not a positive 64-bit integer; write sizes joined by x, such as 16x2112x7168");
    }
    shape.push_back(*size);
  }
  if (shape.empty() || shape.size() > kMaxDims) {
    throw Error("shape " + quote(text) + " needs 1 to " + std::to_string(kMaxDims) + " sizes joined by x");
  }
  return shape;
}

std::string format_shape(ShapeView shape) {
  std::string text;
  for (const std::int64_t size : shape) text += (text.empty() ? "" : "x") + std::to_string(size);
  return text.empty() ? "-" : text;
}

}  // namespace tilebook

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

namespace tilebook {

/// The valid variants of one family on one shape. It is never listed unless asked, as it may be huge.
class SearchSpace {
 public:
  struct Axis {
    std::string name;
    std::vector<std::int64_t> values;
    bool ordered = true;  // false for names, whose numbers mean nothing
  };
  using Point = std::vector<std::uint32_t>;

  virtual ~SearchSpace() = default;
  virtual const std::vector<Axis>& axes() const = 0;
  virtual bool contains(const Point& point) const = 0;

  /// The number of valid points; an estimate where counting would take too long.
  virtual double size() const = 0;

  /// A valid point, drawn evenly, or nothing if none can be found.
  virtual std::optional<Point> sample(std::mt19937_64& random) const = 0;

  /// Visits valid points in order until `visit` returns false.
  virtual void for_each(const std::function<bool(const Point&)>& visit) const = 0;
};

}  // namespace tilebook

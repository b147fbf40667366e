// Verifying finalists at shapes that are not tuned, which decides where the library may guess them.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "runner/measure/session.hpp"
#include "tuner/sweep/progress.hpp"

namespace tilebook {

/// A small size of a dimension and then one that fills no tile evenly: of those that are `allowed`, the
/// nearest to 1, and to 67 or 261. It gives neither twice, and never `own`.
std::vector<std::int64_t> sizes_to_try(std::int64_t own, const std::function<bool(std::int64_t)>& allowed);

/// Whether a recipe allows every size of the dynamic dimension that its op does.
bool takes_any_size(const Op& op, const Recipe& recipe, Shape shape);

/// Tuned shapes share most of their other sizes, so this remembers what it has seen.
class OtherSizes {
 public:
  OtherSizes(Session& session, Progress& progress) : session_(session), progress_(progress) {}

  /// Sets the coverage of each candidate that has passed at `shape`, and fails those that are wrong at
  /// another size of the dynamic dimension. With `brief` it varies only that one.
  void verify(const Shape& shape, std::vector<Finalist>& finalists, bool brief = false);

 private:
  std::vector<Shape> shapes_along(std::size_t dim, const Shape& base, const Recipe& recipe);
  bool can_verify(const Shape& shape);
  void try_shape(const Shape& shape, const std::vector<const Finalist*>& finalists, bool brief);
  void conclude(std::size_t dim, const std::vector<Shape>& shapes, Finalist& finalist);

  Session& session_;
  Progress& progress_;
  std::map<std::pair<Shape, std::int64_t>, Outcome> outcomes_;  // by shape and fingerprint
  std::map<Shape, bool> verifiable_;
  std::set<Shape> unanswered_;  // by the reference
};

}  // namespace tilebook

#include "tuner/sweep/other_sizes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "tuner/sweep/ranking.hpp"

namespace tilebook {
namespace {

// Every size up to here is looked at. Beyond it, only fractions and multiples of the tuned one are.
constexpr std::int64_t kLargestScanned = 8192;

// Of this many allowed sizes in a row, the one with the fewest factors of two is the ragged one.
constexpr std::size_t kRaggedAmong = 4;

}  // namespace

std::vector<std::int64_t> sizes_to_try(std::int64_t own, const std::function<bool(std::int64_t)>& allowed) {
  const std::int64_t from = own > 128 ? 261 : 67;
  std::vector<std::int64_t> sizes;
  std::size_t from_there = 0;
  const auto look_at = [&](std::int64_t size) {
    if (from_there == kRaggedAmong || size == own || !allowed(size)) return;
    sizes.push_back(size);
    from_there += size >= from && sizes.size() > 1 ? 1 : 0;
  };
  for (std::int64_t size = 1; size <= kLargestScanned && from_there < kRaggedAmong; ++size) look_at(size);
  for (const std::int64_t size : {own / 4, own / 2, own / 2 * 3, own * 2}) {
    if (size > kLargestScanned && from_there == 0) look_at(size);
  }
  if (sizes.size() <= 2) return sizes;
  const auto among =
      static_cast<std::ptrdiff_t>(from_there > 0 ? from_there : std::min(kRaggedAmong, sizes.size() - 1));
  return {sizes.front(),
          *std::ranges::min_element(sizes.end() - among, sizes.end(), {}, [](std::int64_t size) {
            return std::countr_zero(static_cast<std::uint64_t>(size));
          })};
}

// Judged on every size to 64, and on the powers of two and their neighbours to 16384.
bool takes_any_size(const Op& op, const Recipe& recipe, Shape shape) {
  if (!op.is_dynamic()) return false;
  const auto fits_at = [&](std::int64_t size) {
    shape[op.dynamic] = size;
    return recipe.allows(shape) || !op.why_invalid(shape).empty();
  };
  for (std::int64_t size = 1; size <= 16384; size += size < 64 ? 1 : size) {
    if (!fits_at(size) || !fits_at(size + 1) || !fits_at(std::max<std::int64_t>(size - 1, 1))) return false;
  }
  return true;
}

bool OtherSizes::can_verify(const Shape& shape) {
  const auto [place, added] = verifiable_.try_emplace(shape);
  if (added)
    place->second =
        session_.op().why_invalid(shape).empty() && session_.has_room(shape) && session_.has_reference(shape);
  return place->second;
}

std::vector<Shape> OtherSizes::shapes_along(std::size_t dim, const Shape& base, const Recipe& recipe) {
  const Op& op = session_.op();
  const Recipe of_op{.dims = op.dims, .require = op.require};
  Shape shape = base;
  const auto allowed = [&](std::int64_t size) {
    shape[dim] = size;
    return of_op.allows(shape) && recipe.allows(shape) && can_verify(shape);
  };
  std::vector<Shape> shapes;
  for (const std::int64_t size : sizes_to_try(base[dim], allowed)) shapes.emplace_back(base)[dim] = size;
  return shapes;
}

void OtherSizes::try_shape(const Shape& shape, const std::vector<const Finalist*>& finalists, bool brief) {
  Worker& worker = *session_.workers().front();
  bool prepared = false;
  for (const Finalist* finalist : finalists) {
    const std::pair key(shape, finalist->measurement.fingerprint);
    if (outcomes_.contains(key) || unanswered_.contains(shape)) continue;
    try {
      if (!std::exchange(prepared, true)) {
        Problem problem = session_.problem(shape);
        problem.at_other_size = true;
        worker.prepare(problem);
      }
      outcomes_[key] = worker.verify(trial_of(*finalist, !brief));
    } catch (const NoReference&) {
      unanswered_.insert(shape);
    } catch (const PackerFailed& error) {
      outcomes_[key] = {Status::crash, error.what()};
    }
  }
}

// The last of the shapes is the ragged one, without which the dimension counts as not varied.
void OtherSizes::conclude(std::size_t dim, const std::vector<Shape>& shapes, Finalist& finalist) {
  const Op& op = session_.op();
  Measurement& result = finalist.measurement;
  Coverage& coverage = finalist.coverage;
  const std::int64_t bit = std::int64_t{1} << dim;
  for (const Shape& shape : shapes) {
    const auto found = outcomes_.find({shape, result.fingerprint});
    if (found == outcomes_.end()) continue;
    Outcome outcome = found->second;
    if (outcome.status == Status::ok) {
      result.reproducible = result.reproducible && outcome.reproducible;
      if (&shape == &shapes.back()) coverage.varied |= bit;
      continue;
    }
    outcome.message = fmt::format("at {}: {}", format_shape(shape), outcome.message);
    if (dim == op.dynamic) {
      judge(outcome, *session_.workers().front(), finalist);
      return;
    }
    coverage.broken |= outcome.transient ? 0 : bit;
    progress_.warn(result.variant.family + " along " + op.dims[dim],
                   fmt::format("{} is kept only at its tuned {}, because it fails {}", result.name(),
                               op.dims[dim], outcome.message));
    return;
  }
}

void OtherSizes::verify(const Shape& shape, std::vector<Finalist>& finalists, bool brief) {
  const Op& op = session_.op();
  if (!op.is_dynamic()) {
    for (Finalist& finalist : finalists) finalist.coverage = {.large = finalist.coverage.large};
    return;
  }
  std::vector<std::size_t> dims = {op.dynamic};
  for (std::size_t dim = 0; dim < shape.size() && !brief; ++dim) {
    if (dim != op.dynamic) dims.push_back(dim);
  }
  // The other dimensions are varied from the sizes tried of the dynamic one, which all its tuned sizes share.
  std::vector<std::vector<Shape>> bases(finalists.size(), {shape});
  for (const std::size_t dim : dims) {
    std::vector<std::vector<Shape>> shapes(finalists.size());
    std::map<Shape, std::vector<const Finalist*>> by_shape;
    for (std::size_t i = 0; i < finalists.size(); ++i) {
      Finalist& finalist = finalists[i];
      if (finalist.measurement.role != Role::candidate || finalist.measurement.status != Status::ok) continue;
      const Recipe& recipe = finalist.program.image.recipe;
      if (dim == op.dynamic)
        finalist.coverage = {takes_any_size(op, recipe, shape), 0, 0, finalist.coverage.large};
      shapes[i] = shapes_along(dim, bases[i].back(), recipe);
      // A kernel may have another path for small sizes of the dynamic dimension.
      if (const auto more =
              bases[i].size() > 1 ? shapes_along(dim, bases[i].front(), recipe) : std::vector<Shape>();
          !more.empty())
        shapes[i].insert(shapes[i].begin(), more.back());
      for (const Shape& other : shapes[i]) by_shape[other].push_back(&finalist);
    }
    for (const auto& [other, group] : by_shape) try_shape(other, group, brief);
    for (std::size_t i = 0; i < finalists.size(); ++i) {
      conclude(dim, shapes[i], finalists[i]);
      if (dim == op.dynamic && !shapes[i].empty() && !unanswered_.contains(shapes[i].back()))
        bases[i] = shapes[i];
    }
  }
  if (brief) outcomes_.clear();  // those checks were not all
}

}  // namespace tilebook

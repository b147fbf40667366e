// The few variants that together lose the least.
#include <algorithm>
#include <limits>
#include <numeric>

#include "reports/export/plan.hpp"

namespace tilebook::reports {
namespace {

using Losses = std::vector<std::vector<double>>;
using Rows = std::vector<std::size_t>;
constexpr double kNone = std::numeric_limits<double>::infinity();

std::vector<double> lowest_of(const Losses& losses, const Rows& rows) {
  std::vector<double> lowest(losses.front().size(), kNone);
  for (const std::size_t row : rows) {
    for (std::size_t column = 0; column < lowest.size(); ++column)
      lowest[column] = std::min(lowest[column], losses[row][column]);
  }
  return lowest;
}

// Adds the row that helps most, and gives the sum with it.
double add_best(const Losses& losses, Rows& rows) {
  const std::vector<double> lowest = lowest_of(losses, rows);
  std::pair<double, std::size_t> best{kNone, 0};
  for (std::size_t row = 0; row < losses.size(); ++row) {
    if (std::ranges::count(rows, row) != 0) continue;
    const double sum = std::inner_product(lowest.begin(), lowest.end(), losses[row].begin(), 0.0, std::plus(),
                                          [](double a, double b) { return std::min(a, b); });
    best = std::min(best, {sum, row});
  }
  rows.push_back(best.second);
  return best.first;
}

struct Subset {
  double sum = kNone;
  Rows rows;

  // Completes `others` by one row. True if that is better than this, which it then replaces.
  bool try_with(const Losses& losses, Rows others) {
    const double next = add_best(losses, others);
    if (next >= sum - 1e-12) return false;
    *this = {next, std::move(others)};
    return true;
  }
};

void try_all(const Losses& losses, std::size_t count, Rows& rows, Subset& best) {
  if (rows.size() + 1 == count) {
    best.try_with(losses, rows);
    return;
  }
  for (std::size_t row = rows.empty() ? 0 : rows.back() + 1; row + count - rows.size() <= losses.size();
       ++row) {
    rows.push_back(row);
    try_all(losses, count, rows, best);
    rows.pop_back();
  }
}

}  // namespace

std::vector<std::size_t> least_loss(const std::vector<std::vector<double>>& losses, std::size_t count) {
  constexpr double kAffordable = 3e8;  // comparisons
  count = std::min(count, losses.size());
  auto steps = static_cast<double>(losses.size() * (losses.front().size() + count));
  for (std::size_t i = 1; i < count; ++i)
    steps *= static_cast<double>(losses.size() - i) / static_cast<double>(i);

  Subset best;
  if (Rows rows; steps <= kAffordable) {
    try_all(losses, count, rows, best);
  } else {
    while (best.rows.size() < count) best.sum = add_best(losses, best.rows);
    for (std::size_t unchanged = 0, place = 0; unchanged < count; place = (place + 1) % count) {
      Rows others = best.rows;
      others.erase(others.begin() + static_cast<std::ptrdiff_t>(place));
      const bool better = best.try_with(losses, others);
      if (better)
        std::rotate(best.rows.begin() + static_cast<std::ptrdiff_t>(place), best.rows.end() - 1,
                    best.rows.end());
      unchanged = better ? 0 : unchanged + 1;
    }
  }
  std::ranges::sort(best.rows);
  return best.rows;
}

}  // namespace tilebook::reports

#include "db/lookup/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace tilebook::detail {
namespace {

constexpr std::size_t kLeastSeries = 3;
constexpr std::size_t kLeastRows = 40;
constexpr std::size_t kMostFitted = 256;  // rows, evenly spaced
constexpr int kIterations = 200;
constexpr double kWorstError = 0.12;  // the root mean square of the rows' errors

// The first terms are paid in turn. Then come a multiprocessor's and the memory's, and those two work at the
// same time.
constexpr std::size_t kFirstComputeTerm = 4;
constexpr std::size_t kFirstMemoryTerm = 9;

// A short list shows only where a variant is good. So an estimate is raised by this much for each doubling
// of the waves between the shape and the variant's nearest row.
constexpr double kFillDoubt = 0.08;

// Long calls hide a fixed cost, such as that of handing sums between blocks. So an estimate is also raised by
// this much for each doubling by which it is under the variant's shortest time.
constexpr double kShortDoubt = 0.04;

// Short calls hide a poor rate, such as that of too few loads in flight. So it is raised by this much for
// each doubling by which it is over the variant's longest time, times the share of that time which is fixed.
constexpr double kLongDoubt = 0.15;

// The share of the nearest row's error which is taken to be the variant's own.
constexpr double kOwnError = 0.5;

// Blocks that share a multiprocessor need each other to keep it busy. If they take several rounds, this share
// of the last round's empty places is taken to be lost. No short list shows it, as such variants do not win.
constexpr double kLostPlaces = 0.25;

double last_round_doubt(const Demand& demand) {
  const double rounds = demand.waves / demand.resident;
  return demand.resident > 1 && rounds > 1 ? kLostPlaces * (1 - (rounds / std::ceil(rounds))) : 0;
}

}  // namespace

CostModel::Terms CostModel::terms_of(const Demand& demand) noexcept {
  const double waves = std::ceil(demand.waves);
  const double operations = waves * demand.tile_volume;
  const double of_a_thread = std::ceil(waves / demand.resident) * demand.tile_volume / demand.threads;
  const double outputs = waves * demand.tile_height * demand.tile_width;
  return {1,
          outputs,
          outputs * (1 - (1 / demand.cluster)),
          demand.workspace_bytes,
          operations,
          operations / demand.tile_height,
          operations / demand.tile_width,
          of_a_thread,
          of_a_thread / demand.tile_height,
          demand.bytes * waves / demand.waves,
          demand.weight_reads};
}

// The 4-norm of the two parallel times is a maximum with a rounded corner.
double CostModel::time_of(const Terms& terms, Terms& slopes) const noexcept {
  double serial = 0, compute = 0, memory = 0;
  const auto parallel = [&](std::size_t i) -> double& { return i < kFirstMemoryTerm ? compute : memory; };
  for (std::size_t i = 0; i < kTerms; ++i)
    (i < kFirstComputeTerm ? serial : parallel(i)) += rates_[i] * terms[i];
  const double both = std::sqrt(std::hypot(compute * compute, memory * memory));
  for (std::size_t i = 0; i < kTerms; ++i) {
    const double share = i < kFirstComputeTerm ? 1 : parallel(i) / both;
    slopes[i] = terms[i] * share * share * share;
  }
  return serial + both;
}

// Multiplicative updates keep every rate positive, and settle where the relative errors balance.
void CostModel::fit_rates(std::span<const std::pair<Terms, double>> rows) {
  for (std::size_t i = 0; i < kTerms; ++i) {
    double most = 0;
    for (const auto& [terms, time_us] : rows) most = std::max(most, terms[i] / time_us);
    rates_[i] = most > 0 ? 0.25 / most : 0;
  }
  for (int iteration = 0; iteration < kIterations; ++iteration) {
    Terms wanted{}, given{}, slopes{};
    for (const auto& [terms, time_us] : rows) {
      const double modelled = time_of(terms, slopes);
      for (std::size_t i = 0; i < kTerms; ++i) {
        wanted[i] += slopes[i] / modelled * (time_us / modelled);
        given[i] += slopes[i] / modelled;
      }
    }
    for (std::size_t i = 0; i < kTerms; ++i) rates_[i] *= given[i] > 0 ? wanted[i] / given[i] : 1;
  }
}

std::optional<CostModel> CostModel::fit(std::span<const Series> all, std::size_t variants) {
  if (all.size() < kLeastSeries) return std::nullopt;
  std::vector<Witness> witnesses;
  std::vector<std::pair<Terms, double>> rows;
  for (const Series& series : all) {
    for (const TunedShape& point : series.points()) {
      for (const ShortlistRow& row : point.rows) {
        const std::optional<Demand> demand = row.variant->demand_of_tiles(point.shape);
        if (!demand) return std::nullopt;  // the model could never pick this variant
        witnesses.push_back({&row, std::log2(demand->waves), 0});
        rows.emplace_back(terms_of(row.variant->with_bytes(*demand, point.shape)), row.time_us);
      }
    }
  }
  if (rows.size() < kLeastRows) return std::nullopt;

  CostModel model;
  std::vector<std::pair<Terms, double>> fitted(std::min(rows.size(), kMostFitted));
  for (std::size_t i = 0; i < fitted.size(); ++i) fitted[i] = rows[i * rows.size() / fitted.size()];
  model.fit_rates(fitted);
  model.witnesses_.resize(variants);
  double squares = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    Terms slopes{};
    witnesses[i].error = std::log(rows[i].second / model.time_of(rows[i].first, slopes));
    squares += witnesses[i].error * witnesses[i].error;
    model.witnesses_[witnesses[i].row->variant->index()].push_back(witnesses[i]);
  }
  const bool explained = std::sqrt(squares / static_cast<double>(rows.size())) <= kWorstError;
  return explained ? std::optional(std::move(model)) : std::nullopt;
}

double CostModel::length_doubt(std::span<const Witness> rows, double time_us) const noexcept {
  const auto [shortest, longest] =
      std::ranges::minmax(rows | std::views::transform([](const Witness& row) { return row.row->time_us; }));
  if (time_us < shortest) return kShortDoubt * std::log2(shortest / time_us);
  return time_us > longest ? kLongDoubt * rates_[0] / longest * std::log2(time_us / longest) : 0;
}

std::optional<Estimate> CostModel::best(ShapeView shape) const noexcept {
  std::optional<Estimate> best;
  for (const std::vector<Witness>& rows : witnesses_) {
    const TableVariant& variant = *rows.front().row->variant;
    const std::optional<Demand> demand = variant.demand_of_tiles(shape);
    if (!demand) continue;
    const double fill = std::log2(demand->waves);
    const auto doubt = [&](const Witness& row) { return kFillDoubt * std::abs(fill - row.fill); };
    const Witness& nearest = *std::ranges::min_element(rows, {}, doubt);
    const double own = std::exp(kOwnError * nearest.error);
    const double raised = 1 + doubt(nearest) + last_round_doubt(*demand);
    Terms slopes{};
    // The rest can only add to this.
    if (best && time_of(terms_of(*demand), slopes) * own * raised >= best->time_us) continue;
    const double modelled = time_of(terms_of(variant.with_bytes(*demand, shape)), slopes) * own;
    const double time_us = modelled * (raised + length_doubt(rows, modelled));
    if ((!best || time_us < best->time_us) && variant.takes(shape)) best = {nearest.row, time_us};
  }
  return best;
}

}  // namespace tilebook::detail

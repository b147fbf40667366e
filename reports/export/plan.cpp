#include "reports/export/plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "db/store/store.hpp"
#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

using detail::Estimate;
using detail::Series;
using detail::TableData;
using detail::TableVariant;
using detail::TunedShape;

// Up to here every size is looked at; above, a tuned size's variant serves the sizes below it.
constexpr std::int64_t kLargestExamined = 16384;

// A loss is the logarithm of a ratio of times. This one outweighs any, so covering every shape comes first.
constexpr double kUncovered = 1e6;

// What one variant would do on one tuned shape.
struct Cell {
  const TableVariant* variant = nullptr;
  double loss = kUncovered;
  double time_us = 0;  // 0 unless it was measured
};

Cell winner_of(const TunedShape& point) {
  return {point.rows.front().variant, 0, point.rows.front().time_us};
}

// A short list has few of the variants, but the sweep timed most of the others too.
class Evidence {
 public:
  explicit Evidence(const TableData& data) : data_(data), book_(data.path(), Store::Mode::read) {
    std::set<const TableVariant*> seen;
    for (const Series& series : data.series()) {
      const std::size_t before = seen.size();
      for (const TunedShape& point : series.points()) {
        for (const detail::ShortlistRow& row : point.rows) seen.insert(row.variant);
      }
      if (seen.size() > before) homes_.push_back(&series);
    }
  }

  // By variant.
  std::vector<Cell> cells(const Series& series, const TunedShape& point) {
    const detail::Section& table = data_.section();
    std::map<VariantName, double> timed;  // 0 for a failure
    for (const Measurement& result : book_.latest(Key{.op = table.op,
                                                      .shape = format_shape(point.shape),
                                                      .device = table.device,
                                                      .cache = table.cache,
                                                      .traits = table.traits,
                                                      .inputs = table.inputs,
                                                      .calls = table.calls,
                                                      .layout = table.layout}))
      timed[result.variant] = result.timing.median;
    const double best_us = winner_of(point).time_us;
    const auto loss = [&](double time_us) {
      return time_us > best_us ? std::min(std::log(time_us / best_us), 100.0) : 1e-9;
    };

    std::vector<double> guessed(data_.variants().size(), kUncovered);
    const auto guess_from = [&](const Series& source) {
      for (const Estimate& estimate : source.all(point.shape))
        guessed[estimate.row->variant->index()] = loss(estimate.time_us);
    };
    for (const Series* home : homes_) guess_from(*home);
    guess_from(series);
    std::vector<Cell> cells;
    for (const TableVariant& variant : data_.variants()) {
      Cell& cell = cells.emplace_back(Cell{&variant});
      if (!variant.takes(point.shape)) continue;
      const auto found = timed.find(variant.row().name);
      if (found == timed.end()) {
        cell.loss = guessed[variant.index()];
      } else if (found->second > 0) {
        cell = {&variant, loss(found->second), found->second};
      }
    }
    for (const detail::ShortlistRow& row : point.rows) {
      cells[row.variant->index()] = {row.variant, loss(row.time_us), row.time_us};
    }
    cells[winner_of(point).variant->index()].loss = 0;
    return cells;
  }

 private:
  const TableData& data_;
  Store book_;
  std::vector<const Series*> homes_;  // enough to have every variant in one
};

class Planner {
 public:
  Planner(const Table& table, std::size_t max_variants)
      : plan_{table}, data_(plan_.data()), limit_(max_variants) {
    if (data_.tuned().empty())
      throw NotInBook(data_.path() + " has no winner of " + data_.section().op +
                      " that can be exported with these options");
    if (data_.section().dims.empty())
      throw Error(
          data_.section().op +
          " has no dimension to choose by, so there is nothing to export; `tuner best` names its winner");
  }

  ExportPlan plan() {
    std::ranges::transform(data_.tuned(), std::back_inserter(assigned_), winner_of);
    for (const Cell& cell : assigned_) index_of(cell.variant);
    const std::size_t winners = plan_.variants.size();
    if (limit_ != 0 && winners > limit_) keep_fewer();
    for (const Series& series : data_.series()) add_rules(series);
    conclude(assigned_.size());
    if (limit_ != 0) plan_.summary += describe_loss(winners);
    return plan_;
  }

  ExportPlan plan_for(const std::vector<Shape>& shapes) {
    const detail::Section& section = data_.section();
    std::map<Shape, Shape> ordered;  // as the rules are
    for (const Shape& shape : shapes) {
      if (shape.size() != section.dims.size()) {
        throw Error(fmt::format("{} cannot take the shape {}: its shapes are {}", section.op,
                                format_shape(shape), join(section.dims, "x")));
      }
      ordered.emplace(dynamic_last(shape, section.dynamic), shape);
    }
    std::size_t tuned = 0;
    for (const auto& [order, shape] : ordered) {
      const std::optional<Choice> choice = data_.best(shape, false);
      if (!choice) {
        throw NotInBook(fmt::format("{} has no variant of {} for {} in the layout {}; sweep that shape",
                                    data_.path(), section.op, format_shape(shape), section.layout));
      }
      plan_.rules.push_back(
          {shape, index_of(TableData::row_of(*choice).variant), choice->exact() ? choice->time_us() : 0});
      tuned += choice->exact() ? 1 : 0;
    }
    conclude(tuned);
    if (tuned < ordered.size()) plan_.summary += fmt::format(" and {} guessed", ordered.size() - tuned);
    return plan_;
  }

 private:
  void conclude(std::size_t tuned_shapes) {
    for (const TableVariant* variant : plan_.variants) {
      for (const detail::ProgramRow* row : {variant->row().program, variant->row().packer}) {
        if (row != nullptr && !row->is_intact())
          throw Error(data_.path() + " is damaged: a program does not match its hash");
      }
    }
    plan_.summary =
        fmt::format("{} variant{} for {} tuned shape{}", plan_.variants.size(),
                    plan_.variants.size() == 1 ? "" : "s", tuned_shapes, tuned_shapes == 1 ? "" : "s");
  }

  std::size_t index_of(const TableVariant* variant) {
    const auto [place, added] = places_.try_emplace(variant, plan_.variants.size());
    if (added) plan_.variants.push_back(variant);
    return place->second;
  }

  void keep_fewer() {
    Evidence evidence(data_);
    std::vector<std::vector<double>> losses(data_.variants().size());
    for (const Series& series : data_.series()) {
      for (const TunedShape& point : series.points()) {
        for (const Cell& cell : evidence.cells(series, point))
          losses[cell.variant->index()].push_back(cell.loss);
      }
    }
    const std::vector<std::size_t> kept = least_loss(losses, limit_);
    plan_.variants.clear();
    places_.clear();
    auto cell = assigned_.begin();
    for (const Series& series : data_.series()) {
      for (const TunedShape& point : series.points()) {
        const std::vector<Cell> cells = evidence.cells(series, point);
        *cell = cells[std::ranges::min(kept, {}, [&](std::size_t row) { return cells[row].loss; })];
        if (cell->loss >= kUncovered) {
          throw Error(fmt::format("--max-variants {} is too few: the best such set has no variant for {}",
                                  limit_, format_shape(point.shape)));
        }
        index_of((cell++)->variant);
      }
    }
  }

  // `above` is the variant of the next tuned size. Null if no exported variant is known to suit the shape.
  const TableVariant* between(const Series& series, ShapeView shape, const Cell& above) {
    if (above.loss > 0 && above.variant->takes(shape))
      return above.variant;  // the short lists know nothing of it
    std::vector<Estimate> estimates = series.all(shape);
    std::ranges::stable_sort(estimates, {}, &Estimate::time_us);
    for (const Estimate& estimate : estimates) {
      if (places_.contains(estimate.row->variant)) return estimate.row->variant;
    }
    return estimates.empty() || (limit_ != 0 && places_.size() >= limit_) ? nullptr
                                                                          : estimates.front().row->variant;
  }

  void add_rules(const Series& series) {
    const std::size_t dynamic = data_.section().dynamic;
    const std::size_t first = plan_.rules.size();
    const auto add = [&](const Shape& shape, const TableVariant* variant, double time_us) {
      const ExportRule rule{shape, index_of(variant), time_us};
      const bool extends = plan_.rules.size() > first && plan_.rules.back().time_us == 0 &&
                           plan_.rules.back().variant == rule.variant;
      (extends ? plan_.rules.back() : plan_.rules.emplace_back()) = rule;
    };
    Shape shape(series.points().front().shape.begin(), series.points().front().shape.end());
    std::int64_t& size = shape[dynamic] = 0;
    for (const TunedShape& point : series.points()) {
      const Cell& cell = assigned_[&point - data_.tuned().data()];
      while (size < kLargestExamined) {
        ++size;
        if (size >= point.shape[dynamic]) break;
        if (const TableVariant* variant = between(series, shape, cell)) add(shape, variant, 0);
      }
      size = point.shape[dynamic];
      add(shape, cell.variant, cell.time_us);
    }
  }

  std::string describe_loss(std::size_t winners) const {
    double sum = 0;
    for (const Cell& cell : assigned_) sum += cell.loss;
    const auto worst = std::ranges::max_element(assigned_, {}, &Cell::loss);
    const auto estimated = std::ranges::count(assigned_, 0.0, &Cell::time_us);
    return fmt::format(
        "; against their {} winner{} this loses {:.1f} % (geometric mean) and at worst {:.1f} %, on {}{}",
        winners, winners == 1 ? "" : "s", 100 * std::expm1(sum / static_cast<double>(assigned_.size())),
        100 * std::expm1(worst->loss), format_shape(data_.tuned()[worst - assigned_.begin()].shape),
        estimated == 0 ? "" : fmt::format("; {} of the times are estimates", estimated));
  }

  ExportPlan plan_;
  const TableData& data_;
  std::size_t limit_;
  std::vector<Cell> assigned_;  // by tuned shape
  std::map<const TableVariant*, std::size_t> places_;
};

}  // namespace

ExportPlan plan_export(const Table& table, std::size_t max_variants) {
  return Planner(table, max_variants).plan();
}

ExportPlan plan_export(const Table& table, const std::vector<Shape>& shapes) {
  return Planner(table, 0).plan_for(shapes);
}

}  // namespace tilebook::reports

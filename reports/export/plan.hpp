// Which variants an export holds, and which of them runs for each shape.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "db/lookup/table_data.hpp"

namespace tilebook::reports {

/// One variant for a run of dynamic sizes: from just above the rule before it, if that has the same other
/// dimensions, up to `last`.
struct ExportRule {
  Shape last;
  std::size_t variant = 0;
  double time_us = 0;  // above 0 if `last` was tuned and this variant was timed on it
};

/// A shape, or its dimensions, in the order by which rules are sorted.
template <class Item>
std::vector<Item> dynamic_last(std::vector<Item> items, std::size_t dynamic) {
  const auto place = items.begin() + static_cast<std::ptrdiff_t>(dynamic);
  std::rotate(place, place + 1, items.end());
  return items;
}

struct ExportPlan {
  Table table;  // keeps the variants alive
  std::vector<const detail::TableVariant*> variants;
  std::vector<ExportRule> rules;  // by the other dimensions, then the dynamic one
  std::string summary;            // one line: how many variants, and what leaving others out costs
  bool default_stream = false;    // the code takes no stream, and launches everything on the default one

  const detail::TableData& data() const { return detail::TableData::of(table); }
  const detail::Section& section() const { return data().section(); }
};

/// With `max_variants` above 0, it keeps those whose geometric mean over the tuned shapes is least.
ExportPlan plan_export(const Table& table, std::size_t max_variants);

/// Holds just the table's choice for each of these shapes. Throws if it has none for one.
ExportPlan plan_export(const Table& table, const std::vector<Shape>& shapes);

/// Of the rows of `losses`, the `count` whose smallest values, column by column, have the least sum. It tries
/// every subset where they are few, and else improves a greedy choice by swaps.
std::vector<std::size_t> least_loss(const std::vector<std::vector<double>>& losses, std::size_t count);

}  // namespace tilebook::reports

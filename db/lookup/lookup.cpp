// The public classes, and the choice of a table's device and layout.
#include <algorithm>
#include <cmath>
#include <set>
#include <tilebook/lookup.hpp>

#include "db/format/key.hpp"
#include "db/lookup/table_data.hpp"
#include "variants/core/fork.hpp"
#include "variants/core/text.hpp"
#include "variants/core/traits.hpp"

namespace tilebook {
namespace {

using detail::Section;
using detail::ShortlistRow;
using Sections = std::vector<const Section*>;

Sections all_of(const detail::Snapshot& snapshot) {
  Sections sections;
  for (const Section& section : snapshot.sections) sections.push_back(&section);
  return sections;
}

Sections where(Sections sections, std::string Section::* field, std::string_view value) {
  std::erase_if(sections, [&](const Section* section) { return section->*field != value; });
  return sections;
}

std::vector<std::string> values_of(const Sections& sections, std::string Section::* field) {
  std::set<std::string> values;
  for (const Section* section : sections) values.insert(section->*field);
  return {values.begin(), values.end()};
}

const ShortlistRow* winner_of(const std::vector<ShortlistRow>& list, const TableOptions& options) {
  const auto winner = std::ranges::find_if(list, [&](const ShortlistRow& row) { return row.meets(options); });
  return winner == list.end() ? nullptr : &*winner;
}

// By the shapes that each covers, imported ones last, then by the geometric mean over those that both do,
// then by name. Times of different numbers of calls are not compared: the least known number comes first.
bool serves_better(const Section& a, const Section& b, const TableOptions& options) {
  const auto merit = [&](const Section& section) {
    std::array<std::int64_t, 4> counts{0, 0, section.calls != Key::kUnknownCalls ? 1 : 0, -section.calls};
    for (const auto& [shape, list] : section.lists) {
      if (const ShortlistRow* winner = winner_of(list, options)) ++counts[winner->is_foreign() ? 1 : 0];
    }
    return counts;
  };
  if (const auto order = merit(a) <=> merit(b); std::is_neq(order)) return std::is_gt(order);
  double log_ratio = 0;
  for (const auto& [shape, list] : a.lists) {
    const auto other = b.lists.find(shape);
    const ShortlistRow* ours = winner_of(list, options);
    const ShortlistRow* theirs = other == b.lists.end() ? nullptr : winner_of(other->second, options);
    if (ours != nullptr && theirs != nullptr) log_ratio += std::log(ours->time_us / theirs->time_us);
  }
  return log_ratio != 0 ? log_ratio < 0 : std::tie(a.layout, a.device) < std::tie(b.layout, b.device);
}

std::string_view text_param(std::string_view params, std::string_view axis) noexcept {
  while (!params.empty()) {
    const std::string_view setting = params.substr(0, params.find(','));
    if (setting.starts_with(axis) && setting.substr(axis.size()).starts_with('='))
      return setting.substr(axis.size() + 1);
    params.remove_prefix(std::min(setting.size() + 1, params.size()));
  }
  return {};
}

}  // namespace

const std::string& Choice::family() const noexcept { return row_->name.family; }
const std::string& Choice::params() const noexcept { return row_->name.params; }
const std::string& Choice::origin() const noexcept { return row_->origin; }
bool Choice::provisional() const noexcept { return row_->provisional; }
bool Choice::stale() const noexcept { return row_->stale; }
bool Choice::reproducible() const noexcept { return row_->reproducible; }

std::string_view Choice::param_text(std::string_view axis) const noexcept {
  return text_param(params(), axis);
}
std::int64_t Choice::param(std::string_view axis) const { return detail::integer_param(params(), axis); }

std::string detail::how_to_tune(std::string_view op, std::string_view shape, const TableOptions& options) {
  std::string command = "tuner sweep --op " + std::string(op) + " --shape " + std::string(shape);
  const auto add = [&](const char* flag, const std::string& value) {
    if (!value.empty()) command += flag + value;
  };
  add(" --trait ", options.traits);
  add(" --inputs ", options.inputs);
  add(" --layout ", options.layout);
  add(" --cache ", options.cache == "cold" ? "" : options.cache);
  add(" --calls ", options.calls > 1 ? std::to_string(options.calls) : "");
  return "; tune with `" + command + "`";
}

std::int64_t detail::integer_param(std::string_view params, std::string_view axis) {
  const std::string_view text = text_param(params, axis);
  if (text == "true" || text == "false") return text == "true" ? 1 : 0;
  if (const auto value = parse_integer(text)) return *value;
  throw Error("the variant " + quote(params) +
              (text.empty() ? " has no axis " : " has a name, not a number, for ") + quote(axis));
}

std::optional<Choice> Table::best(std::span<const std::int64_t> shape) const noexcept {
  return data_->best(shape, true);
}
const std::string& Table::op() const noexcept { return data_->section().op; }
const std::string& Table::layout() const noexcept { return data_->section().layout; }
const std::string& Table::cache() const noexcept { return data_->section().cache; }
const std::string& Table::traits() const noexcept { return data_->section().traits; }
const std::string& Table::inputs() const noexcept { return data_->section().inputs; }
const std::string& Table::device() const noexcept { return data_->section().device; }
const std::vector<std::string>& Table::dims() const noexcept { return data_->section().dims; }

std::vector<Shape> Table::shapes() const {
  std::vector<Shape> shapes;
  for (const detail::TunedShape& point : data_->tuned())
    shapes.emplace_back(point.shape.begin(), point.shape.end());
  return shapes;
}

Book Book::open(const std::string& path) {
  const ForkGuard guard;  // SQLite has locks of its own
  return Book(detail::read_snapshot(path));
}

const std::string& Book::path() const noexcept { return snapshot_->path; }

std::vector<std::string> Book::ops() const { return values_of(all_of(*snapshot_), &Section::op); }

std::vector<std::string> Book::devices(std::string_view op) const {
  return values_of(op.empty() ? all_of(*snapshot_) : where(all_of(*snapshot_), &Section::op, op),
                   &Section::device);
}

std::vector<std::string> Book::layouts(std::string_view op, std::string_view device,
                                       std::string_view cache) const {
  const Sections of_device = where(where(all_of(*snapshot_), &Section::op, op), &Section::device, device);
  return values_of(where(of_device, &Section::cache, cache), &Section::layout);
}

Table Book::table(std::string_view op, std::string_view device, const TableOptions& options) const {
  Sections left = all_of(*snapshot_);
  std::string asked;
  const auto narrow = [&](const char* words, std::string Section::* field, std::string_view value) {
    asked += words + quote(value);
    const std::vector<std::string> there = values_of(left, field);
    left = where(left, field, value);
    if (!left.empty()) return;
    throw NotInBook(
        path() + " has no winners" + asked + (there.empty() ? "" : "; it has " + join(there, ", ")) +
        detail::how_to_tune(op, "SHAPE", options) +
        (field == &Section::device
             ? ", or take those of a card of the same architecture with fallback_arch (--same-arch)"
             : ""));
  };

  narrow(" for ", &Section::op, op);
  if (options.fallback_arch.empty() || !where(left, &Section::device, device).empty()) {
    narrow(" on ", &Section::device, device);
  } else {
    asked += " on " + quote(device);
    narrow(" or another ", &Section::arch, options.fallback_arch);
  }
  const Section& some = *left.front();
  // The op may have got a trait since the book was written.
  for (const auto& [name, value] : parse_traits(options.traits)) {
    if (parse_traits(some.default_traits).contains(name)) continue;
    throw NotInBook(path() + " has no winners" + asked + ": there is no trait " + quote(name) + " in it" +
                    (some.default_traits.empty() ? "" : ", whose defaults are " + some.default_traits) +
                    detail::how_to_tune(op, "SHAPE", options));
  }
  if (const std::string traits = complete_traits(options.traits, some.default_traits); !traits.empty())
    narrow(" with the traits ", &Section::traits, traits);
  const std::string inputs = options.inputs == some.first_inputs ? "" : options.inputs;
  if (where(left, &Section::inputs, inputs).empty()) {
    std::vector<std::string> there = values_of(left, &Section::inputs);
    std::ranges::replace(there, "", some.first_inputs.empty() ? "the op's first" : some.first_inputs);
    throw NotInBook(path() + " has no winners" + asked + " that were timed on the inputs " +
                    quote(inputs.empty() ? some.first_inputs : inputs) + "; it has " + join(there, ", ") +
                    detail::how_to_tune(op, "SHAPE", options));
  }
  left = where(left, &Section::inputs, inputs);
  narrow(" with the cache mode ", &Section::cache, options.cache);
  std::erase_if(left, [&](const Section* section) {
    return options.calls != 0 && section->calls != options.calls && section->calls != Key::kUnknownCalls;
  });
  if (left.empty())
    throw NotInBook(path() + " has no winners" + asked + " and " + std::to_string(options.calls) + " calls" +
                    detail::how_to_tune(op, "SHAPE", options));
  if (!options.layout.empty()) narrow(" in the layout ", &Section::layout, options.layout);
  const Section* section = *std::ranges::min_element(
      left, [&](const Section* a, const Section* b) { return serves_better(*a, *b, options); });
  return Table(std::make_shared<detail::TableData>(snapshot_, *section, device, options));
}

}  // namespace tilebook

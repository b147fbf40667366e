#include "reports/analysis/results.hpp"

#include <algorithm>
#include <deque>
#include <set>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "reports/analysis/extent.hpp"
#include "reports/analysis/old_sources.hpp"
#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

std::size_t digest(std::string_view bytes) {
  return bytes.empty() ? 0 : std::hash<std::string_view>()(bytes);
}

// Gives each distinct list of strings a number, from 0.
class Numbering {
 public:
  // The number, and whether it is new.
  std::pair<int, bool> operator()(std::initializer_list<std::string_view> parts) {
    key_.clear();
    for (const std::string_view part : parts) key_.append(part).push_back('\0');
    const auto [place, added] = numbers_.try_emplace(key_, static_cast<int>(numbers_.size()));
    return {place->second, added};
  }

 private:
  std::string key_;
  std::unordered_map<std::string, int> numbers_;
};

struct Setting {
  std::string_view axis;
  std::string_view value;
};

// Imported values may hold commas, so a piece that sets nothing belongs to the value before it.
std::vector<Setting> read_settings(std::string_view params) {
  std::vector<Setting> settings;
  settings.reserve(std::ranges::count(params, ',') + 1);
  for (const std::string_view piece : split(params, ',')) {
    if (const std::size_t sign = piece.find('='); sign != std::string_view::npos && sign > 0) {
      settings.push_back({piece.substr(0, sign), piece.substr(sign + 1)});
    } else if (settings.empty()) {
      settings.push_back({"", piece});
    } else {
      settings.back().value = {settings.back().value.begin(), piece.end()};
    }
  }
  return settings;
}

struct Row {
  Result result;
  std::int64_t created = 0;
  std::string id;
  std::size_t build = 0;
  std::int64_t fingerprint = 0;

  bool is_newer(const Row* other) const {
    return other == nullptr || std::tie(created, id) > std::tie(other->created, other->id);
  }
};

// What matters of one variant's rows in one key.
struct History {
  Row* newest = nullptr;
  Row* newest_final = nullptr;
  Row* winner = nullptr;
};

class GroupReader {
 public:
  GroupReader(Store& book, const OldSources& old_sources, std::string layout)
      : book_(book), old_sources_(old_sources), layout_(std::move(layout)) {}

  // The keys differ only in their layouts.
  void read_shape(std::span<const Workload> keys) {
    group_.shapes.push_back({keys.front()});
    for (const Workload& key : keys) read(key);
    Key all_layouts = keys.front();
    all_layouts.layout.clear();
    std::vector<FamilySpace> spaces = book_.spaces(all_layouts);
    if (!spaces.empty() && spaces.front().updated > last_swept_) {
      last_swept_ = spaces.front().updated;
      const std::vector<std::string_view> folders = split(spaces.front().folders, '\n');
      group_.kernel_folders = {folders.begin(), folders.end()};
    }
    std::erase_if(spaces, [&](const FamilySpace& space) { return !is_wanted(space.layout); });
    count_extents(group_, spaces);
  }

  Group take() { return std::move(group_); }

 private:
  bool is_wanted(const std::string& layout) const { return layout_.empty() || layout == layout_; }

  void read(const Workload& key) {
    const bool with_candidates = is_wanted(key.layout);
    const auto typical_times = book_.typical_times(key);
    withdrawn_ = book_.withdrawn_programs(key);
    const std::optional<Finalist> winner = book_.winner(key);
    std::deque<Row> rows;
    book_.for_each_measurement(key, [&](const Measurement& measurement) {
      if (!with_candidates && measurement.role == Role::candidate) return;
      Row& row = rows.emplace_back(read_row(measurement));
      row.result.stale =
          row.result.stale || old_sources_.contains(key, measurement.variant.family, measurement.source_hash);
      if (const auto times = typical_times.find(row.id); times != typical_times.end()) {
        for (const auto& [inputs, time_us] : times->second)
          row.result.typical_times.push_back({inputs, time_us});
      }
      histories_.resize(group_.variants.size());
      History& history = histories_[row.result.variant];
      if (winner && row.id == winner->measurement.id) {
        history.winner = &row;
        row.result.winner = true;
        row.result.provisional = winner->provisional;
        row.result.stale = row.result.stale || winner->stale;
      }
      if (row.result.final_id != 0 && row.is_newer(history.newest_final)) history.newest_final = &row;
      if (row.is_newer(history.newest)) history.newest = &row;
    });
    ShapeResults& shape = group_.shapes.back();
    shape.measurements += std::ssize(rows);
    shape.results.reserve(shape.results.size() + rows.size());
    for (const Row& row : rows) keep(std::exchange(histories_[row.result.variant], {}));
  }

  // Every wrong program is barred, but one that only ever failed has nothing to be withdrawn from.
  bool is_withdrawn(const History& history) const {
    const Row& newest = *history.newest;
    if (newest.result.status == Status::withdrawn) return true;
    const auto failed = withdrawn_.find(newest.fingerprint);
    return failed != withdrawn_.end() && failed->second > newest.created &&
           (newest.result.ok() || history.newest_final != nullptr);
  }

  void keep(const History& history) {
    if (history.newest == nullptr) return;
    std::vector<Result>& results = group_.shapes.back().results;
    Row& newest = *history.newest;
    newest.result.withdrawn = !newest.result.winner && is_withdrawn(history);
    if (history.winner != nullptr) {
      results.push_back(history.winner->result);
      if (history.winner->build != newest.build) results.push_back(std::move(newest.result));
      return;
    }
    const bool use_final = newest.result.ok() && group_.family(newest.result).role != Role::candidate &&
                           history.newest_final != nullptr && history.newest_final->result.ok() &&
                           history.newest_final->build == newest.build;
    results.push_back(std::move(use_final ? history.newest_final->result : newest.result));
  }

  Row read_row(const Measurement& m) {
    const Result result{.variant = variant_number(m),
                        .source = source_number(m),
                        .status = m.status,
                        .time = m.timing.interval(),
                        .registers = m.registers,
                        .shared_bytes = m.shared_bytes,
                        .spill_bytes = m.spill_bytes,
                        .seconds = m.created / 1'000'000,
                        .identity = digest(m.identity),
                        .final_id = digest(m.final_id),
                        .stale = m.stale,
                        .reproducible = m.reproducible,
                        .message = m.message};
    return {result, m.created, m.id, digest(m.build), m.fingerprint};
  }

  int source_number(const Measurement& m) {
    const auto [number, added] = sources_({m.driver, m.compiler, m.source_hash, m.origin});
    if (added) group_.sources.push_back({m.driver, m.compiler, m.source_hash, m.origin});
    return number;
  }

  int variant_number(const Measurement& m) {
    const auto [number, added] =
        variants_({m.layout, m.variant.family, kRoleNames[static_cast<int>(m.role)], m.variant.params});
    if (!added) return number;
    const std::vector<Setting> settings = read_settings(m.variant.params);
    MeasuredVariant& variant = group_.variants.emplace_back(MeasuredVariant{family_number(m, settings)});
    variant.values.reserve(settings.size());
    for (std::size_t axis = 0; axis < settings.size(); ++axis) {
      variant.values.push_back(value_number(variant.family, axis, settings[axis].value));
    }
    return number;
  }

  int value_number(int family, std::size_t axis, std::string_view value) {
    constexpr std::size_t kFew = 16;  // most axes have no more, and a look through them beats a hash
    std::vector<std::string>& values = group_.families[family].axes[axis].values;
    for (std::size_t i = 0; i < std::min(values.size(), kFew); ++i) {
      if (values[i] == value) return static_cast<int>(i);
    }
    const auto [number, added] = values_[family][axis]({value});
    if (added) values.emplace_back(value);
    return number;
  }

  int family_number(const Measurement& m, const std::vector<Setting>& settings) {
    std::string axes;
    for (const Setting& setting : settings) axes.append(setting.axis).push_back(',');
    const auto [number, added] =
        families_({m.layout, m.variant.family, kRoleNames[static_cast<int>(m.role)], axes});
    if (!added) return number;
    MeasuredFamily family{m.variant.family, m.layout, m.role};
    for (const Setting& setting : settings) family.axes.push_back({std::string(setting.axis)});
    group_.families.push_back(std::move(family));
    values_.emplace_back(settings.size());
    return number;
  }

  Store& book_;
  const OldSources& old_sources_;
  std::string layout_;
  std::int64_t last_swept_ = 0;
  std::map<std::int64_t, std::int64_t> withdrawn_;  // of the key that is being read
  Group group_;
  std::vector<History> histories_;  // by variant, and empty between keys
  Numbering families_, variants_, sources_;
  std::vector<std::vector<Numbering>> values_;  // by family and axis
};

}  // namespace

const TypicalTime* Result::depends_on_data() const {
  const auto slowest = std::ranges::max_element(typical_times, {}, &TypicalTime::time_us);
  return slowest != typical_times.end() && slowest->time_us > time.median * kDataDependent ? &*slowest
                                                                                           : nullptr;
}

bool Group::is_shipped(const ShapeResults& shape) const {
  return std::ranges::all_of(
      shape.results, [&](const Result& result) { return sources[result.source].origin == "shipped"; });
}

std::string Group::variant_name(int variant) const {
  const MeasuredFamily& owner = families[variants[variant].family];
  std::string name = owner.name;
  for (std::size_t i = 0; i < owner.axes.size(); ++i) {
    const MeasuredFamily::Axis& axis = owner.axes[i];
    name += (i == 0 ? ":" : ",") + axis.name + (axis.name.empty() ? "" : "=") +
            axis.values[variants[variant].values[i]];
  }
  return name;
}

std::vector<Group> read_groups(Store& book, const Scope& scope) {
  const auto workload_of = [](const Workload& key) { return std::tuple(group_of(key), key.shape); };
  std::set<decltype(workload_of({}))> workloads;
  for (const Workload& key : select_keys(book, scope)) workloads.insert(workload_of(key));
  std::vector<Workload> keys = select_keys(book, {});
  std::erase_if(keys, [&](const Workload& key) { return !workloads.contains(workload_of(key)); });

  const OldSources old_sources(book);
  std::vector<Group> groups;
  for (auto key = keys.begin(); key != keys.end();) {
    GroupReader reader(book, old_sources, scope.layout);
    for (const auto group = group_of(*key); key != keys.end() && group_of(*key) == group;) {
      const auto end = std::find_if(
          key, keys.end(), [&](const Workload& next) { return workload_of(next) != workload_of(*key); });
      reader.read_shape({key, end});
      key = end;
    }
    groups.push_back(reader.take());
  }
  return groups;
}

}  // namespace tilebook::reports

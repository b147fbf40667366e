#include "reports/results.hpp"

#include <algorithm>
#include <deque>
#include <set>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

// The view `results` asks the index twice more for each row, and the index's own order jumps all over the
// file. This reads a key's rows once, in the order in which they lie.
constexpr std::string_view kRowsOfKey =
    "SELECT family, params, role, created, id, build, status, message, time_us, low_us, high_us, "
    "ifnull(registers, -1), ifnull(shared_bytes, -1), ifnull(spill_bytes, -1), reproducible, identity, "
    "final_id, driver, compiler, source_hash, origin, stale FROM measurements "
    "WHERE rowid IN (SELECT rowid FROM measurements WHERE key_id = ?)";

enum Column {
  kFamily,
  kParams,
  kRole,
  kCreated,
  kId,
  kBuild,
  kStatus,
  kMessage,
  kTime,
  kLow,
  kHigh,
  kRegisters,
  kShared,
  kSpills,
  kReproducible,
  kIdentity,
  kFinal,
  kDriver,
  kCompiler,
  kSourceHash,
  kOrigin,
  kStale
};

template <class Enum, std::size_t kCount>
Enum enum_named(const std::string_view (&names)[kCount], std::string_view name, Enum otherwise) {
  const auto* found = std::ranges::find(names, name);
  return found == std::end(names) ? otherwise : static_cast<Enum>(found - names);
}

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
  explicit GroupReader(sql::Database& book)
      : rows_(book.prepare(kRowsOfKey)),
        winner_(book.prepare(
            "SELECT measurement, provisional, stale FROM shortlist WHERE key_id = ? AND rank = 0")) {}

  void read(const KeyRow& key, bool with_candidates) {
    if (group_.shapes.empty() || group_.shapes.back().workload.shape != key.shape) {
      group_.shapes.push_back({key});
    }
    const bool has_winner = winner_.with(key.id).next();
    std::deque<Row> rows;
    for (rows_.with(key.id); rows_.next();) {
      if (!with_candidates && rows_.view(kRole) == "candidate") continue;
      Row& row = rows.emplace_back(read_row(key.layout));
      histories_.resize(group_.variants.size());
      History& history = histories_[row.result.variant];
      if (has_winner && row.id == winner_.view(0)) {
        history.winner = &row;
        row.result.winner = true;
        row.result.provisional = winner_.integer(1) != 0;
        row.result.stale = winner_.integer(2) != 0;
      }
      if (row.result.final_id != 0 && row.is_newer(history.newest_final)) history.newest_final = &row;
      if (row.is_newer(history.newest)) history.newest = &row;
    }
    ShapeResults& shape = group_.shapes.back();
    shape.measurements += std::ssize(rows);
    shape.results.reserve(shape.results.size() + rows.size());
    for (const Row& row : rows) keep(std::exchange(histories_[row.result.variant], {}));
  }

  Group take() { return std::move(group_); }

 private:
  void keep(const History& history) {
    if (history.newest == nullptr) return;
    std::vector<Result>& results = group_.shapes.back().results;
    Row& newest = *history.newest;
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

  Row read_row(const std::string& layout) {
    const auto small = [&](Column column) { return static_cast<int>(rows_.integer(column)); };
    return {{.variant = variant_number(layout),
             .source = source_number(),
             .status = enum_named(kStatusNames, rows_.view(kStatus), Status::crash),
             .time = {rows_.real(kTime), rows_.real(kLow), rows_.real(kHigh)},
             .registers = small(kRegisters),
             .shared_bytes = small(kShared),
             .spill_bytes = small(kSpills),
             .seconds = rows_.integer(kCreated) / 1'000'000,
             .identity = digest(rows_.view(kIdentity)),
             .final_id = digest(rows_.view(kFinal)),
             .stale = rows_.integer(kStale) != 0,
             .reproducible = rows_.integer(kReproducible) != 0,
             .message = rows_.text(kMessage)},
            rows_.integer(kCreated),
            rows_.text(kId),
            digest(rows_.view(kBuild))};
  }

  int source_number() {
    const auto [number, added] =
        sources_({rows_.view(kDriver), rows_.view(kCompiler), rows_.view(kSourceHash), rows_.view(kOrigin)});
    if (added) {
      group_.sources.push_back(
          {rows_.text(kDriver), rows_.text(kCompiler), rows_.text(kSourceHash), rows_.text(kOrigin)});
    }
    return number;
  }

  int variant_number(const std::string& layout) {
    const auto [number, added] =
        variants_({layout, rows_.view(kFamily), rows_.view(kRole), rows_.view(kParams)});
    if (!added) return number;
    const std::vector<Setting> settings = read_settings(rows_.view(kParams));
    MeasuredVariant& variant = group_.variants.emplace_back(MeasuredVariant{family_number(layout, settings)});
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

  int family_number(const std::string& layout, const std::vector<Setting>& settings) {
    std::string axes;
    for (const Setting& setting : settings) axes.append(setting.axis).push_back(',');
    const auto [number, added] = families_({layout, rows_.view(kFamily), rows_.view(kRole), axes});
    if (!added) return number;
    MeasuredFamily family{rows_.text(kFamily), layout,
                          enum_named(kRoleNames, rows_.view(kRole), Role::reference)};
    for (const Setting& setting : settings) family.axes.push_back({std::string(setting.axis)});
    group_.families.push_back(std::move(family));
    values_.emplace_back(settings.size());
    return number;
  }

  sql::Statement rows_;
  sql::Statement winner_;
  Group group_;
  std::vector<History> histories_;  // by variant, and empty between keys
  Numbering families_, variants_, sources_;
  std::vector<std::vector<Numbering>> values_;  // by family and axis
};

}  // namespace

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

std::vector<Group> read_groups(sql::Database& book, const Scope& scope) {
  const auto workload_of = [](const KeyRow& key) { return std::tuple(group_of(key), key.shape); };
  std::set<decltype(workload_of({}))> workloads;
  for (const KeyRow& key : select_keys(book, scope)) workloads.insert(workload_of(key));
  std::vector<KeyRow> keys = select_keys(book, {});
  std::erase_if(keys, [&](const KeyRow& key) { return !workloads.contains(workload_of(key)); });

  std::vector<Group> groups;
  for (auto key = keys.begin(); key != keys.end();) {
    GroupReader reader(book);
    for (const auto group = group_of(*key); key != keys.end() && group_of(*key) == group; ++key) {
      reader.read(*key, scope.layout.empty() || key->layout == scope.layout);
    }
    groups.push_back(reader.take());
  }
  return groups;
}

}  // namespace tilebook::reports

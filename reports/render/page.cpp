// A page is fixed text around one JSON value, which page/data.js reads.
#include "reports/render/page.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "reports/analysis/failures.hpp"
#include "reports/render/advice_text.hpp"
#include "reports/render/diff_text.hpp"
#include "reports/render/escape.hpp"
#include "reports/render/numbers.hpp"
#include "reports/render/page_text.hpp"
#include "reports/render/paths.hpp"
#include "variants/core/text.hpp"

namespace tilebook::reports {
namespace {

// Its numbers are floats, which print in half the digits.
using Json =
    nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t, std::uint64_t, float>;

constexpr std::size_t kRoomForMessages = 1'000'000;  // bytes in a page
constexpr std::size_t kLongestCause = 240;

double or_zero(double value) { return std::isfinite(value) ? value : 0; }

Json array_of(const auto& range, const auto& convert) {
  Json items = Json::array();
  for (const auto& item : range) items.push_back(convert(item));
  return items;
}

// The ends are only shown, so they need no more digits than that.
void add_interval(Json& items, const Interval& time) {
  items.push_back(or_zero(time.median));
  for (const double end : {time.low, time.high}) items.push_back(std::stod(format_time(end)));
}

Json key_of(const Key& key) {
  Json json = {{"device", key.device},
               {"op", key.op},
               {"cache", key.cache},
               {"traits", key.traits},
               {"inputs", key.inputs}};
  if (key.calls != 1 || key.cache == "flush") json["calls"] = std::to_string(key.calls);
  return json;
}

Json extent_of(const Extent& extent) { return {extent.measured, extent.offered}; }

Json advice_of(const std::vector<Advice>& list) {
  return array_of(list, [](const Advice& advice) {
    return Json{{"kind", advice.kind}, {"text", advice.text}, {"shapes", advice.shapes}};
  });
}

Json family_of(const MeasuredFamily& family) {
  return {{"name", family.name},
          {"layout", family.layout},
          {"role", kRoleNames[static_cast<int>(family.role)]},
          {"axes", array_of(family.axes, [](const MeasuredFamily::Axis& axis) {
             return Json{{"name", axis.name}, {"values", axis.values}};
           })}};
}

// The class Result in page/data.js names the places.
Json row_of(const Result& result, std::int64_t start, const Failures& failures) {
  int marks = 0;
  for (const bool mark : {result.depends_on_data() != nullptr, result.withdrawn, result.stale,
                          result.provisional, result.winner, result.final_id != 0, result.reproducible})
    marks = marks << 1 | static_cast<int>(mark);
  Json row = {result.variant,
              result.source,
              marks,
              result.registers,
              result.shared_bytes,
              result.spill_bytes,
              static_cast<int>(result.status),
              result.seconds - start};
  if (result.ok()) {
    add_interval(row, result.time);
    for (const TypicalTime& other : result.typical_times)
      row.push_back(Json::array({other.inputs, or_zero(other.time_us)}));
  } else {
    row.insert(row.end(), {failures.entries.at(&result).cause, failures.entries.at(&result).message});
  }
  return row;
}

Json winner_table_of(const Group& group, const WinnerTable& winner_table) {
  Json json = {{"layout", winner_table.layout}};
  for (const auto& [name, peer] :
       {std::pair("baseline", &WinnerTable::Line::baseline), std::pair("single", &WinnerTable::Line::single),
        std::pair("floor", &WinnerTable::Line::floor)}) {
    const std::pair<double, int> mean = winner_table.mean_ratio(peer);
    json[name] = {{"ratio", or_zero(mean.first)}, {"shapes", mean.second}};
  }
  json["lines"] = array_of(winner_table.lines, [&](const WinnerTable::Line& line) {
    const Result* first = group.shapes[&line - winner_table.lines.data()].results.data();
    return array_of(std::array{line.winner, line.baseline, line.single, line.floor},
                    [&](const Result* result) { return result == nullptr ? -1 : result - first; });
  });
  return json;
}

Json step_of(const ModelStep& step) {
  const auto times = [](const auto& part) {
    return array_of(
        std::array{&WinnerTable::Line::winner, &WinnerTable::Line::baseline, &WinnerTable::Line::floor},
        [&](WinnerTable::Peer peer) { return or_zero(part.time_us(peer).value_or(0)); });
  };
  Json json = {{"prefill", step.is_prefill},
               {"tokens", step.tokens},
               {"times", times(step)},
               {"advice", word_advice(step)}};
  json["lines"] = array_of(step.lines, [&](const ModelStep::Line& line) {
    return Json{{"name", line.layer->name}, {"n", line.layer->n},
                {"k", line.layer->k},       {"calls", line.calls},
                {"tokens", line.tokens},    {"shape", line.shape},
                {"times", times(line)},     {"most", &line == step.most_to_gain().line}};
  });
  return json;
}

Json shape_of(const Group& group, const ShapeResults& shape, const Failures& failures,
              const std::vector<Advice>& advice) {
  const std::int64_t start = shape.results.empty() ? 0 : shape.results.front().seconds;
  Json json = {{"name", shape.workload.shape},
               {"flops", shape.workload.flops},
               {"bytes", shape.workload.bytes},
               {"measurements", shape.measurements},
               {"start", start},
               {"shipped", group.is_shipped(shape)},
               {"extent", extent_of(shape.extent)},
               {"advice", advice_of(advice)}};
  json["familyExtents"] = array_of(shape.family_extents, [](const auto& entry) {
    return Json::array({entry.first, extent_of(entry.second)});
  });
  json["rows"] =
      array_of(shape.results, [&](const Result& result) { return row_of(result, start, failures); });
  return json;
}

Json data_of(const Group& group, const std::string& book, const std::optional<Model>& model,
             std::size_t room) {
  const std::vector<WinnerTable> winner_tables = make_winner_tables(group);
  const GroupAdvice advice = word_advice(find_advice(group, winner_tables.front()));
  const Failures failures = sort_failures(group, room);
  const Workload& workload = group.workload();
  const int layers = model ? count_layers(*model, group) : 0;
  Json json = key_of(workload);
  json.update({{"backend", workload.backend},
               {"dims", workload.dims},
               {"modelLayers", layers},
               {"dynamic", workload.dynamic < std::ssize(split(workload.dims, ',')) ? workload.dynamic : 0},
               {"advice", advice_of(advice.overall)}});
  json["kernels"] = array_of(group.kernel_folders, [&](const std::string& folder) {
    return shareable_path(std::filesystem::weakly_canonical(book).parent_path() / folder);
  });
  json["causes"] = array_of(failures.causes, [](const Failures::Cause& cause) {
    return Json::array({clean_text(without_folders(cause.line), kLongestCause), cause.numbers_vary});
  });
  json["messages"] = array_of(failures.messages, [](std::string_view message) {
    return clean_text(without_folders(message), Failures::kLongestMessage);
  });
  json["families"] = array_of(group.families, family_of);
  json["variants"] = array_of(group.variants, [](const MeasuredVariant& variant) {
    Json items = variant.values;
    items.insert(items.begin(), variant.family);
    return items;
  });
  json["sources"] = array_of(group.sources, [](const Source& source) {
    return Json{source.driver, without_folders(source.compiler), source.source_hash, source.origin};
  });
  json["winnerTables"] = array_of(winner_tables, [&](const WinnerTable& winner_table) {
    Json table = winner_table_of(group, winner_table);
    if (layers > 0) table["steps"] = array_of(model_steps(*model, group, winner_table), step_of);
    return table;
  });
  json["shapes"] = array_of(group.shapes, [&](const ShapeResults& shape) {
    return shape_of(group, shape, failures, advice.by_shape[&shape - group.shapes.data()]);
  });
  return json;
}

Json winner_of(const std::optional<Winner>& winner) {
  if (!winner) return nullptr;
  Json json = {{"family", winner->variant.family},  {"params", winner->variant.params},
               {"driver", winner->driver},          {"compiler", without_folders(winner->compiler)},
               {"sourceHash", winner->source_hash}, {"seconds", winner->seconds}};
  add_interval(json["times"], winner->time);
  return json;
}

Json change_of(const Change& change) {
  Json json = key_of(change.workload);
  json.update({{"shape", change.workload.shape},
               {"layout", change.workload.layout},
               {"verdict", verdict_name(change.verdict)},
               {"ratio", or_zero(change.ratio().value_or(0))},
               {"changesWinner", change.changes_winner()},
               {"retimed", change.retimed},
               {"notes", notes_on(change)},
               {"before", winner_of(change.before)},
               {"after", winner_of(change.after)}});
  return json;
}

void clean_texts(Json& json) {
  if (json.is_string()) json = clean_text(json.get_ref<const std::string&>());
  if (json.is_structured()) std::ranges::for_each(json, clean_texts);
}

// With no `<` in it, no text can end the script element that holds it.
std::string page(Json data) {
  clean_texts(data);
  return std::string(kPageBeforeData)
      .append(boost::algorithm::replace_all_copy(data.dump(), "<", "\\u003c"))
      .append(kPageAfterData);
}

}  // namespace

bool has_charts() { return kPageHasCharts; }

std::string html_report(const std::vector<Group>& groups, const std::string& book,
                        const std::optional<Model>& model) {
  Json json = {{"book", shareable_path(book)}, {"statuses", kStatusNames}};
  json["groups"] = array_of(groups, [&](const Group& group) {
    return data_of(group, book, model, kRoomForMessages / groups.size());
  });
  if (model) json["model"] = {{"name", model->name}, {"notes", model_notes(*model)}};
  return page(std::move(json));
}

std::string html_diff(const Diff& diff, const std::string& old_book, const std::string& new_book) {
  return page({{"oldBook", shareable_path(old_book)},
               {"book", shareable_path(new_book)},
               {"threshold", diff.threshold},
               {"idle", diff.is_idle()},
               {"fails", diff.fails()},
               {"summary", summary_of(diff)},
               {"verdicts", kVerdictNames},
               {"changes", array_of(diff.changes, change_of)}});
}

}  // namespace tilebook::reports

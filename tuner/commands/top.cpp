#include "tuner/commands/top.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "tuner/text/comparison.hpp"
#include "tuner/text/output.hpp"

namespace tilebook {
namespace {

struct Ranked {
  Measurement result;
  bool listed = false;
  bool stale = false;
};

// The short list, then every other candidate whose newest result is right.
std::vector<Ranked> verified_candidates(Store& store, const Key& key) {
  std::vector<Ranked> all;
  std::set<VariantName> settled;
  for (const Finalist& finalist : store.finalists(key)) {
    if (finalist.listed) all.push_back({finalist.measurement, true, finalist.stale});
    const bool rebuilt = finalist.newest.fingerprint != finalist.measurement.fingerprint;
    if (finalist.listed || (finalist.withdrawn && !rebuilt)) settled.insert(finalist.measurement.variant);
  }
  // A search with a budget leaves most variants with their time from before an edit.
  std::vector<Measurement> latest = store.latest(key);
  std::ranges::sort(latest, {}, &Measurement::created);
  std::map<std::string, std::string> newest_sources;
  for (const Measurement& result : latest) newest_sources[result.variant.family] = result.source_hash;
  for (const Measurement& result : latest) {
    if (result.status != Status::ok || settled.contains(result.variant)) continue;
    all.push_back(
        {result, false, result.stale || result.source_hash != newest_sources.at(result.variant.family)});
  }
  std::erase_if(all, [](const Ranked& each) { return each.result.role != Role::candidate; });
  return all;
}

std::string as_table(const std::vector<Ranked>& top) {
  std::vector<std::vector<std::string>> cells = {{"variant", ">\u00B5s", ">to the winner", "timed"}};
  for (const Ranked& each : top) {
    const Measurement& result = each.result;
    const std::string where = result.origin != "local"  ? result.origin
                              : result.final_id.empty() ? "in screening"
                                                        : "in a final";
    cells.push_back({result.name(), fmt::format("{:.2f}", result.timing.median),
                     &each == &top.front() ? "-" : format_change(top.front().result.timing, result.timing),
                     where + (each.stale ? ", stale" : "")});
  }
  return format_table(cells);
}

std::string as_json(const Key& key, const std::vector<Ranked>& top) {
  Json objects = Json::array();
  for (const auto& [result, listed, stale] : top) {
    objects.emplace_back(result_json(key, result))
        .update({{"time_us", result.timing.median},
                 {"short_listed", listed},
                 {"reproducible", result.reproducible},
                 {"stale", stale},
                 {"origin", result.origin}});
  }
  return format_json(objects);
}

}  // namespace

std::string format_top(Store& store, const Key& key, const VariantName& winner, std::size_t count,
                       bool only_reproducible, bool json) {
  std::vector<Ranked> top = verified_candidates(store, key);
  std::erase_if(top, [&](const Ranked& each) { return only_reproducible && !each.result.reproducible; });
  // Times of an earlier source do not compete with those of today's.
  std::ranges::stable_sort(top, {}, [&](const Ranked& each) {
    return std::tuple(each.result.variant != winner, each.stale && !each.listed, each.result.timing.median);
  });
  top.resize(std::min(top.size(), count));
  return json ? as_json(key, top) : as_table(top);
}

}  // namespace tilebook

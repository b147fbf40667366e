// Kernel Tuner's cache files and T4 results. Entries are read as they are parsed, and what the rest of the
// file says about them is applied afterwards, as it may stand before or after them.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <tilebook/error.hpp>

#include "tuner/exchange/readers.hpp"
#include "tuner/text/json.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

constexpr double kOldFailure = 1e20;  // the time that early versions of Kernel Tuner gave a failure

/// Null if there is none, or if `object` is no object.
const Json& member(const Json& object, std::string_view key) {
  static const Json kNull;
  if (!object.is_object()) return kNull;
  const auto found = object.find(std::string(key));
  return found == object.end() ? kNull : *found;
}

std::string text_of(const Json& value) {
  if (value.is_null()) return "";
  if (value.is_string()) return value.get<std::string>();
  return value.is_number_float() ? format_number(value.get<double>()) : value.dump();
}

std::optional<double> number_of(const Json& value) {
  if (value.is_number()) return value.get<double>();
  const std::string text = text_of(value);
  return text.find(',') == std::string::npos ? parse_real(text, '.') : parse_real(text);
}

/// In the file's own unit. Without a time of its own, a result has the mean of its samples.
void read_times(const Json& time, const Json& samples, Recorded& result) {
  double sum = 0;
  for (const Json& sample : samples) {
    if (const auto value = number_of(sample)) sum += result.samples_us.emplace_back(*value);
  }
  const bool averaged = time.is_null() && !result.samples_us.empty();
  result.time_us =
      averaged ? sum / static_cast<double>(result.samples_us.size()) : number_of(time).value_or(0);
  if (result.time_us <= 0) throw Error("its time, " + quote(time.dump()) + ", is not a positive number");
}

void scale(Recorded& result, double unit_us) {
  result.time_us *= unit_us;
  for (double& sample : result.samples_us) sample *= unit_us;
}

struct Entry {
  Recorded result;
  std::string unit;  // T4: the measurement's own
  bool ordered = false;
};

/// Every member is kept as a setting for now, as the names of the parameters may not be known yet.
Entry read_cache_entry(const Json& entry) {
  Recorded result{.status = "ok", .timestamp = text_of(member(entry, "timestamp"))};
  for (const auto& [name, value] : entry.items()) {
    if (name == "times") continue;
    const std::string& text = result.settings.emplace_back(name, text_of(value)).second;
    // A failure stands in place of the objective, whatever that is called.
    if (text.ends_with("FailedConfig") || text == "InvalidConfig" || text == "ErrorConfig")
      result.status = book_status(text);
  }
  const Json& time = member(entry, "time");
  if (result.status == "ok" && number_of(time) >= kOldFailure) result.status = "launch_error";
  if (result.status == "ok") read_times(time, member(entry, "times"), result);
  return {std::move(result), "ms"};
}

Entry read_t4_entry(const Json& entry) {
  const Json& configuration = member(entry, "configuration");
  if (!configuration.is_object() || !member(entry, "invalidity").is_string())
    throw Error("it needs a configuration and an invalidity");
  Entry read{{.status = book_status(text_of(member(entry, "invalidity"))),
              .timestamp = text_of(member(entry, "timestamp"))}};
  for (const auto& [name, value] : configuration.items()) read.result.set(name, text_of(value));
  // The members of a JSON object have no order, so Tilebook's own exports also give the variant's name.
  if (const Json& params = member(member(entry, "tilebook"), "params"); params.is_string()) {
    Recorded variant;
    variant.set_params(text_of(params));
    read.result.order_like(variant);
    read.ordered = true;
  }
  for (const auto& [name, field] : kRecordedKeys)
    read.result.*field = text_of(member(member(entry, "tilebook"), name));
  if (read.result.status == "launch_error" && member(member(entry, "tilebook"), "status") == "crash")
    read.result.status = "crash";
  if (read.result.status != "ok") return read;

  Json time;
  for (const Json& measurement : member(entry, "measurements")) {
    if (lower_case(trim(text_of(member(measurement, "name")))) != "time") continue;
    time = member(measurement, "value");
    read.unit = trim(text_of(member(measurement, "unit")));
  }
  read_times(time, member(member(entry, "times"), "runtimes"), read.result);
  return read;
}

void apply_cache_header(const Json& top, Recorded& result) {
  const Json& names = member(top, "tune_params_keys");
  if (!names.is_array()) throw Error("the file has no tune_params_keys");
  const std::vector<Recorded::Setting> members = std::exchange(result.settings, {});
  for (const Json& name : names) {
    const auto found = std::ranges::find(members, text_of(name), &Recorded::Setting::first);
    if (found == members.end()) throw Error("it has no value for " + quote(text_of(name)));
    result.set(found->first, found->second);
  }
  result.op = text_of(member(top, "kernel_name"));
  result.device = text_of(member(top, "device_name"));
  for (const Json& size : member(top, "problem_size"))
    result.shape += (result.shape.empty() ? "" : "x") + text_of(size);
}

std::string_view invalidity(const std::string& status) {
  if (status == "ok") return "correct";
  if (status == "wrong") return "correctness";
  if (status == "compile_error" || status == "does_not_fit") return "compile";
  return status == "timeout" ? "timeout" : "runtime";
}

Json format_t4_entry(const Recorded& result) {
  const bool ok = result.status == "ok";
  Json entry = {{"configuration", Json::object()},         {"times", Json::object()},
                {"invalidity", invalidity(result.status)}, {"correctness", ok ? 1 : 0},
                {"measurements", Json::array()},           {"objectives", Json::array({"time"})}};
  if (!result.timestamp.empty()) entry["timestamp"] = result.timestamp;
  for (const auto& [name, value] : result.settings) {
    const Json typed = Json::parse(value, nullptr, false);
    entry["configuration"][name] = typed.is_number() || typed.is_boolean() ? typed : Json(value);
  }
  for (const double sample : result.samples_us) entry["times"]["runtimes"].push_back(sample / 1e3);
  const char* failure = result.status == "compile_error" ? "CompilationFailedConfig" : "RuntimeFailedConfig";
  entry["measurements"].push_back(
      {{"name", "time"}, {"value", ok ? Json(result.time_us / 1e3) : Json(failure)}, {"unit", "ms"}});
  for (const auto& [name, field] : kRecordedKeys) entry["tilebook"][std::string(name)] = result.*field;
  entry["tilebook"]["params"] = result.params();
  entry["tilebook"]["status"] = result.status;
  return entry;
}

}  // namespace

void read_json_results(const TextFile& file, Recording& recording) {
  std::vector<Entry> entries;
  std::size_t settings = 0;
  const auto blame = [&](std::size_t index, const auto& action) {
    try {
      action();
    } catch (const Error& error) {
      file.fail(0, "result " + std::to_string(index + 1) + ": " + error.what());
    }
  };
  const Json top = parse_json(file, [&](const std::string& list, const Json& entry) {
    if (list != "cache" && list != "results") return false;
    if (entries.size() == kMaxRecorded)
      file.fail(0, "more than " + std::to_string(kMaxRecorded) + " results");
    blame(entries.size(),
          [&] { entries.push_back(list == "cache" ? read_cache_entry(entry) : read_t4_entry(entry)); });
    settings += entries.back().result.settings.size();
    if (settings > kMaxSettings)
      file.fail(0, "more than " + std::to_string(kMaxSettings) + " values of parameters");
    return true;
  });
  if (top.contains("cache") == top.contains("results")) {
    file.fail(0, "expected either Kernel Tuner's \"cache\" or T4's \"results\"");
  }
  const char* list = top.contains("cache") ? "cache" : "results";
  if (const Json& rest = member(top, list); !rest.empty())
    file.fail(0, quote(rest.front().dump()) + " under " + quote(list) + " is no result");
  const std::string file_unit(
      trim(text_of(member(member(top, "metadata"), "timeunit"))).substr(0, kLongestName));
  for (std::size_t i = 0; i < entries.size(); ++i) {
    blame(i, [&, &entry = entries[i]] {
      if (top.contains("cache")) apply_cache_header(top, entry.result);
      scale(entry.result, microseconds_in(!entry.unit.empty()  ? entry.unit
                                          : !file_unit.empty() ? file_unit
                                                               : "ms"));
      recording.add(std::move(entry.result), entry.ordered);
    });
  }
}

std::string format_t4(const std::vector<Recorded>& results) {
  // The unit is spelt as in the files that T4's own tools write and read.
  std::string text = R"({"schema_version": "1.0.0", "metadata": {"timeunit": "miliseconds"}, "results": [)";
  for (const Recorded& result : results) {
    text += &result == results.data() ? "\n" : ",\n";
    text += format_t4_entry(result).dump(-1, ' ', false, Json::error_handler_t::replace);
  }
  return text + "\n]}\n";
}

}  // namespace tilebook

#include "tuner/exchange/book.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <tilebook/error.hpp>

#include "tuner/exchange/readers.hpp"
#include "variants/core/hash.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

std::string to_identifier(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  return is_identifier(name) ? name : "_" + name;
}

/// Kernel Tuner's problem size may also be an expression, which is no shape.
std::string to_shape(const std::string& text) try {
  return format_shape(parse_shape(text));
} catch (const Error&) {
  return "1";
}

}  // namespace

Recording load_recording(const std::filesystem::path& path, const Recorded& given) {
  const TextFile file = TextFile::read(path, kMaxRecordingMib);
  Recording recording = read_recording(file);
  const Recorded defaults{
      .op = path.stem(), .shape = "1", .device = kUnknownDevice, .layout = "plain", .cache = "cold"};
  for (Recorded& result : recording.results) {
    for (const auto& [name, field] : kRecordedKeys) {
      if (!(given.*field).empty()) result.*field = given.*field;
      if ((result.*field).empty()) result.*field = defaults.*field;
    }
    result.op = to_identifier(result.op);
    result.family = to_identifier(result.family.empty() ? result.op : result.family);
    result.layout = to_identifier(result.layout);
    result.shape = to_shape(result.shape);
    std::ranges::replace_if(result.device, [](unsigned char c) { return c < ' '; }, ' ');
  }
  return recording;
}

Workload workload_of(const Recorded& result) {
  std::vector<std::string> dims;
  while (dims.size() < parse_shape(result.shape).size()) dims.push_back(fmt::format("D{}", dims.size()));
  return {{.op = result.op, .shape = result.shape, .device = result.device, .cache = result.cache},
          join(dims, ",")};
}

Measurement measurement_of(const Recorded& result, const std::string& origin) {
  Measurement measurement{
      .layout = result.layout, .variant = {result.family, result.params()}, .origin = origin};
  measurement.status =
      static_cast<Status>(std::ranges::find(kStatusNames, result.status) - std::begin(kStatusNames));
  if (measurement.status == Status::ok) {
    std::vector<float> samples(result.samples_us.begin(), result.samples_us.end());
    if (samples.empty()) samples.push_back(static_cast<float>(result.time_us));
    measurement.timing = summarize(std::move(samples));
    // The recorded time stands, though other tuners take the mean.
    measurement.timing.median = result.time_us;
    measurement.timing.low = std::min(measurement.timing.low, result.time_us);
    measurement.timing.high = std::max(measurement.timing.high, result.time_us);
  }
  measurement.build =
      hash_of({origin, result.op, result.shape, result.device, result.cache, result.layout,
               measurement.name(), result.status, format_number(result.time_us), result.timestamp});
  for (std::size_t at = 0; at < 32; at += 2)
    measurement.id += static_cast<char>(*parse_integer(measurement.build.substr(at, 2), 16));
  return measurement;
}

void name_like_book(Recording& recording, Store& book) {
  std::map<std::pair<std::string, std::string>, Recorded> known;
  for (Recorded& result : recording.results) {
    const auto [place, added] = known.try_emplace({result.op, result.family});
    if (added) place->second.set_params(book.some_params(result.op, result.family));
    result.order_like(place->second);
  }
}

std::int64_t import_recording(Recording& recording, Store& book) {
  name_like_book(recording, book);
  std::map<std::vector<std::string>, std::pair<Workload, std::vector<Measurement>>> groups;
  for (const Recorded& result : recording.results) {
    auto& [workload, measurements] = groups[{result.op, result.shape, result.device, result.cache}];
    if (measurements.empty()) workload = workload_of(result);
    measurements.push_back(measurement_of(result, "imported"));
  }
  // Another tuner's times would make a key's own results stale, and they may have been taken in another way.
  for (const auto& [key, group] : groups) {
    const std::vector<Measurement> held = book.latest(group.first);
    if (std::ranges::any_of(
            held, [](const Measurement& measurement) { return measurement.origin != "imported"; })) {
      throw Error(
          fmt::format("the book has its own results for {} {} on {}; import under another name with --device",
                      key[0], key[1], quote(key[2])));
    }
  }
  const std::int64_t before = book.measurement_count();
  for (const auto& [key, group] : groups) book.append(group.first, group.second);
  return book.measurement_count() - before;
}

std::vector<Recorded> export_results(Store& book, const Recorded& filter, const std::string& traits,
                                     const std::string& inputs) {
  std::vector<Workload> workloads = book.workloads(Store::Having::anything);
  std::ranges::sort(workloads, std::less<Key>());
  const auto matches = [&](const Recorded& result) {
    return std::ranges::all_of(kRecordedKeys, [&](const auto& key) {
      return (filter.*key.second).empty() || (result.*key.second).empty() ||
             filter.*key.second == result.*key.second;
    });
  };
  std::vector<Recorded> results;
  for (const Workload& workload : workloads) {
    const Recorded place{
        .op = workload.op, .shape = workload.shape, .device = workload.device, .cache = workload.cache};
    Key wanted = workload;
    wanted.traits = traits;
    wanted.inputs = inputs;
    if (!matches(place) || book.with_defaults(workload) != book.with_defaults(wanted)) continue;
    for (const Measurement& measurement : book.latest(workload)) {
      Recorded result = place;
      result.layout = measurement.layout;
      result.family = measurement.variant.family;
      if (measurement.role != Role::candidate || !matches(result)) continue;
      result.set_params(measurement.variant.params);
      result.status = status_name(measurement.status);
      result.time_us = measurement.timing.median;
      result.samples_us.assign(measurement.timing.samples.begin(), measurement.timing.samples.end());
      result.timestamp =
          fmt::format("{:%Y-%m-%d %H:%M:%S}.{:06}+00:00", fmt::gmtime(measurement.created / 1'000'000),
                      measurement.created % 1'000'000);
      results.push_back(std::move(result));
    }
  }
  return results;
}

}  // namespace tilebook

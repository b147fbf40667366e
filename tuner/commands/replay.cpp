// A sweep whose device is a recorded space.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "runner/process/system.hpp"
#include "tuner/commands/exchange.hpp"
#include "tuner/exchange/book.hpp"
#include "tuner/exchange/recorded_space.hpp"
#include "tuner/search/hints.hpp"
#include "tuner/sweep/summary.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

constexpr std::size_t kBatch =
    16;  // as on a host with 16 cores, so that a replay is the same on every machine

bool satisfies(const Recorded& result, const std::string& where) {
  const auto scope = [&](std::string_view name) -> std::optional<Expr> {
    if (name.starts_with('\'')) return word_value(name.substr(1, name.size() - 2));
    const auto setting = std::ranges::find(result.settings, name, &Recorded::Setting::first);
    if (setting == result.settings.end()) return std::nullopt;
    const std::string& text = setting->second;
    return text == "true" ? 1 : text == "false" ? 0 : parse_integer(text).value_or(word_value(text));
  };
  return Expr::parse(where, scope).evaluate({}) != 0;
}

Recording load(const std::string& file, const Arguments& arguments) {
  for (const char* other :
       {"shapes", "suite", "missed", "m", "tp", "shard", "time-limit", "recheck", "retune"}) {
    if (arguments.has(other)) throw Error(fmt::format("--{} does not go with a replay", other));
  }
  if (file.empty()) throw Error("--device replay:FILE needs a file");
  Recorded place = read_place(arguments);
  place.device.clear();
  Recording recording = load_recording(file, place);
  print_notes(recording);
  for (Recorded& result : recording.results) {
    result.device = "replay:" + (result.device == kUnknownDevice ? std::filesystem::path(file).stem().string()
                                                                 : result.device);
  }
  const std::string where = arguments.text("where");
  std::erase_if(recording.results,
                [&](const Recorded& result) { return !where.empty() && !satisfies(result, where); });
  if (recording.results.empty()) throw Error(fmt::format("no configuration in {} satisfies --where", file));
  return recording;
}

std::optional<Candidate> locate(const std::vector<RecordedSpace>& spaces, const Measurement& measurement) {
  Recorded named;
  named.set_params(measurement.variant.params);
  for (std::size_t i = 0; i < spaces.size(); ++i) {
    const auto point = spaces[i].locate(named.settings);
    if (point && spaces[i].contains(*point) && spaces[i].at(*point).family == measurement.variant.family)
      return Candidate{i, *point};
  }
  return std::nullopt;
}

double time_of(const Recorded& result) { return result.status == "ok" ? result.time_us : INFINITY; }

}  // namespace

int replay(const std::string& file, const Arguments& arguments) {
  Recording recording = load(file, arguments);
  const std::vector<RecordedSpace> spaces = recorded_spaces(recording);
  const Workload workload = workload_of(recording.results.front());
  const std::string strategy_name = read_strategy(arguments);
  SearchSetup setup{.budget = static_cast<std::size_t>(arguments.integer("budget", 0, 1)),
                    .seed = static_cast<std::uint64_t>(arguments.integer("seed", 0, 0))};
  for (const RecordedSpace& space : spaces) setup.spaces.push_back(&space);

  Store book(book_path(arguments), Store::Mode::write);
  name_like_book(recording, book);
  if (strategy_name == "model")
    setup.hints =
        hints_from_book(book, workload, [&](const Measurement& known) { return locate(spaces, known); });
  const auto strategy = make_strategy(strategy_name, setup);
  std::size_t taken = 0;
  double best_us = INFINITY;
  const auto take = [&](const Candidate& candidate) {
    const double time_us = time_of(spaces[candidate.space].at(candidate.point));
    strategy->observe(candidate, std::isfinite(time_us) ? std::optional(time_us) : std::nullopt);
    best_us = std::min(best_us, time_us);
    ++taken;
  };
  const auto answer = [&](const Candidate& candidate) {
    return measurement_of(spaces[candidate.space].at(candidate.point), "replayed");
  };
  for (const Measurement& known : book.latest(workload)) {
    if (const auto candidate = locate(spaces, known); candidate && answer(*candidate).build == known.build)
      take(*candidate);
  }

  std::vector<Measurement> measurements;
  for (const std::size_t limit = setup.budget != 0 ? setup.budget : SIZE_MAX;
       taken < limit && interrupt_signal() == 0;) {
    const std::vector<Candidate> batch = strategy->propose(std::min(kBatch, limit - taken));
    if (batch.empty()) break;
    for (const Candidate& candidate : batch) {
      take(candidate);
      measurements.push_back(answer(candidate));
    }
  }
  book.append(workload, measurements);
  if (interrupt_signal() != 0) throw Interrupted();

  const double optimum_us = time_of(*std::ranges::min_element(recording.results, {}, time_of));
  fmt::print(stderr, "{} of {} configurations replayed from {}{}\n", taken, recording.results.size(), file,
             std::isfinite(best_us)
                 ? fmt::format("; the best takes {:.3f} times the optimum", best_us / optimum_us)
                 : "");
  const Summary summary = summarize_sweep(book, {{workload}}, "", arguments.has("json"));
  fmt::print("{}", summary.text);
  return summary.complete ? kDone : kFailed;
}

}  // namespace tilebook

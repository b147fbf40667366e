#include "tuner/sweep/sweep.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "runner/measure/spaces.hpp"
#include "tuner/sweep/final.hpp"
#include "tuner/sweep/renewal.hpp"
#include "tuner/sweep/screening.hpp"

namespace tilebook {
namespace {

constexpr std::size_t kCompiledAhead = 256;
constexpr std::size_t kMostKeptSpaces = 32;  // shapes whose spaces are counted only once
constexpr double kStartUpSeconds = 6;

Clock::time_point after(double seconds) {
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(std::min(seconds, 1e9)));
}

double variants_to_measure(const std::vector<Space>& spaces, const SweepOptions& options) {
  double count = 0;
  for (const Space& space : spaces) count += space.size();
  count = std::ceil(count / static_cast<double>(options.shard.count));
  return options.budget != 0 ? std::min(count, static_cast<double>(options.budget)) : count;
}

// Gives the compilers the start of a shape, for while its inputs are made and the shape before it ends.
void compile_ahead(Session& session, Store& store, const std::vector<Space>& spaces, const Shape& shape) {
  if (!store.latest(session.workload(shape)).empty()) return;
  std::size_t left = kCompiledAhead;
  for (const Space& space : spaces) {
    space.for_each([&](const Point& point) {
      if (left == 0) return false;
      const BuildPlan plan = session.plan({&space.family(), point}, shape);
      if (Builder::is_cached(plan)) return true;
      session.builder().start(plan, [](const Built&) {}, true);
      return --left > 0;
    });
  }
}

void warn_of_new_driver(ShapeRun& run) {
  for (const Finalist& entry : run.store.shortlists(run.workload)) {
    if (!entry.winner || entry.measurement.driver == run.session.device().driver) continue;
    run.progress.warn("driver", fmt::format("the book's winners were timed with driver {}, and this is {}; "
                                            "`tuner sweep --recheck` verifies and times them again",
                                            entry.measurement.driver, run.session.device().driver));
  }
}

void warn_of_shared_devices(const Session& session, Progress& progress) {
  std::set<std::string> ids;
  for (const auto& worker : session.workers()) {
    const std::string& id = worker->info().id;
    if (!ids.insert(id).second) progress.warn(id, id + " is named twice, so its times disturb each other");
  }
}

}  // namespace

double share_of_time(double seconds_left, std::size_t shape, std::size_t shapes) {
  const double start_up = shape == 0 ? std::min(kStartUpSeconds, seconds_left / 8) : 0;
  return start_up + ((seconds_left - start_up) / static_cast<double>(shapes - shape));
}

void check_sweep(const Session& session, const std::vector<Shape>& shapes, const SweepOptions& options) {
  if (session.target().model)
    throw Error("the instruction model gives no times; use `tuner check` or `tuner run` with it");
  const Selection selection(session.registry(), session.op(), session.target(), options.filter);
  for (const Shape& shape : shapes) {
    session.check(shape);
    const bool timed_search =
        options.strategy == "model" && options.time_limit > 0 && options.shard.count == 1;
    if ((options.budget == 0 && !timed_search) || options.strategy == "exhaustive")
      refuse_if_huge(selection.chosen(shape), "search it with --budget N");
  }
}

bool sweep(Session& session, Store& store, const std::vector<Shape>& all_shapes, const SweepOptions& given,
           const std::function<void(const std::vector<Swept>&)>& report) {
  // Shards take whole shapes where that shares the work evenly enough, and else a part of each shape's
  // variants.
  SweepOptions options = given;
  const Shard shard = given.shard;
  const bool by_shape = all_shapes.size() % shard.count == 0 || all_shapes.size() >= 4 * shard.count;
  std::vector<Shape> shapes;
  for (std::size_t i = 0; i < all_shapes.size(); ++i) {
    if (!by_shape || i % shard.count == shard.index) shapes.push_back(all_shapes[i]);
  }
  if (by_shape) options.shard = {};
  // A model would wait for ever on what it proposed for the other shards.
  if (!by_shape && options.strategy == "model") options.strategy = "random";

  const Selection selection(session.registry(), session.op(), session.target(), options.filter);
  const Clock::time_point end = options.time_limit > 0 ? after(options.time_limit) : Clock::time_point::max();
  double total = 0;
  std::vector<std::vector<Space>> kept;
  for (const Shape& shape : shapes) {
    std::vector<Space> spaces = selection.chosen(shape);
    total += variants_to_measure(spaces, options);
    if (kept.size() < kMostKeptSpaces) kept.push_back(std::move(spaces));
  }
  const auto spaces_of = [&](std::size_t i) {
    return i < kept.size() ? kept[i] : selection.chosen(shapes[i]);
  };
  Progress progress(total, end);
  warn_of_shared_devices(session, progress);

  OtherSizes other_sizes(session, progress);
  std::vector<Swept> swept;
  std::vector<Key> keys;
  double final_seconds = 0;
  // All are read first, because the first shape's sweep may bring in an op or a packer that hides the
  // others'.
  std::vector<std::vector<Measurement>> earlier;
  earlier.reserve(shapes.size());
  for (const Shape& shape : shapes) earlier.push_back(confirmed_winners(store, session.workload(shape)));
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (interrupt_signal() != 0) throw Interrupted{};
    ShapeRun run(session, store, progress, other_sizes, session.workload(shapes[i]));
    run.reload();
    const std::vector<Space> spaces = spaces_of(i);
    const double variants = variants_to_measure(spaces, options);
    if (variants == 0) progress.warn(run.workload.shape, selection.why_none(run.shape));
    progress.start_shape(fmt::format("[{}/{}] {}", i + 1, shapes.size(), run.workload.shape), variants);
    warn_of_new_driver(run);

    const double share =
        share_of_time(std::chrono::duration<double>(end - Clock::now()).count(), i, shapes.size());
    const bool ahead =
        options.strategy == "exhaustive" && options.shard.count == 1 && session.target().backend != "cpu";
    if (ahead && i == 0) compile_ahead(session, store, spaces, run.shape);
    const auto on_last = [&] {
      if (ahead && i + 1 < shapes.size()) compile_ahead(session, store, spaces_of(i + 1), shapes[i + 1]);
    };
    const Clock::time_point deadline = options.time_limit > 0 ? after(share) : end;
    const auto record = [&] {
      record_spaces(store, run.workload, session.registry(), session.target(),
                    options.filter.where.empty() ? spaces : std::span<const Space>());
    };
    std::size_t taken = 0;
    try {
      if (variants > 0)
        taken = screen(run, selection, spaces, options,
                       options.time_limit > 0 ? after(share - final_seconds) : end, on_last);
      const double before = progress.seconds();
      hold_final(run, deadline);
      run.define();
      final_seconds = progress.seconds() - before;
    } catch (...) {
      run.commit();
      record();
      throw;
    }
    record();
    progress.end_shape();
    keys.push_back(run.workload);
    const double space = variants_to_measure(spaces, {.shard = options.shard});
    const bool cut = options.budget != 0 || options.time_limit > 0;
    if (taken > 0 || variants == 0) swept.push_back({run.workload, taken, cut ? space : 0, earlier[i]});
  }
  progress.line(fmt::format("{} measured and {} compiled in {:.1f} s on {}", progress.measurements(),
                            session.builder().compiled(), progress.seconds(), session.device().name));
  report(swept);
  return renew(session, store, progress, other_sizes, keys);
}

}  // namespace tilebook

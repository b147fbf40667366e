#include "tuner/sweep/screening.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tuner/search/hints.hpp"
#include "tuner/sweep/pipeline.hpp"
#include "tuner/sweep/shipped_book.hpp"

namespace tilebook {
namespace {

std::optional<double> time_of(const Measurement& result) {
  return result.status == Status::ok ? std::optional(result.timing.median) : std::nullopt;
}

std::optional<Candidate> locate(const ShapeRun& run, const std::vector<Space>& spaces,
                                const Measurement& result) {
  const auto space = std::ranges::find_if(
      spaces, [&](const Space& one) { return one.family().name == result.variant.family; });
  const auto variant = space == spaces.end() ? std::nullopt : run.variant_of(result);
  if (!variant || !space->contains(variant->point)) return std::nullopt;
  return Candidate{static_cast<std::size_t>(space - spaces.begin()), variant->point};
}

SearchSetup search_setup(ShapeRun& run, const std::vector<Space>& spaces, const SweepOptions& options) {
  SearchSetup setup{.budget = options.budget, .seed = options.seed};
  if (options.strategy == "model") {
    std::optional<Store> shipped;
    if (const auto path = find_shipped_book()) shipped.emplace(*path, Store::Mode::read);
    setup.hints = hints_from_book(
        run.store, run.workload, [&](const Measurement& result) { return locate(run, spaces, result); },
        shipped ? &*shipped : nullptr);
  }
  for (const Space& space : spaces) {
    for (const auto& [name, point] : space.family().presets) {
      if (space.contains(point)) setup.hints.push_back({setup.spaces.size(), point});
    }
    setup.spaces.push_back(&space);
  }
  return setup;
}

class Screening {
 public:
  Screening(ShapeRun& run, const std::vector<Space>& spaces, const SweepOptions& options,
            Clock::time_point deadline)
      : run_(run),
        spaces_(spaces),
        options_(options),
        strategy_(make_strategy(options.strategy, search_setup(run, spaces, options))),
        pipeline_(run, deadline) {}

  void take_history() {
    for (const auto& [name, result] : run_.history) {
      const auto candidate = options_.retune ? std::nullopt : locate(run_, spaces_, result);
      if (!candidate) continue;
      const Variant variant{&spaces_[candidate->space].family(), candidate->point};
      if (!in_shard(variant) || !run_.is_current(result, variant)) continue;
      ++taken_;
      pipeline_.know(result);
      run_.progress.found(result);
      observe(*candidate, result);
    }
  }

  void add_peers(const Selection& selection) {
    for (const Role role : {Role::baseline, Role::floor}) {
      for (const Variant& variant : list_variants(selection.in_role(role, run_.shape))) {
        if (std::ranges::any_of(spaces_,
                                [&](const Space& space) { return &space.family() == variant.family; }))
          continue;
        const auto known = run_.history.find(variant.name());
        if (options_.retune || known == run_.history.end() || !run_.is_current(known->second, variant))
          pipeline_.add(variant, [](const Measurement&) {});
      }
    }
  }

  std::size_t run(Clock::time_point deadline, const std::function<void()>& on_last) {
    // A search learns from each batch. A time limit wants short ones, so that it can stop between them.
    const bool learns = options_.strategy != "exhaustive" && options_.strategy != "random";
    const bool in_batches = learns || pipeline_.in_batches();
    const std::size_t cores = run_.session.builder().processes();
    const std::size_t window = learns                    ? std::max<std::size_t>(cores, 2)
                               : options_.time_limit > 0 ? 2 * cores
                                                         : 16 * cores;
    bool more = true;
    for (;;) {
      if (pipeline_.is_late() || (any_right_ && Clock::now() > deadline)) {
        more = false;
        pipeline_.abandon();
      }
      if (more && (!proposed_ || pipeline_.in_flight() <= (in_batches ? 0 : window / 2))) {
        more = propose(in_batches ? window : window / 2);
        if (!more) on_last();
      }
      if (pipeline_.in_flight() > 0) {
        pipeline_.advance();
      } else if (!more) {
        return known_;
      }
    }
  }

 private:
  bool in_shard(const Variant& variant) const {
    return options_.shard.count == 1 ||
           static_cast<std::size_t>(word_value(variant.name()) >> 8) % options_.shard.count ==
               options_.shard.index;
  }

  void observe(const Candidate& candidate, const Measurement& result) {
    ++known_;
    strategy_->observe(candidate, time_of(result));
    any_right_ = any_right_ || result.status == Status::ok;
  }

  // False when there is no more to propose.
  bool propose(std::size_t count) {
    proposed_ = true;
    if (options_.budget != 0) count = std::min(count, options_.budget - std::min(taken_, options_.budget));
    const std::vector<Candidate> batch = count > 0 ? strategy_->propose(count) : std::vector<Candidate>();
    for (const Candidate& candidate : batch) {
      const Variant variant{&spaces_[candidate.space].family(), candidate.point};
      if (!in_shard(variant)) continue;
      ++taken_;
      pipeline_.add(variant, [this, candidate](const Measurement& result) { observe(candidate, result); });
    }
    return !batch.empty();
  }

  ShapeRun& run_;
  const std::vector<Space>& spaces_;
  const SweepOptions& options_;
  std::unique_ptr<Strategy> strategy_;
  Pipeline pipeline_;
  std::size_t taken_ = 0;  // found or begun
  std::size_t known_ = 0;  // found or measured
  bool proposed_ = false;
  bool any_right_ = false;
};

// An axis is idle if variants that differ in it alone always have the same binary and launch.
void warn_of_idle_axes(ShapeRun& run, const Family& family) {
  std::vector<std::pair<Point, std::string>> built;
  for (const auto& [name, result] : run.history) {
    if (result.variant.family != family.name || result.identity.empty()) continue;
    if (const auto variant = run.variant_of(result)) built.emplace_back(variant->point, result.identity);
  }
  for (std::size_t axis = 0; axis < family.axes.size(); ++axis) {
    std::map<Point, std::string> others;
    std::set<std::uint32_t> values;
    bool matters = false;
    for (auto [point, identity] : built) {
      values.insert(std::exchange(point[axis], 0));
      matters = matters || others.emplace(point, identity).first->second != identity;
    }
    if (matters || others.size() == built.size() || values.size() < family.axes[axis].values.size()) continue;
    const std::string& name = family.axes[axis].name;
    run.progress.warn(family.name + ":" + name,
                      fmt::format("the axis {} of {} changes neither the binary nor the launch at {}", name,
                                  family.name, run.workload.shape));
  }
}

}  // namespace

std::size_t screen(ShapeRun& run, const Selection& selection, const std::vector<Space>& spaces,
                   const SweepOptions& options, Clock::time_point deadline,
                   const std::function<void()>& on_last) {
  Screening screening(run, spaces, options, deadline);
  screening.take_history();
  screening.add_peers(selection);
  const std::size_t taken = screening.run(deadline, on_last);
  for (const Space& space : spaces) warn_of_idle_axes(run, space.family());
  return taken;
}

}  // namespace tilebook

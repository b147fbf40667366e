#include "tuner/sweep/shape_run.hpp"

#include <algorithm>

namespace tilebook {

ShapeRun::ShapeRun(Session& in, Store& book, Progress& meter, OtherSizes& sizes, Workload what)
    : session(in),
      store(book),
      progress(meter),
      other_sizes(sizes),
      workload(std::move(what)),
      shape(parse_shape(workload.shape)) {}

const Problem& ShapeRun::prepare() {
  if (!problem_) {
    problem_ = session.problem(shape);
    problem_->method.cache = workload.cache;
    problem_->method.inputs = workload.inputs;
    problem_->method.calls = std::max(static_cast<int>(workload.calls), 1);
    for (const auto& worker : session.workers()) worker->prepare(*problem_);
  }
  return *problem_;
}

void ShapeRun::record(const Measurement& result) {
  history[result.name()] = result;
  uncommitted_.push_back(result);
  if (result.status != Status::ok) failed_.insert({result.variant, false});
}

void ShapeRun::define() {
  if (!std::exchange(defined_, true))
    store.define(workload, session.op().default_traits(), session.op().inputs.front().name);
}

void ShapeRun::commit() {
  if (!std::ranges::all_of(uncommitted_, is_unbuilt, &Measurement::status)) define();
  store.append(workload, std::exchange(uncommitted_, {}));
  committed_ = Clock::now();
}

void ShapeRun::commit_if_due() {
  if (Clock::now() - committed_ >= std::chrono::milliseconds(250)) commit();
}

void ShapeRun::reload() {
  commit();
  history.clear();
  for (Measurement& result : store.latest(workload)) {
    // A name comes twice if its family has changed its layout.
    const auto [place, added] = history.try_emplace(result.name(), result);
    if (!added && source_of(result)) place->second = std::move(result);
  }
}

std::optional<Variant> ShapeRun::source_of(const Measurement& result) const {
  if (!session.registry().has_family(result.variant.family)) return std::nullopt;
  try {
    Variant variant = session.registry().variant(result.name());
    const Family& family = *variant.family;
    const bool same = family.op == &session.op() && family.runs_on(session.target()) &&
                      family.layout->name == result.layout && family.role == result.role &&
                      variant.name() == result.name();
    return same ? std::optional(variant) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<Variant> ShapeRun::variant_of(const Measurement& result) const try {
  const auto variant = source_of(result);
  return variant && variant->why_invalid(session.target(), shape).empty() ? variant : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

bool ShapeRun::is_current(const Measurement& result, const Variant& variant) {
  return session.is_current(result, session.build_hash(variant, session.plan(variant, shape), shape));
}

}  // namespace tilebook

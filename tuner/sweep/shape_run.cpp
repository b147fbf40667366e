#include "tuner/sweep/shape_run.hpp"

namespace tilebook {

ShapeRun::ShapeRun(Session& in, Store& book, Progress& meter, Shape size)
    : session(in), store(book), progress(meter), shape(std::move(size)), subject(session.subject(shape)) {
  reload();
}

const Problem& ShapeRun::prepare() {
  if (!problem_) {
    problem_ = session.problem(shape);
    for (const auto& worker : session.workers()) worker->prepare(*problem_);
  }
  return *problem_;
}

void ShapeRun::record(const Measurement& result) {
  history[result.name()] = result;
  uncommitted_.push_back(result);
}

void ShapeRun::commit() {
  store.append(subject, std::exchange(uncommitted_, {}));
  committed_ = Clock::now();
}

void ShapeRun::commit_if_due() {
  if (Clock::now() - committed_ >= std::chrono::milliseconds(250)) commit();
}

void ShapeRun::reload() {
  commit();
  history.clear();
  for (Measurement& result : store.latest(subject)) {
    Measurement& known = history[result.name()];  // twice if its family has changed its layout
    if (result.created > known.created) known = std::move(result);
  }
}

std::optional<Variant> ShapeRun::variant_of(const Measurement& result) const {
  try {
    Variant variant = session.registry().variant(result.name());
    const bool same = variant.family->op == &session.op() && variant.name() == result.name();
    return same && variant.objection(session.target(), shape).empty() ? std::optional(variant) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool ShapeRun::is_current(const Measurement& result, const Variant& variant) {
  return result.origin == "local" &&
         result.build == session.build_hash(variant, session.plan(variant, shape), shape);
}

}  // namespace tilebook

#include "tuner/sweep/pipeline.hpp"

#include <algorithm>

#include "variants/core/hash.hpp"

namespace tilebook {
namespace {

// A hash of what runs. The requirements, which only say where it may, are left out.
std::string identity_of(const Family& family, const ProgramImage& image, ShapeView shape) {
  Recipe launch = image.recipe.bind(0, shape);
  launch.require.clear();
  for (Step& step : launch.steps) step.name.clear();
  return hash_of({image.binary, image.host_binary, launch.format(), family.layout->name,
                  to_wire(family.role, family.tolerance)})
      .substr(0, 16);
}

}  // namespace

void Pipeline::Exchange::post(Event event) {
  const std::scoped_lock lock(mutex);
  events.push_back(std::move(event));
  changed.notify_all();
}

void Pipeline::Exchange::note_time(const std::string& layout, double time_us) {
  double& best = best_us[layout];
  if (best == 0 || time_us < best) best = time_us;
}

double Pipeline::Exchange::seconds_left() const {
  constexpr double kLaunchesInBriefFinal = 12;
  double final_us = 0;
  for (const auto& [layout, time_us] : best_us) final_us += kLaunchesInBriefFinal * time_us;
  const double left = std::chrono::duration<double>(deadline - Clock::now()).count() - final_us * 1e-6;
  return final_us > 0 ? left : std::max(left, 1e-9);
}

bool Pipeline::is_late() const {
  const std::scoped_lock lock(exchange_->mutex);
  return exchange_->seconds_left() <= 0;
}

Pipeline::Pipeline(ShapeRun& run, Clock::time_point deadline) : run_(run) {
  exchange_->deadline = deadline;
  for (const auto& worker : run.session.workers())
    threads_.emplace_back([this, &worker] { measure(*worker); });
}

Pipeline::~Pipeline() {
  {
    const std::scoped_lock lock(exchange_->mutex);
    exchange_->closed = true;
    if (exchange_->measuring > 0) {
      for (const auto& worker : run_.session.workers()) worker->cancel();
    }
  }
  exchange_->changed.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Pipeline::measure(Worker& worker) {
  Exchange& exchange = *exchange_;
  std::unique_lock lock(exchange.mutex);
  for (;;) {
    auto next = exchange.jobs.end();
    exchange.changed.wait(lock, [&] {
      next = exchange.seconds_left() > 0 ? exchange.jobs.begin()
                                         : std::ranges::find_if(exchange.jobs, &Job::peer);
      return exchange.closed || next != exchange.jobs.end();
    });
    if (exchange.closed) return;
    const Job job = std::move(*next);
    exchange.jobs.erase(next);
    const Pace pace{job.peer ? 0 : exchange.best_us[job.trial.layout], exchange.seconds_left()};
    ++exchange.measuring;
    lock.unlock();
    Event event{job.item};
    try {
      event.outcome = worker.screen(job.trial, pace);
    } catch (...) {
      event.trouble = std::current_exception();
    }
    lock.lock();
    --exchange.measuring;
    // At once, because the next job starts before the main thread hears of this one.
    if (!job.peer && !event.outcome.samples.empty())
      exchange.note_time(job.trial.layout, summarize(event.outcome.samples).median);
    exchange.closed = exchange.closed || event.trouble != nullptr;
    exchange.events.push_back(std::move(event));
    exchange.changed.notify_all();
  }
}

void Pipeline::add(const Variant& variant, Done done) {
  run_.prepare();
  run_.session.packer(*variant.family->layout);
  const BuildPlan plan = run_.session.plan(variant, run_.shape);
  const std::size_t id = next_id_++;
  items_.emplace(id, Item{variant.family, run_.session.describe(variant, plan, run_.shape), std::move(done)});
  compiling_.insert(id);
  run_.session.builder().start(plan, [exchange = exchange_, id](const Built& built) {
    exchange->post({id, built, {}, built.trouble});
  });
}

void Pipeline::know(const Measurement& result) {
  // A failure in a final may be at a size that a twin's requirements do not allow.
  const bool for_twins = result.status == Status::ok || result.checks != Checks::final;
  if (for_twins && !result.identity.empty()) measured_.emplace(result.identity, result.name());
  if (result.status != Status::ok || result.role != Role::candidate) return;
  const std::scoped_lock lock(exchange_->mutex);
  exchange_->note_time(result.layout, result.timing.median);
}

void Pipeline::advance() {
  std::deque<Event> events;
  {
    std::unique_lock lock(exchange_->mutex);
    exchange_->changed.wait_for(lock, std::chrono::milliseconds(100),
                                [&] { return !exchange_->events.empty(); });
    events.swap(exchange_->events);
  }
  for (Event& event : events) {
    if (event.trouble) std::rethrow_exception(event.trouble);
    if (!items_.contains(event.item)) continue;
    event.built ? on_built(event.item, std::move(*event.built)) : on_measured(event.item, event.outcome);
  }
  if (!held_.empty() && (!in_batches() || compiling_.empty())) {
    const std::scoped_lock lock(exchange_->mutex);
    std::ranges::sort(held_, {}, &Job::item);  // in the strategy's order, not the compilers'
    std::ranges::move(held_, std::back_inserter(exchange_->jobs));
    held_.clear();
    exchange_->changed.notify_all();
  }
  run_.commit_if_due();
  run_.progress.tick();
  if (interrupt_signal() != 0) throw Interrupted{};
}

void Pipeline::abandon() {
  const auto give_up = [&](const Job& job) {
    if (job.peer) return false;
    const auto waiting = twins_.extract(items_.at(job.item).result.identity);
    for (const std::size_t twin : waiting.mapped()) items_.erase(twin);
    return items_.erase(job.item) != 0;
  };
  const std::scoped_lock lock(exchange_->mutex);
  std::erase_if(exchange_->jobs, give_up);
  std::erase_if(held_, give_up);
  // On the CPU the compilers are waited for, so that none runs during the final.
  if (!in_batches())
    std::erase_if(compiling_, [&](std::size_t id) {
      return items_.at(id).family->role == Role::candidate && items_.erase(id) != 0;
    });
}

void Pipeline::on_built(std::size_t id, Built built) {
  compiling_.erase(id);
  Item& item = items_.at(id);
  if (!built.error.empty()) {
    run_.session.apply(outcome_of(built), Checks::screening, item.result);
    finish(id);
    return;
  }
  item.result.fingerprint = fingerprint_of(built.image, run_.session.packer(*item.family->layout).image);
  const std::string& identity = item.result.identity = identity_of(*item.family, built.image, run_.shape);
  if (const auto original = measured_.find(identity); original != measured_.end()) {
    finish_as_twin(id, run_.history.at(original->second));
  } else if (const auto [waiting, first] = twins_.try_emplace(identity); !first) {
    waiting->second.push_back(id);
  } else {
    held_.push_back(
        {id, run_.session.trial(*item.family, std::move(built.image)), item.family->role != Role::candidate});
  }
}

void Pipeline::on_measured(std::size_t id, const Outcome& outcome) {
  run_.progress.warn_of(outcome.health);
  run_.session.apply(outcome, Checks::screening, items_.at(id).result);
  const Measurement original = items_.at(id).result;
  finish(id);
  const auto waiting = twins_.extract(original.identity);
  for (const std::size_t twin : waiting.mapped()) finish_as_twin(twin, original);
}

void Pipeline::finish_as_twin(std::size_t id, const Measurement& original) {
  const std::string message =
      original.status == Status::ok ? "the same binary and launch as " + original.name() : original.message;
  run_.session.apply({original.status,
                      message,
                      original.timing.samples,
                      original.reproducible,
                      false,
                      original.status != Status::ok && original.checks == Checks::none,
                      {original.registers, original.shared_bytes, original.spill_bytes}},
                     Checks::screening, items_.at(id).result);
  finish(id);
}

void Pipeline::finish(std::size_t id) {
  const auto node = items_.extract(id);
  const Item& item = node.mapped();
  run_.record(item.result);
  run_.progress.measured(item.result);
  know(item.result);
  item.done(item.result);
}

}  // namespace tilebook

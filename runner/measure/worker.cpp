#include "runner/measure/worker.hpp"

#include <algorithm>
#include <numeric>

namespace tilebook {

DeviceList find_devices() {
  try {
    return from_wire<DeviceList>(Child("measure").ask(to_wire(Request::list)));
  } catch (const ChildDied& death) {
    throw Error(std::string("the process that lists devices ") + death.what());
  }
}

Worker::Worker(std::string device) : device_(std::move(device)) { start(); }

void Worker::start() {
  child_ = std::make_unique<Child>("measure", &cancelled_);
  prepared_ = used_ = false;
  try {
    auto opened = from_wire<DeviceInfo>(child_->ask(to_wire(Request::open, device_)));
    device_ = opened.id;
    if (info_.id.empty()) info_ = std::move(opened);
  } catch (const ChildDied& death) {
    throw Error(std::string("the process that opens the device ") + death.what());
  }
}

void Worker::prepare(const Problem& problem) {
  std::string request = to_wire(Request::prepare, problem);
  prepared_ = prepared_ && request == problem_;
  problem_ = std::move(request);
  shape_ = problem.shape;
  timeout_ = problem.method.timeout;
}

std::vector<Outcome> Worker::attempt(Request kind, std::span<const Trial> trials, Pace pace) {
  if (!child_) start();
  try {
    if (!std::exchange(prepared_, true)) child_->ask(problem_);
  } catch (const std::runtime_error& error) {
    child_.reset();
    if (used_) return attempt(kind, trials, pace);  // a variant of the last shape may have done damage
    std::string cause = error.what();
    if (dynamic_cast<const ChildDied*>(&error) != nullptr) std::ranges::replace(cause, '\n', ' ');
    throw NoReference("shape " + format_shape(shape_) +
                      ": making the inputs and the reference's answer: " + cause);
  }

  const bool fresh = !std::exchange(used_, true);
  std::vector<Outcome> outcomes(trials.size());
  try {
    outcomes = from_wire<std::vector<Outcome>>(child_->ask(to_wire(kind, trials, pace)));
  } catch (const ChildDied& death) {
    child_.reset();
    if (death.item < 0 && fresh)
      throw PackerFailed("shape " + format_shape(shape_) + ": packing the weights: the worker " +
                         death.what());
    outcomes.at(std::max<std::int64_t>(death.item, 0)) = {death.timed_out ? Status::timeout : Status::crash,
                                                          std::string("the worker ") + death.what(),
                                                          {},
                                                          false,
                                                          true,
                                                          death.killed};
  } catch (const Error& error) {
    child_.reset();
    if (std::string_view(error.what()).starts_with("the packer")) throw PackerFailed(error.what());
    throw;
  }

  const auto tainted = std::ranges::find_if(outcomes, &Outcome::tainted);
  if (tainted == outcomes.end()) return outcomes;
  child_.reset();
  // An earlier variant may have done the damage, so only a new process can lay the blame.
  return fresh || tainted->status == Status::timeout ? outcomes : attempt(kind, trials, pace);
}

std::vector<Outcome> Worker::final(std::span<const Trial> trials, Pace pace) {
  std::vector<Outcome> outcomes(trials.size());
  std::vector<Trial> left(trials.begin(), trials.end());
  std::vector<std::size_t> places(trials.size());
  std::iota(places.begin(), places.end(), 0);
  while (!left.empty()) {
    const std::vector<Outcome> round = attempt(Request::final, left, pace);
    for (std::size_t i = 0; i < round.size(); ++i) outcomes[places[i]] = round[i];
    const auto failed =
        std::ranges::find_if(round, [](const Outcome& outcome) { return outcome.status != Status::ok; });
    if (failed == round.end()) break;
    left.erase(left.begin() + (failed - round.begin()));
    places.erase(places.begin() + (failed - round.begin()));
  }
  return outcomes;
}

}  // namespace tilebook

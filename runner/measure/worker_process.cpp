// The measuring worker's side: the only code that loads kernels or opens a GPU context.
#include "runner/measure/worker_process.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <list>

#include "runner/compile/compile_pool.hpp"
#include "runner/measure/sampler.hpp"
#include "runner/measure/verifier.hpp"
#include "runner/process/child.hpp"

namespace tilebook {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kTypicalRounds = 5;
constexpr double kSetupSeconds = 1800;

bool is_out_of_memory(std::string message) {
  std::erase_if(message, [](char c) { return c == ' ' || c == '_'; });
  return strcasestr(message.c_str(), "outofmemory") != nullptr ||
         message.find("badalloc") != std::string::npos;
}

class Service {
 public:
  std::string answer(std::string_view request, Vitals& vitals) {
    vitals_ = &vitals;
    WireReader in(request);
    const auto kind = in.read<Request>();
    vitals.allow(kSetupSeconds);
    if (kind == Request::list) return to_wire(list_devices());
    if (kind == Request::open) return to_wire(open(in.read<std::string>()));
    if (kind == Request::prepare) {
      sampler_.reset();
      vectors_.reset();
      auto problem = in.read<Problem>();
      const bool own_host = device_->info().target.backend == "cpu" ||
                            (!problem.fixture.reference_on_cpu && !device_->info().target.model);
      if (!own_host && !host_) host_ = open_device("cpu");
      vectors_.emplace(*device_, own_host ? *device_ : *host_, python_, std::move(problem));
      sampler_.emplace(*vectors_, evictor_);
      return {};
    }
    const auto trials = in.read<std::vector<Trial>>();
    return to_wire(attempt(kind, trials, in.read<Pace>()));
  }

 private:
  DeviceInfo open(const std::string& id) {
    device_ = open_device(id.empty() ? list_devices().devices.front().id : id);
    device_->make_current();
    return device_->info();
  }

  // Each trial's outcome. After a failure the others have none worth keeping.
  std::vector<Outcome> attempt(Request kind, const std::vector<Trial>& trials, Pace pace) {
    pace_ = pace;
    started_ = Clock::now();
    const bool timed = kind == Request::screen || kind == Request::final;
    vitals_->item = -1;  // what goes wrong here is no variant's fault
    for (const Trial& trial : trials) {
      vectors_->pack(trial.layout, trial.packer);
      if (timed) sampler_->reserve(trial.program.recipe, trial, timed_case());
      for (const TestVectors::Case& inputs : vectors_->cases()) {
        if (kind == Request::final && trial.thorough && inputs.final_only)
          sampler_->reserve(trial.program.recipe, trial, inputs);
      }
    }
    std::vector<Outcome> outcomes(trials.size());
    std::list<Program> programs;
    proven_ = false;
    try {
      for (std::size_t i = 0; i < trials.size(); ++i) {
        vitals_->item = static_cast<std::int64_t>(i);
        proven_ = trials[i].proven;
        vitals_->memory_limit = 0;
        vitals_->allow(kSetupSeconds);
        for (const TestVectors::Case& inputs : vectors_->cases())
          vectors_->working_set(trials[i].program.recipe, trials[i].layout, inputs);
        vitals_->memory_limit = resident_bytes(getpid()) + memory_allowance();
        // Loading runs a library's constructors, and cuBLASLt's take seconds.
        allow(trials[i].program.host_binary.empty() ? 0 : 60e6);
        const Program& program = programs.emplace_back(*device_, trials[i].program);
        program.prepare(vectors_->problem().shape);
        outcomes[i] = verify(*vectors_, program, trials[i],
                             [&] { allow(trials[i].program.host_binary.empty() ? 0 : 60e6); });
        if (outcomes[i].status == Status::ok) continue;
        outcomes[i].tainted = outcomes[i].tainted || !vectors_->intact();
        return outcomes;
      }
      if (kind == Request::screen) screen(programs.front(), trials.front(), outcomes.front());
      if (kind == Request::final) hold_final(programs, trials, outcomes);
      if (timed) outcomes.front().health = health(kind == Request::final);
    } catch (const Error& error) {
      const bool alive = device_answers();
      // What cannot be loaded may lack only a library or a newer driver.
      const bool transient =
          alive && (std::ssize(programs) <= vitals_->item || is_out_of_memory(error.what()));
      outcomes.at(vitals_->item) = {
          alive ? Status::launch_error : Status::crash, error.what(), {}, false, !alive, transient};
    }
    return outcomes;
  }

  void screen(const Program& program, const Trial& trial, Outcome& outcome) {
    allow(0);
    const double call_us = sampler_->probe(program, trial);
    const std::vector<Sampler::Sample> sample = {
        watched(0, trial, sampler_->make(program, trial, timed_case(), call_us, kScreenSampleUs), call_us)};
    while (const int count = screening_samples(outcome.samples, call_us, pace_now()))
      std::ranges::copy(take_samples(sample, count).front(), std::back_inserter(outcome.samples));
  }

  void hold_final(const std::list<Program>& programs, const std::vector<Trial>& trials,
                  std::vector<Outcome>& outcomes) {
    std::vector<Sampler::Sample> samples;
    std::vector<double> calls_us;
    double fastest_us = HUGE_VAL;
    for (const Program& program : programs) {
      const Trial& trial = trials[samples.size()];
      vitals_->item = static_cast<std::int64_t>(samples.size());
      proven_ = trial.proven;
      allow(0);
      const double call_us = trial.expected_us > 0 ? trial.expected_us : sampler_->probe(program, trial);
      if (trial.verified) fastest_us = std::min(fastest_us, call_us);
      calls_us.push_back(call_us);
      samples.push_back(watched(samples.size(), trial,
                                sampler_->make(program, trial, timed_case(), call_us, kFinalSampleUs),
                                call_us));
    }
    const FinalRounds rounds =
        final_rounds(calls_us, fastest_us, device_->info().target.backend != "cpu", pace_now());
    take_samples(samples, rounds.untimed);
    std::vector<std::vector<float>> times = take_samples(samples, rounds.timed);
    for (std::size_t i = 0; i < outcomes.size(); ++i) outcomes[i].samples = std::move(times[i]);
    for (const TestVectors::Case& inputs : vectors_->cases()) {
      if (inputs.final_only) time_candidates_on(inputs, programs, trials, rounds, outcomes);
    }
  }

  void time_candidates_on(const TestVectors::Case& inputs, const std::list<Program>& programs,
                          const std::vector<Trial>& trials, FinalRounds rounds,
                          std::vector<Outcome>& outcomes) {
    std::vector<Sampler::Sample> samples;
    std::vector<std::size_t> items;
    auto program = programs.begin();
    for (std::size_t item = 0; item < trials.size(); ++item, ++program) {
      if (!trials[item].thorough) continue;
      vitals_->item = static_cast<std::int64_t>(item);
      allow(0);
      const double call_us = summarize(outcomes[item].samples).median;
      samples.push_back(watched(item, trials[item],
                                sampler_->make(*program, trials[item], inputs, call_us, kFinalSampleUs),
                                call_us));
      items.push_back(item);
    }
    if (items.empty()) return;
    take_samples(samples, std::min(rounds.untimed, 1));
    const std::vector<std::vector<float>> times =
        take_samples(samples, std::min(rounds.timed, kTypicalRounds));
    for (std::size_t i = 0; i < items.size(); ++i)
      outcomes[items[i]].typical.push_back({inputs.name, summarize(times[i]).median});
  }

  const TestVectors::Case& timed_case() const { return vectors_->cases().front(); }

  Sampler::Sample watched(std::size_t item, const Trial& trial, const Sampler::Sample& sample,
                          double call_us) {
    return [=, this, proven = trial.proven] {
      proven_ = proven;
      vitals_->item = static_cast<std::int64_t>(item);
      allow(10 * std::max(call_us * vectors_->problem().method.calls, kFinalSampleUs));
      return sample();
    };
  }

  Pace pace_now() const {
    return {pace_.best_us, pace_.seconds - std::chrono::duration<double>(Clock::now() - started_).count()};
  }

  void allow(double extra_us) {
    vitals_->allow(std::max(vectors_->problem().method.timeout, proven_ ? Method().timeout : 0) +
                   extra_us * 1e-6);
  }

  std::int64_t memory_allowance() const {
    return device_->info().target.backend == "cpu"
               ? std::min<std::int64_t>(device_->info().memory / 4, 4LL << 30)
               : 16LL << 30;
  }

  // After a fault in a kernel, every call on its GPU context fails.
  bool device_answers() {
    try {
      vectors_->support().collect();
      device_->synchronize();
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  // Asking takes a millisecond or more, so it is not done for each variant.
  DeviceHealth health(bool now) {
    const auto time = std::chrono::steady_clock::now();
    if (!now && time - asked_ < std::chrono::seconds(1)) return {};
    asked_ = time;
    DeviceHealth found = device_->health();
    if (python_.is_on_gpu() && found.other_processes > 0) --found.other_processes;  // it is idle
    return found;
  }

  Vitals* vitals_ = nullptr;
  Pace pace_;  // of the request, when it was started
  Clock::time_point started_;
  bool proven_ = false;  // the trial that is running
  std::unique_ptr<Device> device_, host_;
  Memory evictor_;
  PythonProcess python_;
  std::optional<TestVectors> vectors_;
  std::optional<Sampler> sampler_;
  std::chrono::steady_clock::time_point asked_;
};

}  // namespace

void serve_if_child(int argc, char** argv) {
  if (argc != 3 || argv[1] != kChildFlag) return;
  if (std::string_view(argv[2]) == "compile") serve_compiles();
  Service service;
  serve_parent([&](std::string_view request, Vitals& vitals) { return service.answer(request, vitals); });
}

}  // namespace tilebook

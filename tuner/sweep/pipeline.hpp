#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <thread>

#include "tuner/sweep/shape_run.hpp"

namespace tilebook {

/// Takes variants through the compilers and the workers, which work at once on a GPU. Results are recorded as
/// they come.
class Pipeline {
 public:
  using Done = std::function<void(const Measurement&)>;

  Pipeline(ShapeRun& run, Clock::time_point deadline);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  /// `done` is called from `advance`.
  void add(const Variant& variant, Done done);

  /// A result that is current: it sets the time to beat, and stands for variants with its binary and launch.
  void know(const Measurement& result);

  /// Waits a moment, and handles what has finished.
  void advance();

  /// Whether some variant is right, and the time that is left is needed for a brief final. No candidate
  /// starts then.
  bool is_late() const;

  /// Gives up the variants that no worker has begun.
  void abandon();

  std::size_t in_flight() const { return items_.size(); }

  /// On the CPU a compiler would disturb the times, so variants go through in batches: compiled first, then
  /// timed.
  bool in_batches() const { return run_.session.target().backend == "cpu"; }

 private:
  struct Item {
    const Family* family;
    Measurement result;
    Done done;
  };
  struct Event {
    std::size_t item;
    std::optional<Built> built;
    Outcome outcome;
    std::exception_ptr trouble;
  };
  struct Job {
    std::size_t item;
    Trial trial;
    bool peer;
  };
  // Compilers may report after the pipeline is gone, so they share this.
  struct Exchange {
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Event> events;
    std::deque<Job> jobs;
    std::map<std::string, double> best_us;  // by layout
    Clock::time_point deadline;
    bool closed = false;
    int measuring = 0;

    void post(Event event);
    void note_time(const std::string& layout, double time_us);  // with the mutex held
    double seconds_left() const;                                // likewise
  };

  void measure(Worker& worker);
  void on_built(std::size_t id, Built built);
  void on_measured(std::size_t id, const Outcome& outcome);
  void finish_as_twin(std::size_t id, const Measurement& original);
  void finish(std::size_t id);

  ShapeRun& run_;
  std::shared_ptr<Exchange> exchange_ = std::make_shared<Exchange>();
  std::map<std::size_t, Item> items_;
  std::size_t next_id_ = 0;
  std::set<std::size_t> compiling_;
  std::vector<Job> held_;
  std::map<std::string, std::string> measured_;            // a variant's name by its identity
  std::map<std::string, std::vector<std::size_t>> twins_;  // that wait for the one being measured
  std::vector<std::thread> threads_;
};

}  // namespace tilebook

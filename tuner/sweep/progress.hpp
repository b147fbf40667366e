#pragma once

#include <chrono>
#include <set>
#include <string>

#include "db/store/records.hpp"
#include "runner/launch/device.hpp"

namespace tilebook {

using Clock = std::chrono::steady_clock;

/// Tells standard error how a sweep goes: one line that is redrawn on a terminal, and plain lines elsewhere.
class Progress {
 public:
  /// `deadline` is that of a time limit.
  Progress(double variants, Clock::time_point deadline);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void start_shape(const std::string& title, double variants);
  void found(const Measurement& result);     // in the book already
  void measured(const Measurement& result);  // just now
  void end_shape();

  /// Shows the state, if it is time to.
  void tick();

  void line(const std::string& text);

  /// Prints a warning once, however often its `topic` comes up.
  void warn(const std::string& topic, const std::string& message);
  void warn_of(const DeviceHealth& health);

  std::size_t measurements() const { return measured_; }
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  std::string state() const;

  bool terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_ = start_;
  Clock::time_point deadline_;
  double later_;  // variants of the shapes to come
  std::size_t measured_ = 0;
  std::set<std::string> warned_;

  std::string title_;
  double total_ = 0;
  double done_ = 0;
  int failures_shown_ = 0;
  double best_us_ = 0;
  std::string best_;
};

}  // namespace tilebook

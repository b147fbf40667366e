#include "tuner/sweep/progress.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "runner/compile/builder.hpp"

namespace tilebook {
namespace {

constexpr int kFailuresShown = 5;  // for each shape; the book has them all

std::string format_duration(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::ceil(seconds));
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

// A closed or full standard error must not end a sweep.
void say(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

Progress::Progress(double variants, Clock::time_point deadline)
    : terminal_(isatty(STDERR_FILENO) != 0), deadline_(deadline), later_(variants) {}

Progress::~Progress() {
  if (terminal_) say("\r\033[K");
}

void Progress::line(const std::string& text) { say((terminal_ ? "\r\033[K" : "") + text + "\n"); }

void Progress::start_shape(const std::string& title, double variants) {
  title_ = title;
  total_ = variants;
  later_ -= variants;
  done_ = best_us_ = 0;
  failures_shown_ = 0;
}

void Progress::found(const Measurement& result) {
  if (result.role == Role::baseline || result.role == Role::floor) return;
  ++done_;
  if (result.status == Status::ok && (best_us_ == 0 || result.timing.median < best_us_)) {
    best_us_ = result.timing.median;
    best_ = result.name();
  }
}

void Progress::measured(const Measurement& result) {
  found(result);
  ++measured_;
  if (is_failure(result.status) && failures_shown_++ < kFailuresShown) {
    line(fmt::format("{}: {}: {}", status_name(result.status), result.name(),
                     first_error(result.message).substr(0, 400)));
  }
}

std::string Progress::state() const {
  std::string text = fmt::format("{}  {:.0f}/{:.0f}", title_, done_, std::max(total_, done_));
  if (measured_ > 0) {
    const double left = (later_ + total_ - done_) * seconds() / static_cast<double>(measured_);
    text += fmt::format(
        "  {} left",
        format_duration(
            std::max(std::min(left, std::chrono::duration<double>(deadline_ - Clock::now()).count()), 0.0)));
  }
  return best_us_ > 0 ? text + fmt::format("  best {:.2f} us  {}", best_us_, best_) : text;
}

void Progress::tick() {
  if (Clock::now() - shown_ < std::chrono::milliseconds(terminal_ ? 100 : 5000)) return;
  shown_ = Clock::now();
  winsize window{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  terminal_ ? say("\r\033[K" + state().substr(0, window.ws_col > 0 ? window.ws_col - 1 : 79)) : line(state());
}

void Progress::end_shape() {
  line(state());
  shown_ = Clock::now();
}

void Progress::warn(const std::string& topic, const std::string& message) {
  if (warned_.insert(topic).second) line("warning: " + message);
}

void Progress::warn_of(const DeviceHealth& health) {
  if (!health.throttling.empty()) {
    warn(health.throttling,
         fmt::format("the GPU is throttled ({}) and ran at {} MHz; times may be longer and vary more",
                     health.throttling, health.clock_mhz));
  }
  if (health.other_processes > 0) {
    warn("shared", fmt::format("{} other process(es) use this GPU; times may be longer and vary more",
                               health.other_processes));
  }
}

}  // namespace tilebook

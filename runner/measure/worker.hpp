#pragma once

#include <memory>
#include <span>

#include "runner/measure/protocol.hpp"
#include "runner/process/child.hpp"

namespace tilebook {

/// A shape's inputs or its right answer could not be made, which says nothing of any variant. Lines after
/// its first are the traceback of a Python function.
class NoReference : public Error {
 public:
  using Error::Error;
};

/// A layout's packer crashed, or wrote outside its buffers.
class PackerFailed : public Error {
 public:
  using Error::Error;
};

/// The tuner's handle on the process that verifies and times on one device. A variant's failure is an
/// Outcome, after which the process is replaced if need be. An Error means that nothing can be measured.
class Worker {
 public:
  /// An empty `device` is the first GPU, or else the CPU.
  explicit Worker(std::string device);

  const DeviceInfo& info() const { return info_; }

  /// The shape that the trials after this are for. Its inputs are made when the first one comes.
  void prepare(const Problem& problem);
  double timeout() const { return timeout_; }

  Outcome verify(const Trial& trial) { return attempt(Request::verify, {&trial, 1}, {}).front(); }

  /// Verifies and times.
  Outcome screen(const Trial& trial, Pace pace) {
    return attempt(Request::screen, {&trial, 1}, pace).front();
  }

  /// Verifies all, and times those that pass in turn.
  std::vector<Outcome> final(std::span<const Trial> trials, Pace pace = {});

  /// Makes a wait on another thread throw Interrupted. The worker is of no use afterwards.
  void cancel() { cancelled_ = true; }

 private:
  void start();
  std::vector<Outcome> attempt(Request kind, std::span<const Trial> trials, Pace pace);

  std::string device_;
  DeviceInfo info_;
  std::atomic<bool> cancelled_{false};
  std::unique_ptr<Child> child_;
  std::string problem_;
  Shape shape_;
  double timeout_ = 0;
  bool prepared_ = false;
  bool used_ = false;  // some variant has run in this process
};

/// This machine's devices, listed by a helper process.
DeviceList find_devices();

}  // namespace tilebook

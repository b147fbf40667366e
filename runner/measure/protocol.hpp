// What the tuner and a measuring worker tell each other.
#pragma once

#include <string>
#include <vector>

#include "db/records.hpp"
#include "runner/launch/device.hpp"
#include "runner/process/wire.hpp"

namespace tilebook {

/// An op, compiled: all that makes inputs and tells right from wrong. Books keep these for rechecks, so any
/// change to the members needs a new `version`, and a reader for the old one.
struct Fixture {
  struct Inputs {
    std::string name;
    ProgramImage maker;
  };

  std::int32_t version = 1;
  Recipe tensors;  // the op's dimensions, requirements and tensors
  std::vector<Fill> fills;
  std::vector<Inputs> inputs;
  ProgramImage reference;
  std::uint8_t reference_on_cpu = 0;
  ProgramImage support;
  std::vector<std::string> files;  // for each tensor, the .npy file with its data, if it has one
};

struct Method {
  std::string cache = "cold";  // or warm, flush
  int calls = 1;               // in a sample after a flush
  double timeout = 10;         // seconds for one launch
  std::uint64_t seed = 0;      // of the inputs
};

struct Problem {
  Fixture fixture;
  Shape shape;
  Method method;
  std::vector<std::string>
      given;  // if not empty, each tensor's bytes, in place of input sets and a reference
};

/// One variant to try.
struct Trial {
  ProgramImage program;
  std::string layout = "plain";
  ProgramImage packer;
  Tolerance tolerance;
  bool verified = true;    // false for a floor
  double expected_us = 0;  // an earlier time, if there is one
};

struct Outcome {
  Status status = Status::ok;
  std::string message;
  std::vector<float> samples;
  bool reproducible = false;
  bool tainted = false;  // the worker can no longer be trusted
  Resources resources;
  DeviceHealth health;
  std::vector<std::string> tensors;  // after a run on given tensors: each result's bytes
};

enum class Request { list, open, prepare, verify, screen, final };

TILEBOOK_WIRE(Fixture::Inputs, it.name, it.maker)
TILEBOOK_WIRE(Fixture, it.version, it.tensors, it.fills, it.inputs, it.reference, it.reference_on_cpu,
              it.support, it.files)
TILEBOOK_WIRE(Method, it.cache, it.calls, it.timeout, it.seed)
TILEBOOK_WIRE(Problem, it.fixture, it.shape, it.method, it.given)
TILEBOOK_WIRE(Tolerance, it.rtol, it.atol)
TILEBOOK_WIRE(Trial, it.program, it.layout, it.packer, it.tolerance, it.verified, it.expected_us)
TILEBOOK_WIRE(Resources, it.registers, it.shared_bytes, it.spill_bytes)
TILEBOOK_WIRE(DeviceHealth, it.throttling, it.other_processes, it.clock_mhz)
TILEBOOK_WIRE(Outcome, it.status, it.message, it.samples, it.reproducible, it.tainted, it.resources,
              it.health, it.tensors)
TILEBOOK_WIRE(Target, it.backend, it.arch, it.model, it.limits)
TILEBOOK_WIRE(DeviceInfo, it.id, it.name, it.driver, it.target, it.memory)
TILEBOOK_WIRE(DeviceList, it.devices, it.notes)

}  // namespace tilebook

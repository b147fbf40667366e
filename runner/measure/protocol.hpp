// What the tuner and a measuring worker tell each other.
#pragma once

#include <string>
#include <vector>

#include "db/store/records.hpp"
#include "runner/launch/device.hpp"
#include "runner/measure/fixture.hpp"
#include "runner/measure/stopping.hpp"
#include "runner/process/wire.hpp"

namespace tilebook {

struct Method {
  std::string cache = "cold";  // or warm, flush
  int calls = 1;               // in a sample after a flush
  double timeout = 10;         // seconds for one launch
  std::uint64_t seed = 0;      // of the inputs
  std::string inputs;          // the timed set; the op's first if it has none of this name
};

struct Problem {
  Fixture fixture;
  Shape shape;
  Method method;
  std::vector<std::string>
      given;            // if not empty, each tensor's bytes, in place of input sets and a reference
  Tolerance tolerance;  // the op's, which must be able to tell the right answer from zeros
  // The shape is not one that is tuned. Its answer may then be too small to tell from zeros, since it still
  // shows stray writes, and the typical sets that are not timed are left out.
  bool at_other_size = false;
};

/// One variant to try.
struct Trial {
  ProgramImage program;
  std::string layout = "plain";
  ProgramImage packer;
  Tolerance tolerance;
  bool verified = true;    // false for a floor
  double expected_us = 0;  // an earlier time, if there is one
  bool thorough = false;   // see `verify`
  bool proven = false;     // it has passed before, so a short timeout says nothing of it
  bool baseline = false;   // its own tolerance also counts for outputs that have a tighter one
};

struct TypicalTime {
  std::string inputs;
  double time_us = 0;
};

struct Outcome {
  Status status = Status::ok;
  std::string message;
  std::vector<float> samples;
  bool reproducible = false;
  bool tainted = false;    // the worker can no longer be trusted
  bool transient = false;  // the failure may be the machine's, and so is no verdict
  Resources resources;
  DeviceHealth health;
  std::vector<std::string> tensors;  // after a run on given tensors: each result's bytes
  std::vector<TypicalTime> typical;  // after a final: a candidate's times on the other typical sets
};

enum class Request { list, open, prepare, verify, screen, final };

TILEBOOK_WIRE(PythonFunction, it.file, it.name, it.source)
TILEBOOK_WIRE(ScalarValues, it.timed, it.other, it.fallback)
TILEBOOK_WIRE(OutputTolerance, it.output, it.tolerance, it.mtol)
TILEBOOK_WIRE(TypicalTime, it.inputs, it.time_us)
TILEBOOK_WIRE(Fixture::Inputs, it.name, it.maker, it.python, it.typical)
TILEBOOK_WIRE(Fixture, it.tensors, it.fills, it.inputs, it.reference, it.reference_on_cpu, it.support,
              it.support_version, it.files, it.traits, it.absent, it.scalar_values, it.output_tolerances,
              it.python_reference, it.touched, it.answers, it.equal_nan)
TILEBOOK_WIRE(Method, it.cache, it.calls, it.timeout, it.seed, it.inputs)
TILEBOOK_WIRE(Tolerance, it.rtol, it.atol)
TILEBOOK_WIRE(Problem, it.fixture, it.shape, it.method, it.given, it.tolerance, it.at_other_size)
TILEBOOK_WIRE(Trial, it.program, it.layout, it.packer, it.tolerance, it.verified, it.expected_us, it.thorough,
              it.proven, it.baseline)
TILEBOOK_WIRE(Pace, it.best_us, it.seconds)
TILEBOOK_WIRE(Resources, it.registers, it.shared_bytes, it.spill_bytes)
TILEBOOK_WIRE(DeviceHealth, it.throttling, it.other_processes, it.clock_mhz)
TILEBOOK_WIRE(Outcome, it.status, it.message, it.samples, it.reproducible, it.tainted, it.transient,
              it.resources, it.health, it.tensors, it.typical)
TILEBOOK_WIRE(Target, it.backend, it.arch, it.model, it.limits)
TILEBOOK_WIRE(DeviceInfo, it.id, it.name, it.driver, it.target, it.memory)
TILEBOOK_WIRE(DeviceList, it.devices, it.notes)

}  // namespace tilebook

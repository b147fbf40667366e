#pragma once

#include <functional>
#include <map>
#include <memory>

#include "runner/measure/test_vectors.hpp"

namespace tilebook {

/// Times calls of a variant with the cache in the state that the problem's method asks for. docs/timing.md
/// explains it.
class Sampler {
 public:
  /// Takes one sample: the microseconds of one call.
  using Sample = std::function<double()>;

  /// `evictor` is a buffer of zeros, made on first use and kept from shape to shape.
  Sampler(TestVectors& vectors, Memory& evictor);

  /// Allocates the copies of a case's inputs that all variants of this one's layout share.
  void reserve(const Recipe& recipe, const Trial& trial, const TestVectors::Case& inputs);

  /// A rough time, from one call.
  double probe(const Program& program, const Trial& trial);

  /// Samples of about `length_us`, for a variant whose call takes `call_us`. `program` must outlive them.
  Sample make(const Program& program, const Trial& trial, const TestVectors::Case& inputs, double call_us,
              double length_us);

 private:
  /// Copies of a layout's inputs, side by side.
  struct Ring {
    Memory memory;
    std::size_t stride = 0;
    std::size_t copies = 0;
    bool complete = false;  // the other copies are enough to push one out of the cache
    std::size_t next = 0;
  };

  Ring& ring_for(const Recipe& recipe, const std::string& layout, const TestVectors::Case& inputs);
  void restore(const Recipe& recipe, const Ring& ring, const TestVectors::Case& inputs,
               const std::vector<Region>& regions, std::size_t first, std::size_t count);
  Sample make(const Program& program, const Trial& trial, const TestVectors::Case& inputs, std::size_t calls,
              bool prepared);
  void evict();

  TestVectors& vectors_;
  Device& device_;
  const Method& method_;
  bool gpu_;
  Memory& evictor_;
  std::map<std::pair<std::string, const TestVectors::Case*>, Ring> rings_;  // by layout and case
};

/// Takes `rounds` samples of each under Google Benchmark, in turn, each round starting one further on.
std::vector<std::vector<float>> take_samples(const std::vector<Sampler::Sample>& samples, int rounds);

}  // namespace tilebook

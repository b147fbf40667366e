#include "runner/measure/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tilebook {
namespace {

constexpr std::size_t kCachesBetweenReads = 4;
constexpr std::size_t kMostCopies = 4096;
constexpr std::size_t kMostGraphCalls = 1024;
constexpr std::size_t kMostHostBytes = std::size_t{1} << 30;
constexpr double kEventsUs = 4;  // about what a pair of events adds to a graph

std::size_t padded(std::size_t bytes) { return (bytes + 255) / 256 * 256; }

}  // namespace

Sampler::Sampler(TestVectors& vectors, Memory& evictor)
    : vectors_(vectors),
      device_(vectors.device()),
      method_(vectors.problem().method),
      gpu_(device_.info().target.backend != "cpu"),
      evictor_(evictor) {}

Sampler::Ring& Sampler::ring_for(const Recipe& recipe, const std::string& layout,
                                 const TestVectors::Case& which) {
  Ring& ring = rings_[{layout, &which}];
  if (ring.copies != 0) return ring;
  std::vector<Region> inputs;
  std::size_t bytes = 0;
  for (const Buffer& buffer : recipe.buffers) {
    if (buffer.is_read())
      bytes += inputs.emplace_back(TestVectors::original(which, layout, buffer.name)).bytes;
  }
  std::size_t stride = 0;
  for (const Region& input : inputs) stride += padded(input.bytes);
  std::size_t most = gpu_ ? kMostGraphCalls : kMostCopies;
  // A call that touches a small part of its tensors needs many copies of them, which may not fit.
  if (const auto touched = static_cast<std::size_t>(vectors_.problem().fixture.touched);
      touched != 0 && touched < bytes) {
    bytes = touched;
    most = std::clamp<std::size_t>(
        std::min(device_.free_memory() / 4, gpu_ ? SIZE_MAX : kMostHostBytes) / stride, 1, most);
  }
  const std::size_t enough =
      2 + kCachesBetweenReads * device_.info().target[Limit::cache] / std::max<std::size_t>(bytes, 1);
  const std::size_t copies = method_.cache == "warm"    ? 1
                             : method_.cache == "flush" ? method_.calls
                                                        : std::min(enough, most);
  ring = {Memory(device_, stride * copies), stride, copies, copies == enough || method_.cache == "warm"};

  std::byte* const start = ring.memory.data();
  std::size_t offset = 0;
  for (const Region& input : inputs) {
    device_.copy(start + offset, input.data(), input.bytes, device_.stream());
    offset += padded(input.bytes);
  }
  for (std::size_t made = 1; made < copies; made *= 2)
    device_.copy(start + made * stride, start, std::min(made, copies - made) * stride, device_.stream());
  // The last copies are in the cache now, and the first may be.
  if (method_.cache == "cold") evict();
  return ring;
}

void Sampler::evict() {
  if (evictor_.size() == 0) {
    evictor_ = Memory(device_, kCachesBetweenReads * device_.info().target[Limit::cache]);
    device_.fill(evictor_.data(), 0, evictor_.size(), device_.stream());
  }
  // The leaderboards flush by writing, which leaves dirty lines for the timed call to write back.
  method_.cache == "flush" ? device_.fill(evictor_.data(), 0, evictor_.size(), device_.stream())
                           : vectors_.support().read(evictor_);
}

void Sampler::reserve(const Recipe& recipe, const Trial& trial, const TestVectors::Case& inputs) {
  ring_for(recipe, trial.layout, inputs);
  if (evictor_.size() == 0 && (gpu_ || method_.cache != "warm")) evict();
}

// Gives the tensors that are read and written their first values again, in `count` copies from `first` on.
void Sampler::restore(const Recipe& recipe, const Ring& ring, const TestVectors::Case& inputs,
                      const std::vector<Region>& regions, std::size_t first, std::size_t count) {
  std::size_t offset = 0;
  for (std::size_t i = 0; i < regions.size(); ++i) {
    const Buffer& buffer = recipe.buffers[i];
    for (std::size_t copy = 0; buffer.use == Buffer::Use::inout && copy < std::min(count, ring.copies);
         ++copy) {
      device_.copy(ring.memory.data() + (first + copy) % ring.copies * ring.stride + offset,
                   inputs.inputs.at(buffer.name).data(), regions[i].bytes, device_.stream());
    }
    if (buffer.is_read()) offset += padded(regions[i].bytes);
  }
}

Sampler::Sample Sampler::make(const Program& program, const Trial& trial, const TestVectors::Case& inputs,
                              std::size_t calls, bool prepared) {
  Ring& ring = ring_for(program.recipe(), trial.layout, inputs);
  const std::vector<Region> regions = vectors_.working_set(program.recipe(), trial.layout, inputs);
  if (!ring.complete) calls = std::min(calls, ring.copies);

  // A graph replays fixed addresses, so it starts from the first copy, after an eviction. The CPU goes on
  // round the ring.
  const auto launch = [this, &program, &ring, &inputs, regions, pointers = pointers_to(regions)](
                          std::size_t count, Stream stream) mutable {
    if (gpu_) ring.next = 0;
    for (std::size_t call = 0; call < count; ++call) {
      std::byte* input = ring.memory.data() + ring.next % ring.copies * ring.stride;
      for (std::size_t i = 0; i < regions.size(); ++i) {
        if (program.recipe().buffers[i].is_read())
          pointers[i] = std::exchange(input, input + padded(regions[i].bytes));
      }
      program.launch(vectors_.call(inputs, pointers), stream);
      ++ring.next;
    }
  };
  const std::shared_ptr<Batch> batch =
      device_.record([launch = launch, calls](Stream stream) mutable { launch(calls, stream); });

  return [this, &program, &ring, &inputs, regions, batch, calls, prepared, launch = launch]() mutable {
    // On a GPU the eviction also keeps the card busy while the graph is queued, so no launch latency is
    // timed.
    if (prepared &&
        (gpu_ || method_.cache == "flush" || (!ring.complete && ring.next + calls > ring.copies))) {
      evict();
      ring.next = 0;
    }
    if (prepared && method_.cache == "warm") launch(1, device_.stream());
    const std::size_t first = gpu_ ? 0 : ring.next;
    const double time_us = batch->run_us() / static_cast<double>(calls);
    // After the sample and not before it, which would bring its copies into the cache.
    restore(program.recipe(), ring, inputs, regions, first, calls);
    return time_us;
  };
}

double Sampler::probe(const Program& program, const Trial& trial) {
  const double time = make(program, trial, vectors_.cases().front(), 1, gpu_)();
  return gpu_ ? std::max(time - kEventsUs, time / 4) : time;
}

Sampler::Sample Sampler::make(const Program& program, const Trial& trial, const TestVectors::Case& inputs,
                              double call_us, double length_us) {
  const double calls = std::clamp<double>(std::ceil(length_us / std::max(call_us, 0.01)), 1,
                                          gpu_ ? kMostGraphCalls : kMostCopies);
  return make(program, trial, inputs,
              static_cast<std::size_t>(method_.cache == "flush" ? method_.calls : calls), true);
}

}  // namespace tilebook

// Capturing and timing a graph, for which CUDA and HIP have the same calls under other names.
#pragma once

#include <array>
#include <functional>

#include "runner/launch/device.hpp"

namespace tilebook {

template <class Result, class Queue, class Event, class Graph, class Executable, class CaptureMode>
class GpuGraph final : public Batch {
 public:
  /// A result of zero is success.
  struct Calls {
    void (*check)(Result result, const char* action);
    CaptureMode relaxed;
    Result (*begin_capture)(Queue, CaptureMode);
    Result (*end_capture)(Queue, Graph*);
    Result (*instantiate)(Executable*, Graph, unsigned long long flags);
    Result (*destroy)(Graph);
    Result (*upload)(Executable, Queue);  // may be null
    Result (*launch)(Executable, Queue);
    Result (*destroy_executable)(Executable);
    Result (*record)(Event, Queue);
    Result (*synchronize)(Queue);
    Result (*elapsed)(float* milliseconds, Event, Event);
  };

  GpuGraph(const Calls& calls, Queue stream, const std::array<Event, 2>& events,
           const std::function<void(Stream)>& launches)
      : calls_(calls), stream_(stream), events_(events) {
    Graph graph = nullptr;
    calls.check(calls.begin_capture(stream, calls.relaxed), "capturing a graph");
    try {
      launches(stream);
    } catch (...) {
      if (calls.end_capture(stream, &graph) == Result{}) static_cast<void>(calls.destroy(graph));
      throw;
    }
    calls.check(calls.end_capture(stream, &graph), "capturing a graph");
    const Result result = calls.instantiate(&graph_, graph, 0);
    static_cast<void>(calls.destroy(graph));
    calls.check(result, "building a graph");
    if (calls.upload != nullptr) static_cast<void>(calls.upload(graph_, stream));
  }

  ~GpuGraph() override { static_cast<void>(calls_.destroy_executable(graph_)); }

  double run_us() override {
    float milliseconds = 0;
    calls_.check(calls_.record(events_[0], stream_), "recording an event");
    calls_.check(calls_.launch(graph_, stream_), "launching a graph");
    calls_.check(calls_.record(events_[1], stream_), "recording an event");
    calls_.check(calls_.synchronize(stream_), "running a graph");
    calls_.check(calls_.elapsed(&milliseconds, events_[0], events_[1]), "reading a time");
    return milliseconds * 1000.0;
  }

 private:
  Calls calls_;
  Queue stream_;
  std::array<Event, 2> events_;
  Executable graph_ = nullptr;
};

}  // namespace tilebook

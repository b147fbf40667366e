// What a book holds. docs/book.md describes every column.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "variants/core/program.hpp"
#include "variants/family.hpp"

namespace tilebook {

enum class Status { ok, wrong, compile_error, launch_error, crash, timeout };
inline constexpr std::string_view kStatusNames[] = {"ok",           "wrong", "compile_error",
                                                    "launch_error", "crash", "timeout"};

inline std::string_view status_name(Status status) { return kStatusNames[static_cast<int>(status)]; }

/// One op on one shape and device, in one cache mode. With a layout it is a winner's key.
struct Subject {
  std::string op;
  std::string shape;
  std::string device;
  std::string cache = "cold";

  // What the book notes beside the key.
  std::string dims;  // M,N,K
  std::int64_t dynamic = 0;
  std::string backend;
  std::string arch;
  std::int64_t flops = 0;
  std::int64_t bytes = 0;
};

/// Samples in microseconds, and what they say.
struct Timing {
  std::vector<float> samples;
  double median = 0;
  double low = 0;     // a 95 % interval of the median,
  double high = 0;    // or the range of fewer than six samples
  double spread = 0;  // the interquartile range over the median
};

Timing summarize(std::vector<float> samples);

struct Measurement {
  std::string id;            // 16 bytes; the store draws them if this is empty
  std::int64_t created = 0;  // microseconds since 1970; the store sets it if this is 0
  std::string layout = "plain";
  std::string family;
  std::string params;
  Role role = Role::candidate;
  Status status = Status::ok;
  std::string message;
  Timing timing;
  bool reproducible = false;
  bool in_final = false;
  std::string build;     // a hash of all that shapes the result
  std::string identity;  // a hash of the binary and the launch: variants that share it are timed once
  std::string source_hash;
  std::string driver;
  std::string compiler;
  std::string origin = "local";  // or shipped, imported, replayed
  int registers = -1;            // -1 where these are not known
  int shared_bytes = -1;
  int spill_bytes = -1;

  std::string name() const { return params.empty() ? family : family + ":" + params; }
};

/// A program with what it was made from. It has no recipe steps where there is none.
struct StoredProgram {
  ProgramImage image;
  std::string source;   // with the project's headers written out
  std::string prelude;  // the axes, as C++
  std::string options;  // one a line
};

/// A variant that a final timed.
struct Finalist {
  Measurement measurement;
  Tolerance tolerance;
  bool any_size = false;  // valid for every size of the op's dynamic dimension
  StoredProgram program;
  StoredProgram packer;
};

}  // namespace tilebook

// What a book holds. docs/book.md describes every column.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "db/format/key.hpp"
#include "db/format/verdict.hpp"
#include "variants/core/program.hpp"
#include "variants/core/variant_name.hpp"
#include "variants/manifest/family.hpp"

namespace tilebook {

/// A key with what the book notes beside it. With an empty layout it stands for the keys of every layout,
/// which a sweep measures together.
struct Workload : Key {
  std::string dims;          // M,N,K
  std::int64_t dynamic = 0;  // the number of dimensions if none is
  std::string backend;       // empty for imported results
  std::string arch;
  std::int64_t flops = 0;
  std::int64_t bytes = 0;
  std::int64_t definition = 0;  // a hash of the op's dimensions, tensors and reference; 0 if it is not known
};

/// A median in microseconds, and its interval.
struct Interval {
  double median = 0;
  double low = 0;
  double high = 0;
};

/// Times this close count as equal however tight their intervals are, which describe one run and not the
/// drift between two.
inline constexpr double kLeastNoise = 0.01;

/// Whether the intervals overlap, or the medians are within `kLeastNoise`.
bool within_noise(const Interval& a, const Interval& b);

/// Samples in microseconds, and what they say.
struct Timing {
  std::vector<float> samples;
  double median = 0;
  double low = 0;     // a 95 % interval of the median,
  double high = 0;    // or the range of fewer than six samples
  double spread = 0;  // the interquartile range over the median

  Interval interval() const { return {median, low, high}; }
};

Timing summarize(std::vector<float> samples);

struct Measurement {
  std::string id;            // 16 bytes; the store draws them if this is empty
  std::int64_t created = 0;  // microseconds since 1970; the store sets it if this is 0
  std::string layout = "plain";
  VariantName variant;
  Role role = Role::candidate;
  Status status = Status::ok;
  std::string message;
  Timing timing;
  bool reproducible = false;
  std::string final_id;  // empty when screening
  std::string build;     // a hash of all that shapes the result
  std::string identity;  // a hash of the binary and the launch: variants that share it are timed once
  std::string source_hash;
  std::string driver;
  std::string compiler;
  std::string origin = "local";  // or shipped, imported, replayed
  int registers = -1;            // -1 where these are not known
  int shared_bytes = -1;
  int spill_bytes = -1;
  std::int64_t fingerprint = 0;  // of the program that ran; 0 if none did
  Checks checks = Checks::none;
  bool stale = false;  // the time is that of an earlier build

  std::string name() const { return variant.text(); }
};

/// A new result that withdraws the program which `result` is of.
Measurement withdrawal_of(Measurement result, std::string reason);
inline constexpr const char* kWithdrawnByUser = "by `tuner withdraw`";

/// A program with what it was made from. It has no recipe steps where there is none.
struct StoredProgram {
  ProgramImage image;
  std::string source;   // with the project's headers written out
  std::string prelude;  // the axes, as C++
  std::string options;  // one a line
  std::string hash;     // set if the book has it; the members above are then empty until Store::load
};

/// What a verdict belongs to: a variant's binaries, its recipe and its packer.
std::int64_t fingerprint_of(const ProgramImage& program, const ProgramImage& packer);

/// A variant in a final or on a short list.
struct Finalist {
  Measurement measurement;
  Tolerance tolerance;
  Coverage coverage;
  StoredProgram program;
  StoredProgram packer;

  // What the book says of one that is read from it.
  bool listed = false;  // it serves now; for a baseline or a floor, it is in the newest final
  bool winner = false;
  bool provisional = false;
  bool withdrawn = false;
  bool stale = false;   // its time is, or its variant has been built anew since
  std::string fixture;  // its hash
  std::int64_t swept = 0;
  Measurement newest;  // of its variant under its key

  std::map<std::string, double> typical_us;  // its times on the op's other typical input sets
};

/// A winner depends on its data if it is more than this much slower on another typical input set.
inline constexpr double kDataDependent = 1.10;

/// Says on which of those sets it is so much slower, as in "1.42x as long on outliers"; empty if on none.
std::string data_dependence(const Finalist& finalist);

}  // namespace tilebook

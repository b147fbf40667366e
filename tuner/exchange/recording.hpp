#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tuner/text/text_file.hpp"

namespace tilebook {

inline constexpr std::size_t kMaxRecordingMib = 1024;
inline constexpr std::size_t kMaxRecorded = 2'000'000;
inline constexpr std::size_t kMaxParameters = 256;
inline constexpr std::size_t kMaxSettings = 32'000'000;  // in all of a file's results
inline constexpr std::size_t kLongestName = 256;

/// One configuration's result in another tuner's file.
struct Recorded {
  using Setting = std::pair<std::string, std::string>;

  std::string op, shape, device, layout, cache, family;  // as far as the file says; see docs/exchange.md
  std::vector<Setting> settings;
  std::string status;  // as in a book
  double time_us = 0;
  std::vector<double> samples_us;
  std::string timestamp;

  /// Adds a parameter. The marks that part `params` are replaced in it.
  void set(std::string_view name, std::string_view value);

  /// The parameters as `AXIS=1,OTHER=2`.
  std::string params() const;
  void set_params(std::string_view text);

  /// If `variant` has just these parameters, puts them in its order, so that one variant has one name.
  void order_like(const Recorded& variant);
};

inline constexpr std::pair<std::string_view, std::string Recorded::*> kRecordedKeys[] = {
    {"op", &Recorded::op},         {"shape", &Recorded::shape}, {"device", &Recorded::device},
    {"layout", &Recorded::layout}, {"cache", &Recorded::cache}, {"family", &Recorded::family}};

struct Recording {
  std::vector<Recorded> results;
  std::size_t excluded = 0;  // configurations that broke the kernel's constraints, and so never ran
  std::vector<std::string> notes;

  std::size_t settings = 0;

  /// One with no status is counted as excluded. The parameters are sorted by name, so that the order of a
  /// file's columns makes no difference, unless they are `ordered` as in the book that they came from.
  void add(Recorded result, bool ordered = false);
};

/// Reads a Kernel Tuner cache, T4 results, or a CSV with a column for each parameter and one for the time.
Recording read_recording(const TextFile& file);

/// T4 results 1.0.0, which `read_recording` reads back.
std::string format_t4(const std::vector<Recorded>& results);

}  // namespace tilebook

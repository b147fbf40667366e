// Who stands for a key: the one rule that sweeps, merges and readers of old books all go by. It reads no
// file.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "db/format/verdict.hpp"

namespace tilebook {

/// A variant that a final never saw contends with its winner if it is at most this much slower.
inline constexpr double kContending = 1.03;

/// All that a book knows of one key's candidates.
struct KeyHistory {
  struct Result {
    std::string id;
    std::int64_t created = 0;
    std::int64_t variant = 0;  // hashes of its name and of its build
    std::int64_t build = 0;
    Status status = Status::ok;
    double time_us = 0;
    Checks checks = Checks::none;
    std::int64_t definition = 0;
    std::int64_t fingerprint = 0;  // of its binary, recipe and packer
    std::int64_t source = 0;       // of its name, source and compiler, by which format 1 knows a failure
    bool stale = false;
    bool shipped = false;
  };

  struct Final {
    std::int64_t created = 0;
    std::int64_t swept = 0;  // when its programs were last checked from source
    std::int64_t definition = 0;
    bool fits = true;                  // it has the tensors and the packer of its table
    std::vector<std::int64_t> seen;    // the variants that it chose among, sorted
    std::vector<std::size_t> results;  // by rank
  };

  std::int64_t definition = 0;  // of the table; 0 here and above if it is not known
  std::vector<Result> results;  // the oldest first
  std::vector<Final> finals;    // the one that counts most first

  /// When a program failed under the keys that differ from this one only in how they are timed.
  std::map<std::int64_t, std::int64_t> failed_nearby;
};

/// A failure that no sweep from source has lifted.
struct Withdrawal {
  std::int64_t created = 0;
  Checks checks = Checks::none;
  bool everywhere = false;  // the program is not to be guessed at any shape

  bool operator==(const Withdrawal&) const = default;
};

struct Shortlist {
  struct Place {
    std::size_t result;
    bool stale;
  };

  std::vector<Place> places;  // from the winner down
  bool provisional = false;
  std::map<std::int64_t, Withdrawal> withdrawals;  // by fingerprint
};

Shortlist choose_shortlist(const KeyHistory& history);

}  // namespace tilebook

// A book's short lists, in memory.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <tilebook/lookup.hpp>
#include <vector>

#include "db/format/verdict.hpp"
#include "variants/core/hash.hpp"
#include "variants/core/shape.hpp"
#include "variants/core/variant_name.hpp"

namespace tilebook::detail {

class TableVariant;

/// A row of `programs`. The views point at the snapshot's blobs.
struct ProgramRow {
  std::string hash;
  std::string recipe;
  std::string needs;
  std::string prelude;
  std::string options;
  std::string_view binary;
  std::string_view host_binary;
  std::string_view source;

  /// Looking up does not ask this, and so does without the hashes.
  bool is_intact() const {
    return hash == hash_of({recipe, binary, host_binary, needs, source, prelude, options});
  }
};

/// A row of `shortlist`.
struct ShortlistRow {
  VariantName name;
  std::string origin;
  double time_us = 0;
  bool reproducible = false;
  bool provisional = false;
  bool stale = false;
  const ProgramRow* program = nullptr;  // null where the book has no binary
  const ProgramRow* packer = nullptr;   // null for the plain layout too
  std::int64_t fingerprint = 0;
  Coverage coverage;
  bool failed_elsewhere = false;          // at some shape, so it serves only where it was tuned
  std::int64_t registers = 0;             // of a thread; 0 if they are not known
  const TableVariant* variant = nullptr;  // set in a table's own copy of the row

  bool is_foreign() const { return origin == "imported" || origin == "replayed"; }

  bool meets(const TableOptions& options) const {
    return (reproducible || !options.reproducible) &&
           ((program != nullptr && !is_foreign()) || !options.launchable);
  }
};

/// The short lists of all keys that differ only in shape.
struct Section {
  std::string op;
  std::string device;
  std::string cache;
  std::string layout;
  std::string backend;
  std::string arch;
  std::vector<std::string> dims;
  std::size_t dynamic = 0;
  std::int64_t calls = 1;
  std::int64_t definition = 0;                       // of the op; 0 if it is not known
  std::map<Shape, std::vector<ShortlistRow>> lists;  // each from its winner down
  bool fixed = false;  // the op has no dynamic dimension, and is never guessed; `dynamic` is then 0
  std::string traits;  // every one
  std::string inputs;  // empty for the op's first set
  std::string default_traits;
  std::string first_inputs;  // that set's name; empty if it is not known
};

struct Snapshot {
  std::string path;
  std::vector<Section> sections;
  std::map<std::string, ProgramRow, std::less<>> programs;
  std::map<std::string, std::string, std::less<>> blobs;
};

/// Reads no measurement, and each program and blob once.
std::shared_ptr<const Snapshot> read_snapshot(const std::string& path);

}  // namespace tilebook::detail

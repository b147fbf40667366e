#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "db/lookup/sqlite.hpp"
#include "db/records.hpp"

namespace tilebook {

/// A row of a short list, or a baseline or floor of the newest final.
struct Standing {
  Measurement measurement;
  Tolerance tolerance;
  bool winner = false;
  bool provisional = false;
  bool any_size = false;
  std::string program;  // hashes, empty where the book has none
  std::string packer;
  std::string fixture;
};

/// A book, open for a sweep. Each call that writes is one transaction.
class Store {
 public:
  enum class Mode { read, write };

  /// To write, a missing book is made.
  Store(const std::string& path, Mode mode);

  void append(const Subject& subject, std::span<const Measurement> measurements);

  /// Records a final. Within a layout the candidates come first, the winner at their head.
  /// `fixture` is what a recheck needs to make inputs and verify without a compiler.
  /// The finalists were chosen among the measurements created until `seen_until`.
  void add_final(const Subject& subject, std::span<const Finalist> finalists, std::string_view fixture,
                 std::int64_t seen_until = INT64_MAX);

  /// Adds all that another book holds and this one lacks, and gives the number of new measurements.
  std::int64_t merge(const std::string& path);

  /// The newest measurement of each variant, in every layout.
  std::vector<Measurement> latest(const Subject& subject);

  /// The short lists in every layout, each from its winner down, then the baselines and floors.
  std::vector<Standing> standings(const Subject& subject);

  /// Whether a measurement that could change a winner is newer than the last final.
  bool awaits_final(const Subject& subject);

  /// Everything that has a winner.
  std::vector<Subject> subjects();

  StoredProgram program(std::string_view hash);
  std::string blob(std::string_view hash);

  sql::Database& database() { return database_; }

 private:
  std::int64_t key_id(const Subject& subject, const std::string& layout);
  std::int64_t next_time(std::int64_t key, std::int64_t given);
  std::string insert(std::int64_t key, const Measurement& measurement, std::optional<sql::Blob> final_id);
  std::optional<std::string> add_blob(std::string_view bytes);
  std::optional<std::string> add_program(const StoredProgram& program);

  sql::Database database_;
  std::optional<sql::Statement> insert_, touch_;
};

}  // namespace tilebook

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "db/format/sqlite.hpp"
#include "db/store/records.hpp"
#include "db/store/report_records.hpp"

namespace tilebook {

/// What a book notes of a final, beside its finalists.
struct FinalNotes {
  enum class Kind {
    full,
    brief,    // cut short, so the next sweep holds another
    renewal,  // verified after an edit, and not timed
  };

  std::string fixture;  // what a recheck needs to make inputs and verify without a compiler
  Kind kind = Kind::full;
  std::int64_t seen_until = INT64_MAX;  // the finalists were chosen among the measurements created until then
  bool recheck = false;  // it repeats the finals that they came from, and keeps their place among others
};

/// A book, open for a sweep. Each call that writes is one transaction.
class Store {
 public:
  enum class Mode { read, write };

  /// To write, a missing book is made.
  Store(const std::string& path, Mode mode);

  /// Makes this workload's definition that of its op on its device. Results of any other stop serving.
  /// It also calls `set_defaults`.
  void define(const Workload& workload, const std::string& default_traits = "",
              const std::string& first_inputs = "");

  /// Notes which traits and which input set a table of this key's op and device has if it asks for none.
  void set_defaults(const Key& key, const std::string& traits, const std::string& inputs);

  void append(const Workload& workload, std::span<const Measurement> measurements);

  /// Records a final. Within a layout the candidates come first, the winner at their head.
  void add_final(const Workload& workload, std::span<const Finalist> finalists, const FinalNotes& notes = {});

  /// Adds all that another book holds and this one lacks, and gives the number of new measurements.
  std::int64_t merge(const std::string& path);

  /// The newest measurement of each variant.
  std::vector<Measurement> latest(const Key& key);

  /// The short lists, each from its winner down, then the baselines and floors.
  std::vector<Finalist> shortlists(const Key& key);

  /// The same, and then the others of the last final that was timed, which a later edit may bring back.
  std::vector<Finalist> finalists(const Key& key);

  /// A measurement of each program that was ever a finalist.
  std::vector<Measurement> programs(const Key& key);

  /// Whether a measurement that could change a winner is newer than the last full final.
  bool awaits_final(const Key& key);

  enum class Having { anything, winner };

  /// Each has an empty layout, and the definition that stands for its table.
  std::vector<Workload> workloads(Having having);

  /// Where a variant that is short-listed on this device has failed, and has not passed since.
  std::vector<std::pair<Key, VariantName>> failures_of_listed(const std::string& op,
                                                              const std::string& device);

  /// Those of the family's first measurement; empty if there is none.
  std::string some_params(const std::string& op, const std::string& family);

  /// The key with every trait, and with the name of its input set even if that is the op's first.
  Key with_defaults(Key key);

  std::int64_t measurement_count();

  /// Reads the program and the packer that it has the hashes of. These two throw if what they read is
  /// damaged.
  void load(Finalist& finalist);
  std::string blob(std::string_view hash);

  // For the reports. A key here has its layout.
  std::vector<Workload> keys();
  void for_each_measurement(const Key& key, const std::function<void(const Measurement&)>& visit);
  std::optional<Finalist> winner(const Key& key);
  bool holds(std::string_view measurement_id);
  bool has_family(const std::string& family);
  void for_each_source_use(const std::function<void(const SourceUse&)>& visit);

  /// Whether a final's times are only those of an earlier one, which it took over after an edit.
  bool is_renewal(const Key& key, std::string_view final_id);

  /// The programs that may not be launched for a key, by fingerprint: those that failed under it, and with
  /// the time of their failure, those that failed under a key that is only timed in another way.
  std::map<std::int64_t, std::int64_t> withdrawn_programs(const Key& key);

  /// By measurement, and then by input set.
  std::map<std::string, std::map<std::string, double>> typical_times(const Key& key);

  /// These two are for all layouts, so the key has none. Nothing is set for a key without results.
  void set_spaces(const Key& key, std::span<const FamilySpace> spaces);
  std::vector<FamilySpace> spaces(const Key& key);

  /// Every column of a public view, the fastest row first. It takes a key as its parameters.
  enum class View { results, latest, winners };
  sql::Statement view(View which);

  /// While it lives the book is seen in one state, and no sweep can commit.
  sql::Transaction snapshot() { return {database_, sql::Transaction::Kind::read}; }

  sql::Database& database() { return database_; }

 private:
  std::int64_t key_id(const Workload& workload, const std::string& layout);
  std::int64_t next_time(std::int64_t key, std::int64_t given);
  std::string insert(std::int64_t key, const Workload& workload, const Measurement& measurement,
                     std::optional<sql::Blob> final_id);
  std::optional<std::string> add_blob(std::string_view bytes);
  std::optional<std::string> add_program(const StoredProgram& program);
  bool set_layout(const Workload& workload, const Finalist& winner, std::int64_t created);
  void load(StoredProgram& program);

  /// Prepared once. Run it to its end, or it keeps the book locked.
  sql::Statement& prepared(const std::string& text);

  // Each reads the columns before it.
  static constexpr const char* kWorkloadColumns =
      "op, shape, device, cache, traits, inputs, calls, layout, k.dims, k.dynamic, backend, arch, flops, "
      "bytes";
  static Workload read_workload(const sql::Statement& row);
  static std::string measurement_columns(char table);
  static Measurement read_measurement(const sql::Statement& row, int at = 0);

  sql::Database database_;
  std::map<std::string, sql::Statement> statements_;
};

}  // namespace tilebook

// Writing to a book.
#include "db/store/store.hpp"

#include <fmt/core.h>
#include <sys/random.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <set>
#include <tilebook/error.hpp>

#include "db/format/book_file.hpp"
#include "db/format/shortlist.hpp"
#include "db/format/shortlist_rule.hpp"
#include "db/store/schema.hpp"
#include "variants/core/hash.hpp"

namespace tilebook {
namespace {

std::int64_t now_us() {
  return std::chrono::duration_cast<std::chrono::microseconds>(
             std::chrono::system_clock::now().time_since_epoch())
      .count();
}

// The time comes first, so that new ids land at the end of their index.
std::string new_id() {
  std::string id(16, '\0');
  const std::int64_t milliseconds = now_us() / 1000;
  for (int i = 0; i < 6; ++i) id[i] = static_cast<char>(milliseconds >> (40 - 8 * i));
  if (getrandom(&id[6], 10, 0) != 10) throw Error("the system gives no random bytes for a measurement's id");
  return id;
}

template <class Value>
std::optional<Value> only_if(bool known, Value value) {
  return known ? std::optional(value) : std::nullopt;
}

// The variants that a final timed, or that were measured by the time `until`, as a sorted array of hashes.
std::string seen_variants(sql::Database& book, std::int64_t key, std::string_view final_id,
                          std::int64_t until) {
  std::vector<std::int64_t> seen;
  sql::Statement row = book.query(
      "SELECT DISTINCT family, params FROM measurements "
      "WHERE key_id = ? AND role = 'candidate' AND (created <= ? OR final_id = ?)",
      key, until, sql::Blob{final_id});
  while (row.next()) seen.push_back(variant_hash({row.text(0), row.text(1)}));
  std::ranges::sort(seen);
  return {reinterpret_cast<const char*>(seen.data()), seen.size() * sizeof(std::int64_t)};
}

// Most of a sweep's results are right, new and slow, and so need not have the key's whole history read again.
bool may_change_shortlist(sql::Database& book, std::int64_t key, std::span<const Measurement* const> added) {
  sql::Statement winner = book.query(
      "SELECT time_us FROM shortlist WHERE key_id = ?1 AND rank = 0 AND NOT (provisional AND program IS NOT "
      "NULL) "
      "AND NOT EXISTS (SELECT 1 FROM withdrawals WHERE key_id = ?1)",
      key);
  if (!winner.next()) return true;
  sql::Statement rows =
      book.prepare("SELECT count(*) FROM measurements WHERE key_id = ? AND family = ? AND params = ?");
  return std::ranges::any_of(added, [&](const Measurement* m) {
    return m->status != Status::ok || m->timing.median <= winner.real(0) * kContending ||
           (rows.with(key, m->variant.family, m->variant.params).next() && rows.integer(0) > 1);
  });
}

}  // namespace

Store::Store(const std::string& path, Mode mode)
    : database_(mode == Mode::write ? open_or_create_book(path) : open_book(path)) {}

sql::Statement& Store::prepared(const std::string& text) {
  const auto found = statements_.find(text);
  return found != statements_.end() ? found->second
                                    : statements_.emplace(text, database_.prepare(text)).first->second;
}

void Store::set_spaces(const Key& key, std::span<const FamilySpace> spaces) {
  sql::Transaction transaction(database_, sql::Transaction::Kind::write);
  const std::string own = fmt::format("key_id IN (SELECT id FROM keys WHERE {})", Key::kMatches);
  const std::int64_t now =
      std::max(now_us(), database_.integer("SELECT max(updated) + 1 FROM spaces WHERE " + own, key));
  database_.prepare("DELETE FROM spaces WHERE " + own).run(key);
  sql::Statement insert = database_.prepare(fmt::format(
      "INSERT INTO spaces SELECT id, ?, ?, ?, ?, ?, ? FROM keys WHERE {} LIMIT 1", Key::kMatches));
  for (const FamilySpace& space : spaces)
    insert.run(now, space.family, space.layout, space.variants, space.settings, space.folders, key);
  transaction.commit();
}

std::int64_t Store::key_id(const Workload& workload, const std::string& layout) {
  Key key = workload;
  key.layout = layout;
  return database_.integer(
      fmt::format(
          "INSERT INTO keys ({}, dims, dynamic, backend, arch, flops, bytes) "
          "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET dims = excluded.dims, "
          "dynamic = excluded.dynamic, backend = excluded.backend, arch = excluded.arch, "
          "flops = excluded.flops, bytes = excluded.bytes RETURNING id",
          Key::kColumns),
      key, workload.dims, workload.dynamic, workload.backend, workload.arch, workload.flops, workload.bytes);
}

void Store::define(const Workload& workload, const std::string& default_traits,
                   const std::string& first_inputs) {
  sql::Transaction transaction(database_, sql::Transaction::Kind::write);
  set_defaults(workload, default_traits, first_inputs);
  const std::int64_t before = database_.integer(
      "SELECT definition FROM definitions WHERE op = ? AND device = ?", workload.op, workload.device);
  database_
      .prepare(
          "INSERT INTO definitions VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET definition = "
          "excluded.definition, "
          "dims = excluded.dims, dynamic = excluded.dynamic, updated = max(updated + 1, excluded.updated)")
      .run(workload.op, workload.device, workload.definition, workload.dims, workload.dynamic, now_us());
  database_
      .prepare("UPDATE layouts SET updated = max(updated, ?) WHERE op = ? AND device = ? AND definition = ?")
      .run(now_us(), workload.op, workload.device, workload.definition);
  if (before != workload.definition) {
    update_shortlists(database_, database_.query("SELECT id FROM keys WHERE op = ? AND device = ?",
                                                 workload.op, workload.device));
  }
  transaction.commit();
}

void Store::set_defaults(const Key& key, const std::string& traits, const std::string& inputs) {
  database_
      .prepare(
          "INSERT INTO defaults VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET traits = excluded.traits, "
          "inputs = excluded.inputs, updated = max(updated + 1, excluded.updated)")
      .run(key.op, key.device, traits, inputs, now_us());
}

// Later than all that the key holds, even if this machine's clock is behind the one that wrote that.
std::int64_t Store::next_time(std::int64_t key, std::int64_t given) {
  sql::Statement& touch =
      prepared("UPDATE keys SET updated = max(updated + ?, ?) WHERE id = ? RETURNING updated");
  std::int64_t time = 0;
  for (touch.with(given == 0 ? 1 : 0, given == 0 ? now_us() : given, key); touch.next();)
    time = touch.integer(0);
  return given == 0 ? time : given;
}

std::string Store::insert(std::int64_t key, const Workload& workload, const Measurement& measurement,
                          std::optional<sql::Blob> final_id) {
  static const std::string text =
      "INSERT INTO measurements VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
      "?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING";
  const Measurement& m = measurement;
  std::string id = m.id.empty() ? new_id() : m.id;
  const bool timed = m.status == Status::ok;
  const sql::Blob samples{
      {reinterpret_cast<const char*>(m.timing.samples.data()), m.timing.samples.size() * sizeof(float)}};
  prepared(text).run(sql::Blob{id}, key, next_time(key, m.created), m.variant.family, m.variant.params,
                     kRoleNames[static_cast<int>(m.role)], status_name(m.status), m.message,
                     only_if(timed, m.timing.median), only_if(timed, m.timing.low),
                     only_if(timed, m.timing.high), only_if(timed, m.timing.spread), samples, m.reproducible,
                     m.build, m.identity, m.source_hash, m.driver, m.compiler, m.origin,
                     only_if(m.registers >= 0, m.registers), only_if(m.shared_bytes >= 0, m.shared_bytes),
                     only_if(m.spill_bytes >= 0, m.spill_bytes), final_id, workload.definition, m.fingerprint,
                     static_cast<int>(m.checks), m.stale);
  return id;
}

void Store::append(const Workload& workload, std::span<const Measurement> measurements) {
  if (measurements.empty()) return;
  sql::Transaction transaction(database_, sql::Transaction::Kind::write);
  std::map<std::string, std::vector<const Measurement*>> by_layout;
  for (const Measurement& measurement : measurements) by_layout[measurement.layout].push_back(&measurement);
  for (const auto& [layout, group] : by_layout) {
    const std::int64_t key = key_id(workload, layout);
    for (const Measurement* measurement : group) insert(key, workload, *measurement, std::nullopt);
    if (may_change_shortlist(database_, key, group))
      update_shortlists(database_, database_.query("SELECT ?", key));
  }
  transaction.commit();
}

// This and the next also mend a row that was damaged.
std::optional<std::string> Store::add_blob(std::string_view bytes) {
  if (bytes.empty()) return std::nullopt;
  std::string hash = hash_of({bytes});
  database_
      .prepare(
          "INSERT INTO blobs VALUES (?, ?) ON CONFLICT DO UPDATE SET bytes = excluded.bytes WHERE bytes <> "
          "excluded.bytes")
      .run(hash, sql::Blob{bytes});
  return hash;
}

std::optional<std::string> Store::add_program(const StoredProgram& program) {
  if (!program.hash.empty())
    return program.hash;  // its recipe's text is in that hash, and must stay as it is
  const ProgramImage& image = program.image;
  if (image.recipe.steps.empty()) return std::nullopt;
  const std::string recipe = image.recipe.format();
  std::string hash = hash_of({recipe, image.binary, image.host_binary, image.needs, program.source,
                              program.prelude, program.options});
  database_.prepare("REPLACE INTO programs VALUES (?, ?, ?, ?, ?, ?, ?, ?)")
      .run(hash, recipe, add_blob(image.binary), add_blob(image.host_binary), image.needs,
           add_blob(program.source), program.prelude, program.options);
  return hash;
}

// The newest winner from source sets its layout's tensors and packer. Gives true if those have changed.
bool Store::set_layout(const Workload& workload, const Finalist& winner, std::int64_t created) {
  const auto program = add_program(winner.program);
  const auto packer = add_program(winner.packer);
  if (!program) return false;
  const std::string& layout = winner.measurement.layout;
  sql::Statement before = database_.query(
      "SELECT program, packer FROM layouts WHERE op = ? AND device = ? AND layout = ? AND definition = ? AND "
      "traits = ?",
      workload.op, workload.device, layout, workload.definition, workload.traits);
  const bool same = before.next() && before.view(1) == packer.value_or("") &&
                    can_share_table(database_, before.view(0), "", *program, "");
  database_
      .prepare(
          "INSERT INTO layouts VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET program = "
          "excluded.program, "
          "packer = excluded.packer, updated = max(updated + 1, excluded.updated)")
      .run(workload.op, workload.device, layout, workload.traits, workload.definition, program, packer,
           created);
  return !same;
}

void Store::add_final(const Workload& workload, std::span<const Finalist> finalists,
                      const FinalNotes& notes) {
  constexpr std::string_view kKinds[] = {"full", "brief", "renewal"};
  sql::Transaction transaction(database_, sql::Transaction::Kind::write);
  const std::string id = new_id();
  std::map<std::string, std::vector<const Finalist*>> by_layout;
  for (const Finalist& finalist : finalists) by_layout[finalist.measurement.layout].push_back(&finalist);
  for (const auto& [layout, group] : by_layout) {
    const std::int64_t key = key_id(workload, layout);
    int rank = 0;
    for (const Finalist* finalist : group) {
      const std::string measurement = insert(key, workload, finalist->measurement, sql::Blob{id});
      for (const auto& [inputs, time_us] : finalist->typical_us)
        prepared("REPLACE INTO typical_times VALUES (?, ?, ?)").run(sql::Blob{measurement}, inputs, time_us);
      const Coverage& coverage = finalist->coverage;
      database_.prepare("INSERT INTO finalists VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")
          .run(key, sql::Blob{id}, rank++, sql::Blob{measurement}, coverage.any_size,
               finalist->tolerance.rtol, finalist->tolerance.atol, add_program(finalist->program),
               add_program(finalist->packer), coverage.varied, coverage.broken, coverage.large);
    }
    const std::int64_t created = next_time(key, group.front()->measurement.created);
    const std::int64_t swept = notes.recheck ? std::ranges::max(group, {}, &Finalist::swept)->swept : created;
    // A format 1 final stays of no known definition until it is verified from source.
    const std::int64_t definition =
        notes.recheck
            ? database_.integer("SELECT definition FROM finals WHERE key_id = ? AND swept = ?", key, swept)
            : workload.definition;
    database_.prepare("INSERT INTO finals VALUES (?, ?, ?, ?, ?, ?, ?, ?)")
        .run(key, sql::Blob{id}, created, sql::Blob{seen_variants(database_, key, id, notes.seen_until)},
             add_blob(notes.fixture), definition, kKinds[static_cast<int>(notes.kind)], swept);
    const bool all_shapes = !notes.recheck && set_layout(workload, *group.front(), created);
    update_shortlists(database_,
                      all_shapes
                          ? database_.query("SELECT id FROM keys WHERE op = ? AND device = ? AND layout = ?",
                                            workload.op, workload.device, layout)
                          : database_.query("SELECT ?", key));
  }
  transaction.commit();
}

}  // namespace tilebook

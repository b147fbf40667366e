// Writing to a book.
#include "db/store.hpp"

#include <sys/random.h>

#include <chrono>
#include <map>
#include <tilebook/error.hpp>

#include "db/lookup/book_file.hpp"
#include "db/schema.hpp"
#include "db/shortlist.hpp"
#include "variants/hash.hpp"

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

}  // namespace

Store::Store(const std::string& path, Mode mode)
    : database_(mode == Mode::write ? open_or_create_book(path) : open_book(path, false)) {}

std::int64_t Store::key_id(const Subject& subject, const std::string& layout) {
  return database_.integer(
      "INSERT INTO keys (op, shape, device, cache, layout, dims, dynamic, backend, arch, flops, bytes) "
      "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET dims = excluded.dims, "
      "dynamic = excluded.dynamic, flops = excluded.flops, bytes = excluded.bytes RETURNING id",
      subject.op, subject.shape, subject.device, subject.cache, layout, subject.dims, subject.dynamic,
      subject.backend, subject.arch, subject.flops, subject.bytes);
}

// Later than all that the key holds, even if this machine's clock is behind the one that wrote that.
std::int64_t Store::next_time(std::int64_t key, std::int64_t given) {
  if (!touch_)
    touch_ =
        database_.prepare("UPDATE keys SET updated = max(updated + ?, ?) WHERE id = ? RETURNING updated");
  std::int64_t time = 0;
  for (touch_->with(given == 0 ? 1 : 0, given == 0 ? now_us() : given, key); touch_->next();)
    time = touch_->integer(0);
  return given == 0 ? time : given;
}

std::string Store::insert(std::int64_t key, const Measurement& measurement,
                          std::optional<sql::Blob> final_id) {
  if (!insert_) {
    insert_ = database_.prepare(
        "INSERT INTO measurements VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
        "?, ?) "
        "ON CONFLICT DO NOTHING");
  }
  const Measurement& m = measurement;
  std::string id = m.id.empty() ? new_id() : m.id;
  const bool timed = m.status == Status::ok;
  const sql::Blob samples{
      {reinterpret_cast<const char*>(m.timing.samples.data()), m.timing.samples.size() * sizeof(float)}};
  insert_->run(
      sql::Blob{id}, key, next_time(key, m.created), m.family, m.params, kRoleNames[static_cast<int>(m.role)],
      status_name(m.status), m.message, only_if(timed, m.timing.median), only_if(timed, m.timing.low),
      only_if(timed, m.timing.high), only_if(timed, m.timing.spread), samples, m.reproducible, m.build,
      m.identity, m.source_hash, m.driver, m.compiler, m.origin, only_if(m.registers >= 0, m.registers),
      only_if(m.shared_bytes >= 0, m.shared_bytes), only_if(m.spill_bytes >= 0, m.spill_bytes), final_id);
  return id;
}

void Store::append(const Subject& subject, std::span<const Measurement> measurements) {
  if (measurements.empty()) return;
  sql::Transaction transaction(database_, sql::Transaction::Kind::write);
  std::map<std::string, std::vector<const Measurement*>> by_layout;
  for (const Measurement& measurement : measurements) by_layout[measurement.layout].push_back(&measurement);
  for (const auto& [layout, group] : by_layout) {
    const std::int64_t key = key_id(subject, layout);
    for (const Measurement* measurement : group) insert(key, *measurement, std::nullopt);
    if (may_change_shortlist(database_, key, group)) settle(database_, key);
  }
  transaction.commit();
}

std::optional<std::string> Store::add_blob(std::string_view bytes) {
  if (bytes.empty()) return std::nullopt;
  std::string hash = hash_of({bytes});
  database_.prepare("INSERT INTO blobs VALUES (?, ?) ON CONFLICT DO NOTHING").run(hash, sql::Blob{bytes});
  return hash;
}

std::optional<std::string> Store::add_program(const StoredProgram& program) {
  const ProgramImage& image = program.image;
  if (image.recipe.steps.empty()) return std::nullopt;
  const std::string recipe = image.recipe.format();
  std::string hash = hash_of({recipe, image.binary, image.host_binary, image.needs, program.source,
                              program.prelude, program.options});
  database_.prepare("INSERT INTO programs VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING")
      .run(hash, recipe, add_blob(image.binary), add_blob(image.host_binary), image.needs,
           add_blob(program.source), program.prelude, program.options);
  return hash;
}

void Store::add_final(const Subject& subject, std::span<const Finalist> finalists, std::string_view fixture,
                      std::int64_t seen_until) {
  sql::Transaction transaction(database_, sql::Transaction::Kind::write);
  const std::string id = new_id();
  std::map<std::string, std::vector<const Finalist*>> by_layout;
  for (const Finalist& finalist : finalists) by_layout[finalist.measurement.layout].push_back(&finalist);
  for (const auto& [layout, group] : by_layout) {
    const std::int64_t key = key_id(subject, layout);
    int rank = 0;
    for (const Finalist* finalist : group) {
      const std::string measurement = insert(key, finalist->measurement, sql::Blob{id});
      database_.prepare("INSERT INTO finalists VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")
          .run(key, sql::Blob{id}, rank++, sql::Blob{measurement}, finalist->any_size,
               finalist->tolerance.rtol, finalist->tolerance.atol, add_program(finalist->program),
               add_program(finalist->packer));
    }
    database_.prepare("INSERT INTO finals VALUES (?, ?, ?, ?, ?)")
        .run(key, sql::Blob{id}, next_time(key, group.front()->measurement.created),
             sql::Blob{seen_variants(database_, key, id, seen_until)}, add_blob(fixture));
    settle(database_, key);
  }
  transaction.commit();
}

}  // namespace tilebook

// Reading what a sweep needs from a book.
#include <algorithm>
#include <cstring>
#include <tilebook/error.hpp>

#include "db/lookup/book_file.hpp"
#include "db/store.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

const std::string kColumns =
    "SELECT m.id, m.created, layout, m.family, m.params, role, status, message, m.time_us, low_us, high_us, "
    "spread, "
    "samples, m.reproducible, m.final_id IS NOT NULL, build, identity, source_hash, driver, compiler, "
    "m.origin, "
    "ifnull(registers, -1), ifnull(shared_bytes, -1), ifnull(spill_bytes, -1)";
constexpr int kColumnCount = 24;
const std::string kSubject = " op = ?1 AND shape = ?2 AND device = ?3 AND cache = ?4 ";

template <class Enum>
Enum read_word(std::span<const std::string_view> words, std::string_view word) {
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) throw Error("the book is damaged: a measurement says " + quote(word));
  return static_cast<Enum>(found - words.begin());
}

Measurement read_measurement(const sql::Statement& row) {
  std::vector<float> samples(row.view(12).size() / sizeof(float));
  if (!samples.empty()) std::memcpy(samples.data(), row.view(12).data(), samples.size() * sizeof(float));
  return {row.text(0),
          row.integer(1),
          row.text(2),
          row.text(3),
          row.text(4),
          read_word<Role>(kRoleNames, row.view(5)),
          read_word<Status>(kStatusNames, row.view(6)),
          row.text(7),
          {std::move(samples), row.real(8), row.real(9), row.real(10), row.real(11)},
          row.integer(13) != 0,
          row.integer(14) != 0,
          row.text(15),
          row.text(16),
          row.text(17),
          row.text(18),
          row.text(19),
          row.text(20),
          static_cast<int>(row.integer(21)),
          static_cast<int>(row.integer(22)),
          static_cast<int>(row.integer(23))};
}

}  // namespace

std::vector<Measurement> Store::latest(const Subject& subject) {
  sql::Statement row =
      database_.query(kColumns + " FROM keys k CROSS JOIN measurements m ON m.key_id = k.id WHERE" +
                          kSubject + "ORDER BY layout, family, params, created, m.id",
                      subject.op, subject.shape, subject.device, subject.cache);
  std::vector<Measurement> found;
  while (row.next()) {
    Measurement next = read_measurement(row);
    if (!found.empty() && found.back().layout == next.layout && found.back().name() == next.name())
      found.pop_back();
    found.push_back(std::move(next));
  }
  return found;
}

std::vector<Standing> Store::standings(const Subject& subject) {
  const std::string candidates =
      ", s.rank = 0, provisional, s.any_size, s.program, s.packer, fixture, rtol, atol "
      "FROM keys k CROSS JOIN shortlist s ON s.key_id = k.id CROSS JOIN measurements m ON m.id = "
      "s.measurement "
      "LEFT JOIN finals f ON f.key_id = k.id AND f.id = m.final_id "
      "LEFT JOIN finalists e ON e.key_id = k.id AND e.final_id = m.final_id AND e.measurement = m.id WHERE" +
      kSubject + "ORDER BY layout, s.rank";
  const std::string peers =
      ", 0, 0, any_size, program, packer, fixture, rtol, atol FROM keys k CROSS JOIN finals f ON f.key_id = "
      "k.id "
      "CROSS JOIN finalists e ON e.key_id = k.id AND e.final_id = f.id CROSS JOIN measurements m ON m.id = "
      "e.measurement "
      "WHERE" +
      kSubject +
      "AND role <> 'candidate' AND f.id = (SELECT id FROM finals WHERE key_id = k.id "
      "ORDER BY created DESC, id DESC LIMIT 1) ORDER BY layout, rank";
  std::vector<Standing> found;
  for (const std::string& rest : {candidates, peers}) {
    sql::Statement row =
        database_.query(kColumns + rest, subject.op, subject.shape, subject.device, subject.cache);
    for (constexpr int at = kColumnCount; row.next();) {
      found.push_back({read_measurement(row),
                       {row.real(at + 6), row.real(at + 7)},
                       row.integer(at) != 0,
                       row.integer(at + 1) != 0,
                       row.integer(at + 2) != 0,
                       row.text(at + 3),
                       row.text(at + 4),
                       row.text(at + 5)});
    }
  }
  return found;
}

bool Store::awaits_final(const Subject& subject) {
  return database_.integer(
             "SELECT EXISTS (SELECT 1 FROM keys k WHERE" + kSubject +
                 "AND EXISTS (SELECT 1 FROM shortlist WHERE key_id = k.id AND provisional)) OR EXISTS ("
                 "SELECT 1 FROM keys k CROSS JOIN measurements m ON m.key_id = k.id WHERE" +
                 kSubject +
                 "AND status = 'ok' AND final_id IS NULL AND created > (SELECT ifnull(max(created), 0) "
                 "FROM keys j CROSS JOIN finals f ON f.key_id = j.id WHERE" +
                 kSubject + "))",
             subject.op, subject.shape, subject.device, subject.cache) != 0;
}

std::vector<Subject> Store::subjects() {
  sql::Statement row = database_.query(
      "SELECT op, shape, device, cache, dims, dynamic, backend, arch, flops, bytes FROM keys k "
      "WHERE EXISTS (SELECT 1 FROM shortlist WHERE key_id = k.id) GROUP BY op, shape, device, cache ORDER BY "
      "min(id)");
  std::vector<Subject> found;
  while (row.next()) {
    found.push_back({row.text(0), row.text(1), row.text(2), row.text(3), row.text(4), row.integer(5),
                     row.text(6), row.text(7), row.integer(8), row.integer(9)});
  }
  return found;
}

std::string Store::blob(std::string_view hash) {
  if (hash.empty()) return {};
  sql::Statement row = database_.query("SELECT bytes FROM blobs WHERE hash = ?", hash);
  if (!row.next()) throw Error("the book is damaged: it lacks the blob " + quote(hash));
  return row.text(0);
}

StoredProgram Store::program(std::string_view hash) {
  if (hash.empty()) return {};
  ProgramImage image = read_program(database_, hash);
  sql::Statement row = database_.query("SELECT source, prelude, options FROM programs WHERE hash = ?", hash);
  row.next();
  return {std::move(image), blob(row.view(0)), row.text(1), row.text(2)};
}

}  // namespace tilebook

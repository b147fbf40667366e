#include "db/format/format1.hpp"

#include "db/format/shortlist.hpp"

namespace tilebook {
namespace {

// `@` stands before the old tables' names, and `#` before the views'.
//
// Format 1 has no definitions, so its rows belong to any table, and its finalists keep their guesses. It does
// not say which binary failed, so a failure stands for every program of that variant, source and compiler.
// Only a screening is surely from source, and so lifts one; likewise the packer that came last stands,
// and not that of the last final, which may have been a recheck.
constexpr std::string_view kViews = R"sql(
CREATE TEMP VIEW #keys AS SELECT id, op, shape, device, cache, layout, dims, dynamic, backend, arch, flops, bytes,
  updated, '' AS traits, '' AS inputs, cache <> 'flush' AS calls FROM @keys;
CREATE TEMP VIEW #blobs AS SELECT * FROM @blobs;
CREATE TEMP VIEW #programs AS SELECT * FROM @programs;
CREATE TEMP VIEW #measurements AS SELECT id, key_id, created, family, params, role, status, message, time_us,
  low_us, high_us, spread, samples, reproducible, build, identity, source_hash, driver, compiler, origin, registers,
  shared_bytes, spill_bytes, final_id, 0 AS definition,
  CASE WHEN status IN ('wrong', 'crash') THEN $ WHEN final_id IS NULL THEN 0 ELSE ifnull((
    SELECT fnv(ifnull(p.binary, '') || ifnull(p.host_binary, '') || p.recipe || ifnull(q.binary, '') || ifnull(q.recipe, ''))
    FROM @finalists e JOIN @programs p ON p.hash = e.program LEFT JOIN @programs q ON q.hash = e.packer
    WHERE e.key_id = m.key_id AND e.final_id = m.final_id AND e.measurement = m.id), 0) END AS fingerprint,
  origin = 'local' AND final_id IS NULL AND status IN ('ok', 'wrong', 'crash') AS checks, 0 AS stale, m.rowid AS rowid
  FROM @measurements m;
CREATE TEMP VIEW #finals AS SELECT key_id, id, created, seen, fixture, 0 AS definition, 'full' AS kind, created AS swept
  FROM @finals;
CREATE TEMP VIEW #finalists AS SELECT key_id, final_id, rank, measurement, any_size, rtol, atol, program, packer,
  255 AS varied, 0 AS broken, 0 AS large FROM @finalists;
CREATE TEMP VIEW #typical_times AS SELECT x'' AS measurement, '' AS inputs, 0.0 AS time_us WHERE false;
CREATE TEMP VIEW #definitions AS SELECT '' AS op, '' AS device, 0 AS definition, '' AS dims, 0 AS dynamic, 0 AS updated
  WHERE false;
CREATE TEMP VIEW #spaces AS SELECT 0 AS key_id, '' AS family, '' AS layout, 0 AS variants, '' AS settings,
  '' AS folders, 0 AS updated WHERE false;
CREATE TEMP VIEW #defaults AS SELECT '' AS op, '' AS device, '' AS traits, '' AS inputs, 0 AS updated WHERE false;
CREATE TEMP TABLE #layouts AS SELECT op, device, layout, '' AS traits, 0 AS definition, program, packer,
  created AS updated FROM (
  SELECT *, row_number() OVER (PARTITION BY op, device, layout ORDER BY since DESC, created DESC) AS place FROM (
    SELECT op, device, layout, program, packer, created, min(created) OVER (PARTITION BY op, device, layout, packer) AS since
    FROM @keys k JOIN @finals f ON f.key_id = k.id JOIN @finalists e ON e.key_id = k.id AND e.final_id = f.id AND rank = 0
    WHERE program IS NOT NULL)) WHERE place = 1;
)sql";

}  // namespace

void view_format_1(sql::Database& book, const std::string& from, const std::string& to) {
  std::string text;
  for (const char c : kViews)
    text += c == '@' ? from : c == '#' ? to : c == '$' ? kSourceOfM : std::string(1, c);
  book.execute(text);
}

}  // namespace tilebook

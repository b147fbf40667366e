#include "db/lookup/snapshot.hpp"

#include <algorithm>
#include <cmath>
#include <tilebook/error.hpp>

#include "db/format/book_file.hpp"
#include "db/format/key.hpp"
#include "variants/core/recipe.hpp"
#include "variants/core/text.hpp"
#include "variants/core/traits.hpp"

namespace tilebook::detail {
namespace {

class SnapshotReader {
 public:
  SnapshotReader(sql::Database& book, Snapshot& snapshot)
      : snapshot_(snapshot),
        // What a sweep noted of an op comes before what an import made up.
        keys_(
            book.prepare("SELECT op, device, cache, layout, calls, ifnull(d.dims, k.dims), backend, arch, "
                         "ifnull(d.dynamic, k.dynamic), shape, id, k.dims, definition, k.traits, "
                         "ifnull(nullif(k.inputs, f.inputs), ''), f.traits, f.inputs FROM keys k "
                         "LEFT JOIN definitions d USING (op, device) LEFT JOIN defaults f USING (op, device) "
                         "ORDER BY backend = '', length(k.traits) DESC, k.updated DESC, id")),
        lists_(
            book.prepare("SELECT family, params, origin, time_us, reproducible, provisional, stale, program, "
                         "packer, fingerprint, any_size, varied, broken, large, source, "
                         "(SELECT registers FROM measurements WHERE id = measurement) FROM shortlist "
                         "WHERE key_id = ? ORDER BY rank")),
        programs_(book.prepare("SELECT recipe, needs, prelude, options, binary, host_binary, source FROM "
                               "programs WHERE hash = ?")),
        blobs_(book.prepare("SELECT bytes FROM blobs WHERE hash = ?")) {
    for (sql::Statement row =
             book.query("SELECT op, fingerprint, shape, traits FROM withdrawals CROSS JOIN keys "
                        "ON id = key_id WHERE everywhere");
         row.next();) {
      failures_[{row.text(0), row.text(3), row.integer(1)}].push_back(read_shape(row.view(2)));
    }
  }

  void read() {
    while (keys_.next()) {
      std::vector<ShortlistRow> list = read_list(keys_.integer(10));
      if (list.empty()) continue;
      const std::optional<std::string> traits = traits_of_key();
      if (!traits) continue;
      Section& section = section_of_key(*traits);
      Shape shape = read_shape(keys_.view(9));
      check(shape.size() == split(keys_.view(11), ',').size(), "a shape does not match its op");
      // These are from before the op's dimensions were changed, or from another tuner's op of the same name.
      const ProgramRow* program = list.front().program;
      if (shape.size() != section.dims.size() ||
          (program != nullptr && keys_.view(11) != join(section.dims, ",") &&
           Recipe::parse(program->recipe).dims != section.dims))
        continue;
      section.lists.emplace(std::move(shape), std::move(list));
    }
    share_unknown_calls();
  }

 private:
  void check(bool sound, const char* fault) const {
    if (!sound) throw Error(snapshot_.path + " is damaged: " + fault);
  }

  Shape read_shape(std::string_view text) const {
    Shape shape;
    for (const std::string_view size : split(text == "-" ? "" : text, 'x'))
      check(shape.emplace_back(parse_integer(size).value_or(0)) > 0, "a shape is not one");
    return shape;
  }

  // A trait that came after the key has its default there. A key with a trait that is gone serves no more.
  std::optional<std::string> traits_of_key() const try {
    return complete_traits(keys_.view(13), keys_.view(15));
  } catch (const Error&) {
    return std::nullopt;
  }

  Section& section_of_key(const std::string& traits) {
    std::string name = traits + '\0';
    for (const int column : {0, 1, 2, 3, 4, 14}) (name += keys_.view(column)) += '\0';
    const auto [place, added] = sections_.try_emplace(name, snapshot_.sections.size());
    if (!added) return snapshot_.sections[place->second];
    const std::vector<std::string_view> dims = split(keys_.view(5), ',');
    const auto dynamic = static_cast<std::size_t>(keys_.integer(8));
    check(dynamic <= dims.size() && dims.size() <= kMaxDims, "an op's dimensions make no sense");
    return snapshot_.sections.emplace_back(Section{keys_.text(0),
                                                   keys_.text(1),
                                                   keys_.text(2),
                                                   keys_.text(3),
                                                   keys_.text(6),
                                                   keys_.text(7),
                                                   {dims.begin(), dims.end()},
                                                   dynamic < dims.size() ? dynamic : 0,
                                                   keys_.integer(4),
                                                   keys_.integer(12),
                                                   {},
                                                   dynamic == dims.size(),
                                                   traits,
                                                   keys_.text(14),
                                                   keys_.text(15),
                                                   keys_.text(16)});
  }

  // Flushed times from format 1 serve every number of calls, until their shape is swept with it.
  void share_unknown_calls() {
    for (const Section& old : snapshot_.sections) {
      if (old.calls != Key::kUnknownCalls) continue;
      for (Section& section : snapshot_.sections) {
        if (&section != &old &&
            std::tie(section.op, section.device, section.cache, section.layout, section.dims, section.traits,
                     section.inputs) ==
                std::tie(old.op, old.device, old.cache, old.layout, old.dims, old.traits, old.inputs))
          section.lists.insert(old.lists.begin(), old.lists.end());
      }
    }
  }

  std::vector<ShortlistRow> read_list(std::int64_t key) {
    std::vector<ShortlistRow> list;
    for (sql::Statement& row = lists_.with(key); row.next();) {
      const double time_us = row.real(3);
      check(std::isfinite(time_us) && time_us >= 0, "a time is not one");
      const ProgramRow* built = program(row.view(7));
      const ProgramRow* packer = program(row.view(8));
      const bool failed = has_failed(built, row.integer(9)) || has_failed(built, row.integer(14));
      list.push_back({{row.text(0), row.text(1)},
                      row.text(2),
                      time_us,
                      row.integer(4) != 0,
                      row.integer(5) != 0,
                      row.integer(6) != 0,
                      built,
                      packer,
                      row.integer(9),
                      {row.integer(10) != 0, row.integer(11), row.integer(12), row.integer(13) != 0},
                      failed,
                      row.integer(15)});
    }
    return list;
  }

  // Format 1 knows a failure by its source, but a program that does not allow the shape was not the one.
  bool has_failed(const ProgramRow* program, std::int64_t fingerprint) const {
    const auto found = failures_.find({keys_.text(0), keys_.text(13), fingerprint});
    if (found == failures_.end()) return false;
    if (program == nullptr) return true;
    const Recipe recipe = Recipe::parse(program->recipe);
    return std::ranges::any_of(found->second, [&](const Shape& shape) { return recipe.allows(shape); });
  }

  const ProgramRow* program(std::string_view hash) {
    if (hash.empty()) return nullptr;
    if (const auto known = snapshot_.programs.find(hash); known != snapshot_.programs.end())
      return &known->second;
    check(programs_.with(hash).next(), "a program is missing");
    ProgramRow row{std::string(hash),       programs_.text(0),      programs_.text(1),
                   programs_.text(2),       programs_.text(3),      blob(programs_.view(4)),
                   blob(programs_.view(5)), blob(programs_.view(6))};
    return &snapshot_.programs.emplace(hash, std::move(row)).first->second;
  }

  std::string_view blob(std::string_view hash) {
    if (hash.empty()) return {};
    if (const auto known = snapshot_.blobs.find(hash); known != snapshot_.blobs.end()) return known->second;
    check(blobs_.with(hash).next(), "a binary or a source is missing");
    return snapshot_.blobs.emplace(hash, blobs_.view(0)).first->second;
  }

  Snapshot& snapshot_;
  sql::Statement keys_, lists_, programs_, blobs_;
  std::map<std::string, std::size_t> sections_;
  // By op, traits and fingerprint: with other traits a program is to compute something else.
  std::map<std::tuple<std::string, std::string, std::int64_t>, std::vector<Shape>> failures_;
};

}  // namespace

std::shared_ptr<const Snapshot> read_snapshot(const std::string& path) {
  auto snapshot = std::make_shared<Snapshot>();
  snapshot->path = path;
  sql::Database book = open_book(path);
  const sql::Transaction one_state(book, sql::Transaction::Kind::read);
  SnapshotReader(book, *snapshot).read();
  return snapshot;
}

}  // namespace tilebook::detail

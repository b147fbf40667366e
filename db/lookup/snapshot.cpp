#include "db/lookup/snapshot.hpp"

#include <cmath>
#include <tilebook/error.hpp>

#include "db/lookup/book_file.hpp"
#include "variants/core/text.hpp"

namespace tilebook::detail {
namespace {

class SnapshotReader {
 public:
  SnapshotReader(sql::Database& book, Snapshot& snapshot)
      : snapshot_(snapshot),
        keys_(book.prepare("SELECT op, device, cache, layout, dims, backend, arch, dynamic, shape, id "
                           "FROM keys ORDER BY updated DESC, id")),
        lists_(book.prepare("SELECT family, params, origin, time_us, reproducible, provisional, program, "
                            "packer FROM shortlist WHERE key_id = ? ORDER BY rank")),
        programs_(book.prepare("SELECT recipe, needs, prelude, options, binary, host_binary, source FROM "
                               "programs WHERE hash = ?")),
        blobs_(book.prepare("SELECT bytes FROM blobs WHERE hash = ?")) {}

  void read() {
    while (keys_.next()) {
      std::vector<Listing> list = read_list(keys_.integer(9));
      if (list.empty()) continue;
      Section& section = section_of_key();
      // An op whose dimensions were changed: its newest keys come first, and only their like can answer.
      if (join(section.dims, ",") != keys_.view(4)) continue;
      Shape shape;
      for (const std::string_view size : split(keys_.view(8), 'x')) {
        check(shape.emplace_back(parse_integer(size).value_or(0)) > 0, "a shape is not one");
      }
      check(shape.size() == section.dims.size(), "a shape does not match its op");
      section.lists.emplace(std::move(shape), std::move(list));
    }
  }

 private:
  void check(bool sound, const char* fault) const {
    if (!sound) throw Error(snapshot_.path + " is damaged: " + fault);
  }

  Section& section_of_key() {
    std::string name;
    for (int column = 0; column < 4; ++column) (name += keys_.view(column)) += '\0';
    const auto [place, added] = sections_.try_emplace(name, snapshot_.sections.size());
    if (!added) return snapshot_.sections[place->second];
    const std::vector<std::string_view> dims = split(keys_.view(4), ',');
    const auto dynamic = static_cast<std::size_t>(keys_.integer(7));
    check(dynamic < dims.size() && dims.size() <= kMaxDims, "an op's dimensions make no sense");
    return snapshot_.sections.emplace_back(Section{keys_.text(0),
                                                   keys_.text(1),
                                                   keys_.text(2),
                                                   keys_.text(3),
                                                   keys_.text(5),
                                                   keys_.text(6),
                                                   {dims.begin(), dims.end()},
                                                   dynamic});
  }

  std::vector<Listing> read_list(std::int64_t key) {
    std::vector<Listing> list;
    for (lists_.with(key); lists_.next();) {
      const double time_us = lists_.real(3);
      check(std::isfinite(time_us) && time_us >= 0, "a time is not one");
      list.push_back({lists_.text(0), lists_.text(1), lists_.text(2), time_us, lists_.integer(4) != 0,
                      lists_.integer(5) != 0, program(lists_.view(6)), program(lists_.view(7))});
    }
    return list;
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
};

}  // namespace

std::shared_ptr<const Snapshot> read_snapshot(const std::string& path) {
  auto snapshot = std::make_shared<Snapshot>();
  snapshot->path = path;
  sql::Database book = open_book(path, false);
  book.execute("PRAGMA cell_size_check = ON");
  const sql::Transaction one_state(book, sql::Transaction::Kind::read);
  SnapshotReader(book, *snapshot).read();
  return snapshot;
}

}  // namespace tilebook::detail

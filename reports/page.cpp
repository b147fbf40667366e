// A page is fixed text around one JSON value, which page/data.js reads. The JSON is written straight into the
// page, since a tree of it would take ten times the memory and time of everything else.
#include "reports/page.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <cmath>
#include <iterator>

#include "reports/advice.hpp"
#include "reports/escape.hpp"
#include "reports/failures.hpp"
#include "reports/page_text.hpp"

namespace tilebook::reports {
namespace {

constexpr std::size_t kRoomForMessages = 1'000'000;  // bytes in a page

// Puts the commas in.
class Json {
 public:
  explicit Json(std::string& out) : out_(out) {}

  Json& key(std::string_view name) { return raw(script_string(name) + ":"); }
  void text(std::string_view value) { raw(script_string(value)); }
  void integer(std::int64_t value) { raw(fmt::format_int(value).c_str()); }
  void flag(bool value) { raw(value ? "true" : "false"); }
  void null() { raw("null"); }
  void number(double value) {
    raw(std::isfinite(value) ? fmt::format(FMT_COMPILE("{}"), static_cast<float>(value)) : "0");
  }

  Json& raw(std::string_view json) {
    if (std::string_view("[{:>").find(out_.back()) == std::string_view::npos) out_ += ',';
    out_ += json;
    return *this;
  }

  void object(auto members) { nest("{", members, '}'); }
  void tuple(auto items) { nest("[", items, ']'); }

  void array(const auto& range, auto write) {
    tuple([&] {
      for (const auto& item : range) write(item);
    });
  }

  void texts(const auto& range) {
    array(range, [&](std::string_view item) { text(item); });
  }

 private:
  void nest(std::string_view open, auto& inside, char close) {
    raw(open);
    inside();
    out_ += close;
  }

  std::string& out_;
};

// The ends are only shown, so they need no more digits than that.
void write_interval(Json& json, const Interval& time) {
  json.number(time.median);
  json.raw(format_time(time.low)).raw(format_time(time.high));
}

void write_key(Json& json, const Workload& workload) {
  json.key("device").text(workload.device);
  json.key("op").text(workload.op);
  json.key("cache").text(workload.cache);
  if (workload.calls != 1) json.key("calls").text(std::to_string(workload.calls));
}

class GroupWriter {
 public:
  GroupWriter(Json& json, const Group& group, std::size_t room)
      : json_(json),
        group_(group),
        boards_(make_boards(group)),
        advice_(advise(group, boards_.front())),
        failures_(sort_failures(group, room)) {}

  void write() {
    const Workload& workload = group_.workload();
    write_key(json_, workload);
    json_.key("backend").text(workload.backend);
    json_.key("dims").text(workload.dims);
    json_.key("dynamic").integer(workload.dynamic);
    json_.key("families").array(group_.families, [&](const MeasuredFamily& family) {
      json_.object([&] { write_family(family); });
    });
    json_.key("variants").array(group_.variants, [&](const MeasuredVariant& variant) {
      json_.tuple([&] {
        json_.integer(variant.family);
        for (const int value : variant.values) json_.integer(value);
      });
    });
    json_.key("sources").array(group_.sources, [&](const Source& source) {
      json_.texts(std::initializer_list<std::string_view>{source.driver, source.compiler, source.source_hash,
                                                          source.origin});
    });
    json_.key("causes").texts(failures_.causes);
    json_.key("messages").texts(failures_.messages);
    json_.key("shapes").array(group_.shapes,
                              [&](const ShapeResults& shape) { json_.object([&] { write_shape(shape); }); });
    json_.key("boards").array(boards_,
                              [&](const Board& board) { json_.object([&] { write_board(board); }); });
    write_advice(advice_.overall);
  }

 private:
  void write_family(const MeasuredFamily& family) {
    json_.key("name").text(family.name);
    json_.key("layout").text(family.layout);
    json_.key("role").text(kRoleNames[static_cast<int>(family.role)]);
    json_.key("axes").array(family.axes, [&](const MeasuredFamily::Axis& axis) {
      json_.object([&] {
        json_.key("name").text(axis.name);
        json_.key("values").texts(axis.values);
      });
    });
  }

  void write_shape(const ShapeResults& shape) {
    const std::int64_t start = shape.results.empty() ? 0 : shape.results.front().seconds;
    json_.key("name").text(shape.workload.shape);
    json_.key("flops").integer(shape.workload.flops);
    json_.key("bytes").integer(shape.workload.bytes);
    json_.key("measurements").integer(shape.measurements);
    json_.key("start").integer(start);
    json_.key("rows").array(shape.results,
                            [&](const Result& result) { json_.tuple([&] { write_row(result, start); }); });
    write_advice(advice_.by_shape[&shape - group_.shapes.data()]);
  }

  // The class Result in page/data.js names the places.
  void write_row(const Result& result, std::int64_t start) {
    int marks = 0;
    for (const bool mark :
         {result.stale, result.provisional, result.winner, result.final_id != 0, result.reproducible}) {
      marks = marks << 1 | static_cast<int>(mark);
    }
    for (const int value : {result.variant, result.source, marks, result.registers, result.shared_bytes,
                            result.spill_bytes, static_cast<int>(result.status)}) {
      json_.integer(value);
    }
    json_.integer(result.seconds - start);
    if (result.ok()) return write_interval(json_, result.time);
    json_.integer(failures_.entries.at(&result).cause);
    json_.integer(failures_.entries.at(&result).message);
  }

  void write_board(const Board& board) {
    json_.key("layout").text(board.layout);
    for (const auto& [name, peer] :
         {std::pair("baseline", &Board::Line::baseline), std::pair("single", &Board::Line::single),
          std::pair("floor", &Board::Line::floor)}) {
      const std::pair<double, int> mean = board.mean_ratio(peer);
      json_.key(name).object([&] {
        json_.key("ratio").number(mean.first);
        json_.key("shapes").integer(mean.second);
      });
    }
    json_.key("lines").array(board.lines, [&](const Board::Line& line) {
      const Result* first = group_.shapes[&line - board.lines.data()].results.data();
      json_.array(std::initializer_list<const Result*>{line.winner, line.baseline, line.single, line.floor},
                  [&](const Result* result) { json_.integer(result == nullptr ? -1 : result - first); });
    });
  }

  void write_advice(const std::vector<Advice>& list) {
    json_.key("advice").array(list, [&](const Advice& advice) {
      json_.object([&] {
        json_.key("kind").text(advice.kind);
        json_.key("text").texts(advice.text);
        json_.key("shapes").array(advice.shapes, [&](int shape) { json_.integer(shape); });
      });
    });
  }

  Json& json_;
  const Group& group_;
  std::vector<Board> boards_;
  GroupAdvice advice_;
  Failures failures_;
};

void write_winner(Json& json, const std::optional<Winner>& winner) {
  if (!winner) return json.null();
  json.object([&] {
    json.key("family").text(winner->variant.family);
    json.key("params").text(winner->variant.params);
    json.key("times").tuple([&] { write_interval(json, winner->time); });
    json.key("driver").text(winner->driver);
    json.key("compiler").text(winner->compiler);
    json.key("sourceHash").text(winner->source_hash);
    json.key("date").text(winner->date);
  });
}

void write_change(Json& json, const Change& change) {
  write_key(json, change.workload);
  json.key("shape").text(change.workload.shape);
  json.key("layout").text(change.workload.layout);
  json.key("verdict").text(verdict_name(change.verdict));
  json.key("ratio").number(change.ratio().value_or(0));
  json.key("changesWinner").flag(change.changes_winner());
  json.key("notes").texts(change.notes());
  write_winner(json.key("before"), change.before);
  write_winner(json.key("after"), change.after);
}

std::string page(auto members) {
  std::string html(kPageBeforeData);
  Json json(html);
  json.object([&] { members(json); });
  html += kPageAfterData;
  return html;
}

}  // namespace

bool has_charts() { return kPageHasCharts; }

std::string html_report(const std::vector<Group>& groups, const std::string& book) {
  return page([&](Json& json) {
    json.key("book").text(book);
    json.key("statuses").texts(kStatusNames);
    json.key("groups").array(groups, [&](const Group& group) {
      json.object([&] { GroupWriter(json, group, kRoomForMessages / groups.size()).write(); });
    });
  });
}

std::string html_diff(const Diff& diff, const std::string& old_book, const std::string& new_book) {
  return page([&](Json& json) {
    json.key("oldBook").text(old_book);
    json.key("book").text(new_book);
    json.key("threshold").number(diff.threshold);
    json.key("idle").flag(diff.is_idle());
    json.key("fails").flag(diff.fails());
    json.key("summary").text(diff.summary());
    json.key("verdicts").texts(kVerdictNames);
    json.key("changes").array(
        diff.changes, [&](const Change& change) { json.object([&] { write_change(json, change); }); });
  });
}

}  // namespace tilebook::reports

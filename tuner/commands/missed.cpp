#include "tuner/commands/missed.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "db/lookup/misses.hpp"
#include "runner/measure/session.hpp"
#include "tuner/commands/command_table.hpp"
#include "tuner/text/table.hpp"
#include "variants/core/text.hpp"
#include "variants/core/traits.hpp"
#include "variants/manifest/manifest.hpp"
#include "variants/source/files.hpp"

namespace tilebook {
namespace {

using detail::Miss;
using Given = std::map<std::string, std::vector<std::string>>;

bool is_header(const TextTable::Cells& cells) {
  return std::ranges::all_of(
      std::array{"count", "op", "shape", "device", "layout", "cache"},
      [&](const char* name) { return !TextTable::columns_named(cells, name).empty(); });
}

// A count only orders the shapes, so one that cannot be read is no reason to leave its shape out.
std::int64_t read_count(std::string text, const std::string& place) try {
  // 12,000 has two readings, but as all counts have the same format, both give the same order.
  if (text.size() > 4 && text.size() < 8 && text.find_first_of(".,") == text.size() - 4)
    text.erase(text.size() - 4, 1);
  return parse_size(text);
} catch (const Error& error) {
  fmt::print(stderr, "{}: this shape comes last, for its count: {}\n", place, error.what());
  return 1;
}

// Reads a table of one row. Gives nothing for a comment, a row of totals or the header again.
std::optional<Miss> read_row(std::string_view header, std::string_view line, const std::string& place) {
  constexpr const char* kWrongCells = "it needs a count, op, shape, device, layout and cache";
  const TextFile file("", fmt::format("{}\n{}", header, line));
  const std::optional<TextTable> table = TextTable::find(file, is_header);
  if (!table) throw Error(kWrongCells);
  TextTable::Row row;
  try {
    table->for_each_row([&](const TextTable::Row& cells) { row = cells; }, {});
  } catch (const Error&) {
    throw Error(kWrongCells);
  }
  if (row.cells.empty()) return std::nullopt;
  const auto cell = [&](const char* name) {
    std::string text(row[table->column(name).value()]);
    if (text.empty()) throw Error(fmt::format("it has no {}", name));
    return text;
  };
  return Miss{read_count(std::string(row[table->column("count").value()]), place),
              cell("op"),
              parse_shape(cell("shape")),
              cell("device"),
              cell("layout"),
              cell("cache")};
}

struct MissesFile {
  std::vector<Miss> misses;
  bool has_faulty_rows = false;
};

// Many programs write to the file, and one may end in mid-row, or know other ops. So each row is read by
// itself, and one that is no good costs no other.
MissesFile read_misses(const std::string& path, const Arguments& arguments, const Registry& registry) {
  constexpr std::uintmax_t kLargestFile = 256 << 20;
  std::string saved = read_text(path, kLargestFile);
  std::erase(saved, '\0');
  const TextFile file(path, saved);
  if (trim(file.text).empty()) return {};
  const std::optional<TextTable> table = TextTable::find(file, is_header);
  if (!table) {
    throw Error(path +
                " is not a file of missed shapes, whose columns are count, op, shape, device, layout "
                "and cache");
  }

  MissesFile read;
  const std::vector<std::string_view> lines = split(file.text, '\n');
  for (std::size_t index = table->header_line(); index < lines.size(); ++index) {
    if (is_filler(lines[index])) continue;
    const std::string place = fmt::format("{}:{}", path, index + 1);
    try {
      const std::optional<Miss> miss = read_row(lines[table->header_line() - 1], lines[index], place);
      const OpName name = OpName::parse(miss ? miss->op : "");
      if (!miss || name.op != arguments.text("op", name.op)) continue;
      const Op& op = registry.op(name.op);
      if (!op.layouts.contains(arguments.text("layout", miss->layout)))
        throw Error(
            fmt::format("{} has no layout {}", op.name, quote(arguments.text("layout", miss->layout))));
      if (!name.traits.empty()) read_op(op.manifest, name.traits);
      op.inputs_in_key(arguments.text("inputs", name.inputs));
      cache_mode(Arguments(Given{{"cache", {arguments.text("cache", miss->cache)}}}));
      read.misses.push_back(*miss);
    } catch (const Error& error) {
      fmt::print(stderr, "{}: left out this row: {}\n", place, error.what());
      read.has_faulty_rows = true;
    }
  }
  read.misses = detail::sum_misses(read.misses);
  return read;
}

// The file may come from a machine that is a little different, so other devices' rows count if this one has
// none.
void keep_own_device(const Arguments& arguments, std::vector<Miss>& misses) {
  const std::string wanted = arguments.text("device");
  const std::string name = Worker(wanted == "all" ? "" : wanted.substr(0, wanted.find(','))).info().name;
  if (std::ranges::count(misses, name, &Miss::device) != 0) {
    if (const auto others = std::erase_if(misses, [&](const Miss& miss) { return miss.device != name; }))
      fmt::print(stderr, "left out the rows of other devices than {}: {}\n", name, others);
  } else if (!misses.empty()) {
    fmt::print(stderr, "these shapes were missed on {}, and are tuned for {}\n", quote(misses.front().device),
               name);
  }
}

// A program may ask for a shape that the op does not allow, or that there is no room to measure.
std::vector<std::string> possible_shapes(const std::vector<Shape>& shapes, const Arguments& part,
                                         const Registry& all) {
  const Registry registry(all, all.op(part.text("op")), read_traits(part));
  const Session session(registry, registry.op(part.text("op")), part.text("device"), read_method(part));
  std::vector<std::string> possible;
  for (const Shape& shape : shapes) {
    try {
      session.check(shape);
      possible.push_back(format_shape(shape));
    } catch (const Error& error) {
      fmt::print(stderr, "left out {}: {}\n", format_shape(shape), error.what());
    }
  }
  return possible;
}

// If the sweep stops at an error, each half of the shapes gets one of its own, which skips what the book has
// already. Two shapes in a row with the same error show that no shape is at fault, and that ends it.
int sweep_shapes(Given part, std::span<const std::string> shapes, double seconds_each,
                 std::string& last_error) {
  part["shape"] = {shapes.begin(), shapes.end()};
  if (seconds_each > 0)
    part["time-limit"] = {fmt::format("{}", seconds_each * static_cast<double>(shapes.size()))};
  try {
    const int status = find_command("sweep").run(Arguments(part));
    last_error.clear();
    return status;
  } catch (const Error& error) {
    if (shapes.size() == 1) {
      if (std::exchange(last_error, error.what()) == error.what()) throw;
      fmt::print(stderr, "tuner: cannot tune {} of {}: {}\n", shapes[0], part["op"][0], error.what());
      return kBadUsage;
    }
  }
  const int status = sweep_shapes(part, shapes.first(shapes.size() / 2), seconds_each, last_error);
  return std::max(status, sweep_shapes(part, shapes.subspan(shapes.size() / 2), seconds_each, last_error));
}

}  // namespace

int sweep_missed(const Arguments& arguments) {
  for (const char* other : {"shape", "shapes", "suite", "trait", "recheck"}) {
    if (arguments.has(other))
      throw Error(fmt::format("--missed gives the shapes, so --{} does not go with it", other));
  }
  const std::string path = arguments.text("missed");
  const auto registry = load_registry(arguments);
  if (arguments.has("op")) registry->op(arguments.text("op"));
  auto [misses, has_faulty_rows] = read_misses(path, arguments, *registry);
  if (misses.empty() && has_faulty_rows) throw Error(path + " has no row that can be tuned");
  keep_own_device(arguments, misses);
  if (misses.empty()) fmt::print(stderr, "{} has no shape to tune\n", path);

  Given part;
  for (const Option& option : find_command("sweep").options) {
    if (arguments.has(option.name) && option.name != "missed") part[option.name] = arguments.all(option.name);
  }
  int status = kDone;
  const double seconds_each =
      arguments.positive("time-limit", 0) / static_cast<double>(std::max<std::size_t>(misses.size(), 1));
  while (!misses.empty()) {
    const Miss first = misses.front();
    std::vector<Shape> shapes;
    std::erase_if(misses, [&](const Miss& miss) {
      const bool alike = miss.op == first.op && (arguments.has("layout") || miss.layout == first.layout) &&
                         (arguments.has("cache") || miss.cache == first.cache);
      if (alike) shapes.push_back(miss.shape);
      return alike;
    });
    const OpName name = OpName::parse(first.op);
    part["op"] = {name.op};
    part["inputs"] = {arguments.text("inputs", name.inputs)};
    part.erase("trait");
    if (!name.traits.empty()) part["trait"] = {name.traits};
    part["layout"] = {arguments.text("layout", first.layout)};
    part["cache"] = {arguments.text("cache", first.cache)};
    const std::vector<std::string> possible = possible_shapes(shapes, Arguments(part), *registry);
    std::string last_error;
    try {
      if (!possible.empty())
        status = std::max(status, sweep_shapes(part, possible, seconds_each, last_error));
    } catch (const Error&) {
      fmt::print(stderr, "tuner: gave up on {}, since the next shape failed alike\n", first.op);
      status = kBadUsage;
    }
  }
  return status;
}

}  // namespace tilebook

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <tilebook/lookup.hpp>

#include "db/lookup/table_data.hpp"
#include "tuner/commands/book_device.hpp"
#include "tuner/commands/top.hpp"
#include "tuner/sweep/shipped_book.hpp"
#include "tuner/text/comparison.hpp"
#include "tuner/text/output.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

struct Answer {
  Table table;  // keeps the choice alive
  Choice choice;
};

// In the layout that a program's table would have, unless only another has this very shape.
std::optional<Answer> answer_from(const Book& book, const std::string& op, const BookDevice& device,
                                  const Shape& shape, TableOptions options) {
  const Table usual = book.table(op, device.name, options);
  std::optional<Answer> answer;
  if (const auto choice = usual.best(shape)) answer = {usual, *choice};
  if (!options.layout.empty()) return answer;

  std::optional<Answer> rival;
  const auto rank = [](const Choice& choice) { return std::pair(!choice.exact(), choice.time_us()); };
  for (const std::string& layout : book.layouts(op, usual.device(), options.cache)) {
    if (layout == usual.layout()) continue;
    options.layout = layout;
    try {
      const Table table = book.table(op, device.name, options);
      if (const auto choice = table.best(shape); choice && (!rival || rank(*choice) < rank(rival->choice)))
        rival = {table, *choice};
    } catch (const NotInBook&) {
      continue;  // the book has that layout only for other traits or inputs
    }
  }
  if (!answer || (rival && rival->choice.exact() && !answer->choice.exact())) return rival;
  if (rival && rival->choice.exact() && rival->choice.time_us() < answer->choice.time_us()) {
    fmt::print(stderr, "the layout {} is best over all shapes; on this one, --layout {} takes {:.2f} µs\n",
               usual.layout(), rival->table.layout(), rival->choice.time_us());
  }
  return answer;
}

// `why_none` keeps the first reason, which is about the user's own book.
std::optional<Answer> look_up(const Arguments& arguments, const Book& book, const Shape& shape,
                              std::string& why_none, std::vector<std::string>& dims) {
  const std::string op = arguments.required("op");
  const BookDevice device = book_device(arguments, book, op);
  TableOptions options = table_options(arguments, device);
  options.exact_only = options.exact_only || arguments.has("top");
  std::string reason;
  try {
    dims = book.table(op, device.name, options).dims();
    if (auto answer = answer_from(book, op, device, shape, options)) {
      if (!device.note.empty()) fmt::print(stderr, "{}\n", device.note);
      return answer;
    }
    reason = fmt::format("{} has no winner for {} on {}{}", book.path(), format_shape(shape), device.name,
                         options.exact_only ? "" : ", and no short-listed variant is valid for it") +
             detail::how_to_tune(op, format_shape(shape), options);
  } catch (const NotInBook& error) {
    reason = error.what();
  }
  if (why_none.empty()) why_none = reason;
  return std::nullopt;
}

// A book does not say which shapes an op allows, so the manifests tell bad usage from a shape that awaits
// tuning.
void check_usage(const Arguments& arguments, const Shape& shape, const std::vector<std::string>& dims,
                 bool in_book) {
  const std::string op = arguments.required("op");
  if (!dims.empty()) arguments.required("shape");
  if (!dims.empty() && dims.size() != shape.size()) {
    throw Error(fmt::format("{} cannot take the shape {}: its shapes are {}", op, format_shape(shape),
                            join(dims, "x")));
  }
  std::error_code ignored;
  if (!std::filesystem::exists(data_folder() / "kernels", ignored)) return;
  // The book may know an op whose manifest is not at hand, and its traits cannot be checked then.
  if (in_book && arguments.has("trait") && !arguments.has("kernels")) return;
  const auto registry = load_registry(arguments);
  if (in_book && !registry->ops().contains(op)) return;
  read_shape(arguments, registry->op(op));
  registry->op(op).inputs_in_key(arguments.text("inputs"));
}

void print(const Answer& answer, const Shape& shape, bool json) {
  const auto& [table, choice] = answer;
  if (json) {
    Json object = {{"op", table.op()},
                   {"shape", format_shape(shape)},
                   {"device", table.device()},
                   {"layout", table.layout()},
                   {"cache", table.cache()},
                   {"family", choice.family()},
                   {"params", params_json(choice.params())},
                   {"status", "ok"},
                   {"time_us", choice.time_us()},
                   {"exact", choice.exact()},
                   {"provisional", choice.provisional()},
                   {"reproducible", choice.reproducible()},
                   {"stale", choice.stale()},
                   {"origin", choice.origin()}};
    if (!table.traits().empty()) object["traits"] = params_json(table.traits());
    if (!table.inputs().empty()) object["inputs"] = table.inputs();
    fmt::print("{}", format_json(object));
    return;
  }
  fmt::print("{}{}{}\n", choice.family(), choice.params().empty() ? "" : ":", choice.params());
  fmt::print("  time    {:.2f} µs, {} cache{}{}{}\n", choice.time_us(), table.cache(),
             choice.exact() ? "" : " (not exact: an estimate, as this shape was not tuned on this device)",
             choice.provisional() ? " (provisional: the next sweep runs a final)" : "",
             choice.stale() ? " (stale: the time is that of an earlier build)" : "");
  fmt::print("  device  {}\n  layout  {}\n", table.device(), table.layout());
  if (!table.traits().empty()) fmt::print("  traits  {}\n", table.traits());
  if (!table.inputs().empty()) fmt::print("  inputs  {}\n", table.inputs());
  if (choice.origin() != "local") fmt::print("  origin  {}: not measured on this machine\n", choice.origin());
}

// A table settles the parts of a key that were left open, so the key is the one that lists the very choice.
void print_top(const Arguments& arguments, const Book& book, const Answer& answer, const Shape& shape,
               std::size_t count) {
  const Table& table = answer.table;
  const VariantName winner{answer.choice.family(), answer.choice.params()};
  const auto is_choice = [&](const Finalist& entry) {
    return entry.measurement.variant == winner && entry.measurement.timing.median == answer.choice.time_us();
  };
  Store store(book.path(), Store::Mode::read);
  for (const Key& key : store.keys()) {
    if (key.op != table.op() || key.shape != format_shape(shape) || key.device != table.device() ||
        key.cache != table.cache() || key.layout != table.layout() ||
        std::ranges::none_of(store.shortlists(key), is_choice))
      continue;
    fmt::print(stderr, "{}\n", describe_key(key));
    fmt::print("{}",
               format_top(store, key, winner, count, arguments.has("reproducible"), arguments.has("json")));
    return;
  }
  throw Error(book.path() + " changed while it was read; run the command again");
}

int run(const Arguments& arguments) {
  const std::string op = arguments.required("op");
  const Shape shape = parse_shape(arguments.text("shape", "-"));
  const auto top = static_cast<std::size_t>(arguments.integer("top", 0, 1));
  const auto shipped = arguments.has("db") ? std::nullopt : find_shipped_book();
  std::error_code ignored;
  std::vector<std::string> paths;
  if (!shipped || std::filesystem::exists(book_path(arguments), ignored))
    paths.push_back(book_path(arguments));
  if (shipped) paths.push_back(*shipped);

  std::string why_none;
  std::vector<std::string> dims;
  bool in_book = false;
  for (const std::string& path : paths) {
    const Book book = Book::open(path);
    in_book = in_book || !book.devices(op).empty();
    if (const auto answer = look_up(arguments, book, shape, why_none, dims)) {
      top != 0 ? print_top(arguments, book, *answer, shape, top)
               : print(*answer, shape, arguments.has("json"));
      return kDone;
    }
  }
  check_usage(arguments, shape, dims, in_book);
  fmt::print(stderr, "tuner: {}\n", why_none);
  return kFailed;
}

std::vector<Option> own_options() {
  std::vector<Option> options = lookup_options();
  options.push_back({"top", "N", "list the winner of a tuned shape and the next fastest, N in all"});
  return options;
}

const Registration kCommand(
    {"best", "print the variant to run for a shape", "--op OP --shape SHAPE [OPTIONS]",
     "--op mxfp4_gemm --shape 16x2112x7168",
     common_options({"op", "shape", "db", "layout", "cache", "kernels", "json"}, own_options()), run});

}  // namespace
}  // namespace tilebook

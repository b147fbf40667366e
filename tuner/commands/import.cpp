#include <fmt/core.h>

#include "tuner/commands/exchange.hpp"
#include "tuner/exchange/book.hpp"

namespace tilebook {

Recorded read_place(const Arguments& arguments) {
  Recorded place;
  for (const auto& [name, field] : kRecordedKeys) place.*field = arguments.text(std::string(name));
  if (arguments.has("shape")) place.shape = format_shape(parse_shape(place.shape));
  if (arguments.has("cache")) place.cache = cache_mode(arguments);
  return place;
}

void print_notes(const Recording& recording) {
  for (const std::string& note : recording.notes) fmt::print(stderr, "tuner: {}\n", note);
  if (recording.excluded > 0)
    fmt::print(stderr, "tuner: left out {} configurations that broke a constraint and never ran\n",
               recording.excluded);
}

std::string export_t4(const Arguments& arguments) {
  Store book(book_path(arguments), Store::Mode::read);
  const std::vector<Recorded> results =
      export_results(book, read_place(arguments), read_traits(arguments), arguments.text("inputs"));
  if (results.empty()) throw Error(book_path(arguments) + " has no such result to export");
  return format_t4(results);
}

namespace {

int run(const Arguments& arguments) {
  const std::vector<std::string> files = arguments.all("");
  if (files.empty()) throw Error("import needs a file to read");
  // Every file is read before the book is touched.
  std::vector<Recording> recordings;
  recordings.reserve(files.size());
  for (const std::string& file : files) recordings.push_back(load_recording(file, read_place(arguments)));
  Store book(book_path(arguments), Store::Mode::write);
  for (std::size_t i = 0; i < files.size(); ++i) {
    const std::int64_t added = import_recording(recordings[i], book);
    const Recorded& first = recordings[i].results.front();
    print_notes(recordings[i]);
    fmt::print("{}: {} results, {} of them new; the first is for op {}, shape {}, device {}\n", files[i],
               recordings[i].results.size(), added, first.op, first.shape, first.device);
  }
  return kDone;
}

const Registration kCommand(
    {"import", "add Kernel Tuner caches, T4 results or CSV files to a book", "FILE ... [OPTIONS]",
     "convolution_cache.json",
     common_options({"db"},
                    {{"op", "OP", "file them under this op (default: the kernel's name, else the file's)"},
                     {"family", "FAMILY", "under this family (default: the op's name)"},
                     {"shape", "SHAPE", "under this shape (default: the problem size, else 1)"},
                     {"device", "NAME", "under this device (default: the file's, else unknown)"},
                     {"layout", "LAYOUT", "under this layout (default: plain)"},
                     {"cache", "MODE", "under this cache mode (default: cold)"}}),
     run, true});

}  // namespace
}  // namespace tilebook

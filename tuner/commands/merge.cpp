#include <fmt/core.h>

#include "db/store/store.hpp"
#include "tuner/commands/command.hpp"

namespace tilebook {
namespace {

int run(const Arguments& arguments) {
  const std::vector<std::string> books = arguments.all("");
  if (books.size() < 2) throw Error("merge needs the book to write, then at least one to read");
  const std::span<const std::string> inputs = std::span(books).subspan(1);
  // Every input is tried before the output is made.
  for (const std::string& input : inputs) const Store readable(input, Store::Mode::read);
  Store store(books.front(), Store::Mode::write);
  for (const std::string& input : inputs) fmt::print("{}: {} new measurements\n", input, store.merge(input));
  return kDone;
}

const Registration kCommand({"merge",
                             "add the measurements of other books to one",
                             "OUT.db IN.db ...",
                             "tilebook.db shard-*.db",
                             {},
                             run,
                             true});

}  // namespace
}  // namespace tilebook

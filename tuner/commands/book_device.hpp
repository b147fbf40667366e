// The options of the commands that read a table from a book.
#pragma once

#include <tilebook/lookup.hpp>

#include "tuner/commands/command.hpp"

namespace tilebook {

struct BookDevice {
  std::string name;
  std::string arch;  // empty unless it is one of this machine's
  std::string note;  // for the user, if it is not the one that they would expect
};

/// --device, --exact, --reproducible and --same-arch.
std::vector<Option> lookup_options();

/// `--device`, which is a name in the book or one of this machine's ids. Without it, the default device, or
/// else the only one that the book has for the op.
BookDevice book_device(const Arguments& arguments, const Book& book, const std::string& op);

TableOptions table_options(const Arguments& arguments, const BookDevice& device);

}  // namespace tilebook

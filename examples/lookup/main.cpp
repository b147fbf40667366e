// Prints the variant to run for a shape, on each device of a book:
//
//     lookup_example tilebook.db mxfp4_gemm 16 2112 7168
#include <cstdlib>
#include <iostream>
#include <tilebook/lookup.hpp>

int main(int argc, char** argv) try {
  if (argc < 4) {
    std::cerr << "usage: lookup_example BOOK OP SIZE...\n";
    return 2;
  }
  const std::string op = argv[2];
  std::vector<std::int64_t> shape;
  for (int i = 3; i < argc; ++i) shape.push_back(std::strtoll(argv[i], nullptr, 10));

  const auto book = tilebook::Book::open(argv[1]);
  bool found = false;
  for (const std::string& device : book.devices(op)) {
    const auto table = book.table(op, device);
    if (const auto choice = table.best(shape)) {
      std::cout << device << ": " << choice->family() << ':' << choice->params() << " in the layout "
                << table.layout() << ", " << choice->time_us() << " us"
                << (choice->exact() ? "\n" : " (estimated)\n");
      found = true;
    }
  }
  if (!found) std::cerr << "the book has no variant for this op and shape\n";
  return found ? 0 : 1;
} catch (const tilebook::Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}

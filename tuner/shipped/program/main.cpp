// make_shipped_book OUT.db LIST.tsv...
// make_shipped_book --list BOOK
#include <cstdio>

#include "runner/measure/worker_process.hpp"
#include "tuner/shipped/short_lists.hpp"

int main(int argc, char** argv) try {
  using namespace tilebook;
  serve_if_child(argc, argv);
  if (argc < 2) throw std::runtime_error("usage: make_shipped_book OUT.db LIST.tsv...");
  const Registry registry({builtin_kernels()});
  if (argc == 3 && std::string_view(argv[1]) == "--list") {
    Store store(argv[2], Store::Mode::read);
    return std::fputs(format_short_lists(store, registry).c_str(), stdout) < 0 ? 2 : 0;
  }
  const std::string draft = std::string(argv[1]) + ".draft";
  std::filesystem::remove(draft);
  {
    Store store(draft, Store::Mode::write);
    for (int i = 2; i < argc; ++i) ship(read_short_lists(argv[i]), registry, store);
  }
  std::filesystem::rename(draft, argv[1]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "make_shipped_book: %s\n", error.what());
  return 2;
}

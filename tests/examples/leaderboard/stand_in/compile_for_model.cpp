// compile_for_model ARCH SOURCE OUT KERNEL... writes a binary whose kernels are tb_entry_0, tb_entry_1 and so
// on.
#include <iostream>

#include "runner/compile/compiler.hpp"
#include "variants/source/files.hpp"
#include "variants/space/registry.hpp"

int main(int argc, char** argv) try {
  using namespace tilebook;
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::string& out = words.at(2);
  const Binary binary = model_compiler().compile({.arch = words[0],
                                                  .source = words[1],
                                                  .include = {builtin_kernels() / "include"},
                                                  .entries = {words.begin() + 3, words.end()}});
  if (!binary.ok) throw Error(binary.log);
  write_file(out, binary.bytes);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

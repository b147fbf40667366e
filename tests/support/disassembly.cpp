#include "support/disassembly.hpp"

#include <cstdlib>
#include <tilebook/error.hpp>

#include "runner/compile/compiler.hpp"
#include "support/sandbox.hpp"
#include "variants/core/text.hpp"

namespace tilebook::test {
namespace {

namespace fs = std::filesystem;

// Where scripts/setup puts it, beside the CUDA toolkit, or on the PATH.
std::string find_program(const std::string& name) {
  Words folders = Words{TILEBOOK_SOURCE_DIR "/.tools/cubin/bin"} + cuda_program_folders();
  const char* path = std::getenv("PATH");
  for (const std::string_view folder : split(path != nullptr ? path : "", ':')) folders.emplace_back(folder);
  for (const fs::path folder : folders) {
    if (std::error_code denied; fs::exists(folder / name, denied)) return folder / name;
  }
  return "";
}

// An llvm-objdump that is older than the compiler may not know the chip.
std::string llvm_objdump() {
  const std::string clang = fs::path(find_clang()).filename();
  return "llvm-objdump" + (clang.starts_with("clang++-") ? clang.substr(clang.find('-')) : "");
}

std::string output_of(const std::string& name, const Words& arguments) {
  const Ran ran = Sandbox::run(Words{find_program(name)} + arguments);
  if (ran.status != 0) throw Error(name + " failed: " + ran.err);
  return ran.out;
}

}  // namespace

std::string missing_disassembler(const std::string& backend) {
  try {
    for (const std::string& name :
         backend == "cuda" ? Words{"nvdisasm", "cuobjdump"} : Words{llvm_objdump()}) {
      if (find_program(name).empty()) return "needs " + name + ", which `scripts/setup test` installs";
    }
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

std::string disassemble(const fs::path& binary) {
  if (binary.extension() == ".cubin") return output_of("nvdisasm", {"--print-code", binary});
  return output_of(llvm_objdump(), {"--disassemble", binary});
}

std::string cubin_resources(const fs::path& cubin) {
  return output_of("cuobjdump", {"--dump-resource-usage", cubin});
}

}  // namespace tilebook::test

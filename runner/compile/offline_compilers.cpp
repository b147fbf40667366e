// GPU compilers that are programs of their own, for the families that ask for them.
//
// Unlike NVRTC, they do not tell the symbol of `gemm<TILE, 4>`. So each kernel is made the template argument
// of an empty marker kernel, which instantiates it, and whose demangled name then spells out the kernel's
// own.
#include <cxxabi.h>
#include <elf.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <memory>

#include "runner/compile/external.hpp"

namespace tilebook {
namespace {

template <class Record>
Record read_record(const std::string& elf, std::size_t offset) {
  if (offset > elf.size() || elf.size() - offset < sizeof(Record))
    throw Error("the compiler wrote a damaged binary");
  Record record{};
  std::memcpy(&record, elf.data() + offset, sizeof record);
  return record;
}

std::vector<std::string> function_symbols(const std::string& elf) {
  if (!elf.starts_with(ELFMAG)) throw Error("the compiler wrote no ELF binary");
  const auto file = read_record<Elf64_Ehdr>(elf, 0);
  const auto section = [&](std::size_t index) {
    return read_record<Elf64_Shdr>(elf, file.e_shoff + index * file.e_shentsize);
  };
  std::vector<std::string> names;
  for (std::size_t index = 0; index < file.e_shnum; ++index) {
    const Elf64_Shdr table = section(index);
    for (std::size_t at = 0; table.sh_type == SHT_SYMTAB && at < table.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = read_record<Elf64_Sym>(elf, table.sh_offset + at);
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
        names.emplace_back(&elf.at(section(table.sh_link).sh_offset + symbol.st_name));
    }
  }
  return names;
}

std::string demangle(const std::string& symbol) {
  const std::unique_ptr<char, decltype(&std::free)> name(
      abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), &std::free);
  return name && symbol.starts_with("_Z") ? name.get() : symbol;
}

/// A marker spells its kernel `&(void name<4>(int))`, `&(name(int))` or `&name`.
std::string symbol_of_entry(const std::vector<std::string>& symbols, std::size_t index) {
  const std::string start = fmt::format("void tb_marker<{}, &", index);
  for (const std::string& marker : symbols) {
    const std::string text = demangle(marker);
    if (!text.starts_with(start)) continue;
    std::string wanted = text.substr(start.size(), text.rfind('>') - start.size());
    if (wanted.starts_with('(') && wanted.ends_with(')')) wanted = wanted.substr(1, wanted.size() - 2);
    const auto find = [&](const auto& matches) { return std::ranges::find_if(symbols, matches, demangle); };
    auto found =
        find([&](const std::string& name) { return name == wanted || name.starts_with(wanted + "("); });
    const std::string path =
        "::" + wanted.substr(0, wanted.find('('));  // extern "C" keeps only the last part of it
    if (found == symbols.end())
      found = find([&](const std::string& name) { return path.ends_with("::" + name); });
    if (found != symbols.end()) return *found;
  }
  return "";
}

Binary compile_kernels(std::vector<std::string> command, CompileJob job, const std::string& extension) {
  const auto is_standard = [](const std::string& flag) {
    return flag.starts_with("-std") || flag.starts_with("--std");
  };
  if (std::ranges::none_of(job.flags, is_standard)) command.emplace_back("-std=c++20");
  command.insert(command.end(), job.flags.begin(), job.flags.end());
  job.epilogue += "template <int INDEX, auto KERNEL> __global__ void tb_marker() {}\n";
  for (std::size_t i = 0; i < job.entries.size(); ++i) {
    job.epilogue += fmt::format(
        "template __global__ void tb_marker<{0}, &{1}>();\nauto* tb_kernel_{0} = &{1};\n", i, job.entries[i]);
  }
  Binary binary = compile_with(command, job, extension);
  if (!binary.ok) return binary;
  const std::vector<std::string> symbols = function_symbols(binary.bytes);
  for (std::size_t i = 0; i < job.entries.size(); ++i) {
    binary.symbols[i] = symbol_of_entry(symbols, i);
    if (binary.symbols[i].empty()) return {.log = "error: the binary has no kernel " + job.entries[i]};
  }
  return binary;
}

std::string nvcc() {
  const std::vector<std::string> folders = cuda_program_folders();
  return !folders.empty() && std::filesystem::exists(folders[0] + "/nvcc") ? folders[0] + "/nvcc" : "nvcc";
}

}  // namespace

Compiler nvcc_compiler() {
  return {[] { return program_version(nvcc()); },
          [](const CompileJob& job) {
            return compile_kernels({nvcc(), "-cubin", "-arch=" + job.arch, "--expt-relaxed-constexpr"}, job,
                                   ".cu");
          }};
}

}  // namespace tilebook

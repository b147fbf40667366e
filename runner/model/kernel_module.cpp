#include "runner/model/kernel_module.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "runner/process/system.hpp"
#include "variants/core/text.hpp"

namespace tilebook::model {
namespace {

template <class T>
T read_at(std::string_view binary, std::uint64_t offset) {
  if (offset > binary.size() || binary.size() - offset < sizeof(T))
    throw Error("a binary is not a whole shared object");
  T value;
  std::memcpy(&value, binary.data() + offset, sizeof value);
  return value;
}

// Calls `visit(name, symbol, offset)` for each dynamic symbol.
template <class Visit>
void each_symbol(std::string_view binary, Visit visit) {
  const auto header = read_at<Elf64_Ehdr>(binary, 0);
  const auto section = [&](std::size_t index) {
    return read_at<Elf64_Shdr>(binary, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr table = section(index);
    if (table.sh_type != SHT_DYNSYM) continue;
    for (std::uint64_t at = table.sh_offset; at < table.sh_offset + table.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = read_at<Elf64_Sym>(binary, at);
      const std::string_view rest = binary.substr(
          std::min<std::uint64_t>(section(table.sh_link).sh_offset + symbol.st_name, binary.size()));
      visit(rest.substr(0, rest.find('\0')), symbol, at);
    }
  }
}

// One "file:line" a line, the innermost first. A report is still worth making without them.
std::string frames_at(const std::string& file, const std::string& offset) {
  try {
    const CommandResult result = run_command({"addr2line", "--inlines", "--exe=" + file, offset});
    return result.status == 0 ? result.output : "";
  } catch (const Error&) {
    return "";
  }
}

bool is_part_of_the_language(std::string_view frame) {
  return frame.find("model/tilebook/") != std::string_view::npos ||
         frame.find("hip/tilebook/hip/") != std::string_view::npos;
}

// An `extern __shared__` array is defined nowhere. Made weak, it loads as null, which `static_shared` knows.
std::string with_weak_shared_arrays(std::string_view binary) {
  std::string bytes(binary);
  each_symbol(binary, [&](std::string_view name, const Elf64_Sym& symbol, std::uint64_t at) {
    if (symbol.st_shndx != SHN_UNDEF || !name.starts_with("__emutls_v.")) return;
    bytes[at + offsetof(Elf64_Sym, st_info)] = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol.st_info));
  });
  return bytes;
}

std::array<unsigned, 3> cluster_dims(const Library& library, const std::string& entry) try {
  return *static_cast<const std::array<unsigned, 3>*>(library.symbol(entry + "_cluster"));
} catch (const Error&) {
  return {};  // the compiler defines it only for a kernel that has the attribute
}

}  // namespace

KernelModule::KernelModule(std::string_view binary)
    : library_(Library::from_bytes(with_weak_shared_arrays(binary))) {
  const auto header = read_at<Elf64_Ehdr>(binary, 0);
  for (std::size_t index = 0; index < header.e_phnum; ++index) {
    const auto part = read_at<Elf64_Phdr>(binary, header.e_phoff + index * sizeof(Elf64_Phdr));
    if (part.p_type == PT_LOAD)
      segments_.push_back({part.p_vaddr, part.p_vaddr + part.p_memsz, (part.p_flags & PF_W) != 0});
  }
}

void* KernelModule::function(const std::string& symbol) {
  void* const entry = library_.symbol(symbol);
  Dl_info found{};
  dladdr(entry, &found);
  base_ = reinterpret_cast<std::uintptr_t>(found.dli_fbase);
  // The loader's name for it, under /proc/self, would mean another file to another process.
  path_ = fmt::format("/proc/{}/fd/{}", getpid(), std::filesystem::path(found.dli_fname).filename().string());
  return &kernels_.emplace_back(
      Kernel{reinterpret_cast<void (*)(void**)>(entry), this, cluster_dims(library_, symbol)});
}

bool KernelModule::holds(const void* address, std::size_t bytes, bool write) const {
  const std::uint64_t offset = reinterpret_cast<std::uintptr_t>(address) - base_;
  return std::ranges::any_of(segments_, [&](const Segment& segment) {
    return offset >= segment.begin && offset < segment.end && bytes <= segment.end - offset &&
           (segment.writable || !write);
  });
}

std::string KernelModule::source_line(Site site) const {
  if (site == nullptr) return "its start";
  // A site is where a call returns to, so the call is just before it.
  const std::string offset = fmt::format("{:#x}", reinterpret_cast<std::uintptr_t>(site) - base_ - 1);
  const std::string frames = frames_at(path_, offset);
  std::vector<std::string> lines;
  for (std::string_view frame : split(trim(frames), '\n')) {
    frame = frame.substr(0, frame.find(" (discriminator"));
    if (frame.starts_with("??") || is_part_of_the_language(frame)) continue;
    lines.emplace_back(frame.substr(frame.rfind('/') + 1));
  }
  return lines.empty() ? "offset " + offset + " of the binary" : join(lines, " in ");
}

}  // namespace tilebook::model

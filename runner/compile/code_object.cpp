#include "runner/compile/code_object.hpp"

#include <elf.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>
#include <tilebook/error.hpp>

namespace tilebook {
namespace {

constexpr unsigned kMetadataNote = 32;  // NT_AMDGPU_METADATA, in MessagePack

template <class Record>
Record read_record(std::string_view elf, std::size_t offset) {
  if (offset > elf.size() || elf.size() - offset < sizeof(Record))
    throw Error("the compiler wrote a damaged binary");
  Record record{};
  std::memcpy(&record, elf.data() + offset, sizeof record);
  return record;
}

std::vector<Elf64_Shdr> sections_of(std::string_view elf) {
  if (!elf.starts_with(ELFMAG)) throw Error("the compiler wrote no ELF binary");
  const auto file = read_record<Elf64_Ehdr>(elf, 0);
  std::vector<Elf64_Shdr> sections(file.e_shnum);
  for (std::size_t index = 0; index < sections.size(); ++index)
    sections[index] = read_record<Elf64_Shdr>(elf, file.e_shoff + index * file.e_shentsize);
  return sections;
}

std::string metadata_of(const std::string& elf) {
  const auto padded = [](std::size_t bytes) { return (bytes + 3) / 4 * 4; };
  for (const Elf64_Shdr& section : sections_of(elf)) {
    for (std::size_t at = 0; section.sh_type == SHT_NOTE && at < section.sh_size;) {
      const auto note = read_record<Elf64_Nhdr>(elf, section.sh_offset + at);
      at += sizeof note + padded(note.n_namesz);
      if (note.n_type == kMetadataNote) return elf.substr(section.sh_offset + at, note.n_descsz);
      at += padded(note.n_descsz);
    }
  }
  return "";
}

std::string name_at(std::string_view elf, const Elf64_Shdr& names, std::size_t offset) {
  const std::string_view rest = elf.substr(std::min<std::size_t>(names.sh_offset + offset, elf.size()));
  return std::string(rest.substr(0, rest.find('\0')));
}

// A cubin's section of this type is a list of attributes. `cuobjdump -elf` shows them with their names.
constexpr unsigned kCudaInfo = SHT_LOPROC;

struct Attribute {
  static constexpr std::uint8_t kWithData = 4;      // a form: `value` counts the bytes that follow
  static constexpr std::uint8_t kFrameSize = 0x11;  // EIATTR_FRAME_SIZE
  static constexpr std::uint8_t kStackSize = 0x12;  // EIATTR_MIN_STACK_SIZE, with the frames of callees
  static constexpr std::uint8_t kRegisters = 0x2F;  // EIATTR_REGCOUNT

  std::uint8_t form;
  std::uint8_t kind;
  std::uint16_t value;
};

// The data of each of those three.
struct SymbolCount {
  std::uint32_t symbol;
  std::int32_t count;  // a stack's is -1 where the kernel recurses
};

void add_kernels(std::string_view cubin, std::vector<CubinKernel>& kernels) {
  const std::vector<Elf64_Shdr> sections = sections_of(cubin);
  std::map<std::uint32_t, CubinKernel> by_symbol;
  for (const Elf64_Shdr& section : sections) {
    for (std::size_t at = 0; section.sh_type == kCudaInfo && at < section.sh_size;) {
      const auto attribute = read_record<Attribute>(cubin, section.sh_offset + at);
      const std::size_t data = section.sh_offset + at + sizeof attribute;
      at += sizeof attribute + (attribute.form == Attribute::kWithData ? attribute.value : 0);
      const bool registers = attribute.kind == Attribute::kRegisters;
      if (attribute.form != Attribute::kWithData ||
          (!registers && attribute.kind != Attribute::kFrameSize && attribute.kind != Attribute::kStackSize))
        continue;
      const auto [symbol, count] = read_record<SymbolCount>(cubin, data);
      int& amount = registers ? by_symbol[symbol].registers : by_symbol[symbol].spill_bytes;
      amount = std::max(amount, count);
    }
  }
  const auto table = std::ranges::find(sections, SHT_SYMTAB, &Elf64_Shdr::sh_type);
  for (auto& [index, kernel] : by_symbol) {
    if (table == sections.end() || kernel.registers == 0) continue;  // a function that kernels call has none
    const auto symbol = read_record<Elf64_Sym>(cubin, table->sh_offset + index * sizeof(Elf64_Sym));
    kernel.symbol = name_at(cubin, sections.at(table->sh_link), symbol.st_name);
    kernels.push_back(kernel);
  }
}

bool is_cubin(std::string_view bytes) {
  return bytes.starts_with(ELFMAG) && bytes.size() >= sizeof(Elf64_Ehdr) &&
         read_record<Elf64_Ehdr>(bytes, 0).e_machine == EM_CUDA;
}

}  // namespace

std::vector<CubinKernel> read_cubin_kernels(const std::string& binary) {
  std::vector<CubinKernel> kernels;
  if (is_cubin(binary)) {
    add_kernels(binary, kernels);
  } else if (binary.starts_with(ELFMAG)) {
    const std::vector<Elf64_Shdr> sections = sections_of(binary);
    const Elf64_Shdr& names = sections.at(read_record<Elf64_Ehdr>(binary, 0).e_shstrndx);
    for (const Elf64_Shdr& section : sections) {
      if (name_at(binary, names, section.sh_name) != ".nv_fatbin") continue;
      const std::string_view held = std::string_view(binary).substr(section.sh_offset, section.sh_size);
      for (std::size_t at = 0; (at = held.find(ELFMAG, at)) != std::string_view::npos; ++at) {
        if (is_cubin(held.substr(at))) add_kernels(held.substr(at), kernels);
      }
    }
  }
  return kernels;
}

std::vector<std::string> function_symbols(const std::string& elf) {
  const std::vector<Elf64_Shdr> sections = sections_of(elf);
  std::vector<std::string> names;
  for (const Elf64_Shdr& table : sections) {
    for (std::size_t at = 0; table.sh_type == SHT_SYMTAB && at < table.sh_size; at += sizeof(Elf64_Sym)) {
      const auto symbol = read_record<Elf64_Sym>(elf, table.sh_offset + at);
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
        names.emplace_back(&elf.at(sections.at(table.sh_link).sh_offset + symbol.st_name));
    }
  }
  return names;
}

std::vector<KernelNotes> read_kernel_notes(const std::string& elf) {
  if (!elf.starts_with(ELFMAG) || read_record<Elf64_Ehdr>(elf, 0).e_machine != EM_AMDGPU) return {};
  const auto metadata = nlohmann::json::from_msgpack(metadata_of(elf), true, false);
  if (!metadata.contains("amdhsa.kernels")) throw Error("the compiler wrote a code object with no notes");
  std::vector<KernelNotes> kernels;
  for (const nlohmann::json& kernel : metadata["amdhsa.kernels"]) {
    const auto count = [&](const char* key) { return kernel.value(key, 0); };
    kernels.push_back({kernel.value(".name", ""), count(".vgpr_count"), count(".agpr_count"),
                       count(".sgpr_count"), count(".group_segment_fixed_size"),
                       count(".private_segment_fixed_size"),
                       count(".vgpr_spill_count") + count(".sgpr_spill_count")});
  }
  return kernels;
}

}  // namespace tilebook

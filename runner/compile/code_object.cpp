#include "runner/compile/code_object.hpp"

#include <elf.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <tilebook/error.hpp>

namespace tilebook {
namespace {

constexpr unsigned kMetadataNote = 32;  // NT_AMDGPU_METADATA, in MessagePack

template <class Record>
Record read_record(const std::string& elf, std::size_t offset) {
  if (offset > elf.size() || elf.size() - offset < sizeof(Record))
    throw Error("the compiler wrote a damaged binary");
  Record record{};
  std::memcpy(&record, elf.data() + offset, sizeof record);
  return record;
}

std::vector<Elf64_Shdr> sections_of(const std::string& elf) {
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

}  // namespace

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

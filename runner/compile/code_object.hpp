// What can be read from a GPU binary with no device.
#pragma once

#include <string>
#include <vector>

namespace tilebook {

/// The names of an ELF file's functions.
std::vector<std::string> function_symbols(const std::string& elf);

/// What one kernel of an AMD code object takes from its compute unit.
struct KernelNotes {
  std::string symbol;
  int vgprs = 0;  // with the accumulation registers, where the two share a file
  int agprs = 0;
  int sgprs = 0;
  int lds_bytes = 0;      // static
  int scratch_bytes = 0;  // for each thread
  int spills = 0;         // registers of both kinds
};

/// Empty for any other binary.
std::vector<KernelNotes> read_kernel_notes(const std::string& elf);

/// What each thread of one kernel of an NVIDIA cubin takes.
struct CubinKernel {
  std::string symbol;
  int registers = 0;
  int spill_bytes = 0;  // of local memory: spilled registers, and arrays that do not fit in any
};

/// `binary` is a cubin, or a shared object that holds some uncompressed. Empty for any other.
std::vector<CubinKernel> read_cubin_kernels(const std::string& binary);

}  // namespace tilebook

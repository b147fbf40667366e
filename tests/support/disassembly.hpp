// What a GPU binary holds, by its maker's own tools.
#pragma once

#include <filesystem>
#include <string>

namespace tilebook::test {

/// Why the binaries of a back end, "cuda" or "hip", cannot be disassembled here; empty if they can.
std::string missing_disassembler(const std::string& backend);

/// The instructions of a `.cubin` or an `.hsaco`, such as `tuner compile --out` writes.
std::string disassemble(const std::filesystem::path& binary);

/// A line like "REG:40 STACK:0 SHARED:1024 LOCAL:0 ..." for each kernel of a cubin, after one with its name.
std::string cubin_resources(const std::filesystem::path& cubin);

}  // namespace tilebook::test

// Compilers that are programs of their own.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runner/compile/compiler.hpp"

namespace tilebook {

/// The line of `program --version` that holds its version.
std::string program_version(const std::string& program);

/// A short hash of the options and the folder of headers that a compiler gives every source.
std::string dialect_hash(std::span<const char* const> flags, const std::filesystem::path& headers);

/// The vector extensions that a shared object was compiled for, which <tilebook/host_entry.hpp> leaves in it
/// as text.
std::string cpu_features_of(const std::string& bytes);

/// Runs `command`, then the job's include folders, its text as a file with this extension, `-o FILE` and
/// `after`. The binary's symbols are the job's entries as they are.
Binary compile_with(std::vector<std::string> command, const CompileJob& job, const std::string& extension,
                    const std::vector<std::string>& after = {});

/// Runs `command` in the same way, but only its preprocessor. It must have -v, so that it lists its folders.
HeaderTrace trace_with(std::vector<std::string> command, const CompileJob& job, const std::string& extension,
                       const std::vector<std::string>& after = {});

}  // namespace tilebook

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runner/compile/source_tree.hpp"
#include "runner/process/wire.hpp"

namespace tilebook {

/// One translation unit: `prelude`, then the file `source`, then `epilogue`.
struct CompileJob {
  std::string compiler;  // a name that `find_compiler` knows
  std::string arch;
  std::string prelude;
  std::string source;
  std::string epilogue;
  std::vector<std::string> include;
  std::vector<std::string> flags;
  std::vector<std::string> libraries;
  std::vector<std::string> entries;  // kernels as C++ names them, or symbols that the epilogue defines
  std::string intrinsics;  // a hash of <immintrin.h> with its headers, if a precompiled copy may be used

  // The helper process does not get the rest.
  std::string name;      // of the variant, for messages
  std::string siblings;  // the same for every job of one source and compiler
  /// As they were when the job was made; one with no hash did not exist.
  std::shared_ptr<const std::vector<SourceTree::File>> files;

  std::string text() const {
    return prelude + (source.empty() ? "" : "#include \"" + source + "\"\n") + epilogue;
  }
};

struct Binary {
  bool ok = false;
  bool transient = false;  // a failure that says nothing of the source, such as a compiler that was killed
  std::string log;
  std::string bytes;
  std::vector<std::string> symbols;  // one for each of the job's entries
  std::string needs;                 // CPU features
  std::string launches;  // from Triton, which works out how to launch each kernel: see triton_launches.hpp
};

/// Where a compiler looks for headers, and those that it read for a job.
struct HeaderTrace {
  std::vector<std::string> folders;
  std::vector<Inclusion> inclusions;
  std::vector<std::string> stand_in_names, stand_in_texts;  // headers that it is given as text
};

TILEBOOK_WIRE(Inclusion, it.from, it.line, it.file)
TILEBOOK_WIRE(HeaderTrace, it.folders, it.inclusions, it.stand_in_names, it.stand_in_texts)
TILEBOOK_WIRE(CompileJob, it.compiler, it.arch, it.prelude, it.source, it.epilogue, it.include, it.flags,
              it.libraries, it.entries, it.intrinsics)
TILEBOOK_WIRE(Binary, it.ok, it.transient, it.log, it.bytes, it.symbols, it.needs, it.launches)

/// Turns source into a binary, with no device. It runs in a helper process, and throws if its tools are
/// missing.
struct Compiler {
  std::string (*version)();
  Binary (*compile)(const CompileJob& job);
  HeaderTrace (*trace)(const CompileJob& job);  // with no source, it tells what every job gets
};

/// "host", "nvrtc", "nvcc", "nvcc_host" (for host steps), "hiprtc", "hipcc", "clang" (for HIP), "triton" or
/// "model".
Compiler find_compiler(std::string_view name);

Compiler host_compiler();
Compiler nvrtc_compiler();
Compiler nvcc_compiler();
Compiler nvcc_host_compiler();
Compiler hiprtc_compiler();
Compiler hipcc_compiler();
Compiler clang_compiler();
Compiler model_compiler();
Compiler triton_compiler();

/// $TILEBOOK_CXX, $CXX or c++.
std::string host_program();

/// $TILEBOOK_CLANG, or else the newest clang++ on the PATH.
const std::string& find_clang();

/// The folders that hold CUDA's headers, libraries and programs on this machine.
std::vector<std::string> cuda_include_folders();
std::vector<std::string> cuda_library_folders();
std::vector<std::string> cuda_program_folders();

}  // namespace tilebook

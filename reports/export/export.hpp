// Files that pick and run a book's winners with no Tilebook. docs/exports.md shows how they are used.
#pragma once

#include "reports/export/plan.hpp"

namespace tilebook::reports {

/// A C++17 header with a constexpr dispatch table.
std::string export_header(const ExportPlan& plan);

/// The namespace of all that an export declares.
std::string export_namespace(const ExportPlan& plan);

/// The header's declarations, for the other exports.
std::string export_dispatch(const ExportPlan& plan);

struct SourceExport {
  std::string text;
  std::vector<std::string> flags;  // for nvcc, hipcc or the host compiler
};

enum class Language { cpp, cuda, hip };

/// That of the table's kernels. On HIP's NVIDIA platform it is CUDA.
Language export_language(const ExportPlan& plan);

/// One file with the kernels, packing, launch code and dispatch. The table must be `launchable`.
/// Throws if that file would not compute what the book's binaries do.
SourceExport export_source(const ExportPlan& plan);

/// Such a file for each set of compiler options among the variants. Each takes only the shapes of its own.
std::vector<SourceExport> export_sources(const ExportPlan& plan);

/// Those files inside a Python module which builds them with PyTorch's `load_inline`.
std::string export_torch(const ExportPlan& plan);

}  // namespace tilebook::reports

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
  std::vector<std::string> flags;  // for nvcc, or the host compiler
};

/// One C++ or CUDA file with the kernels, packing, launch code and dispatch. The table must be `launchable`.
/// Throws if that file would not compute what the book's binaries do.
SourceExport export_source(const ExportPlan& plan);

/// That file inside a Python module which builds it with PyTorch's `load_inline`.
std::string export_torch(const ExportPlan& plan, const SourceExport& source);

}  // namespace tilebook::reports

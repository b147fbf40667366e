#pragma once

#include <map>
#include <memory>
#include <string>

#include "runner/compile/builder.hpp"

namespace tilebook {

/// On the instruction model, a kernel's binary is this mark and then a request for Triton's interpreter.
inline constexpr std::string_view kInterpretedMark = "TBTRITON";

/// Whether a Triton family's source is the index of binaries that `tilebook.autotune` has compiled.
inline bool is_precompiled(const Family& family) { return family.source.extension() == ".json"; }

/// What a Triton family lacks on this machine, as in "needs Triton, which ..."; empty if nothing.
std::string why_no_triton();

/// Plans the builds of Triton families. It looks at each family's source once, and does not see later edits.
class TritonPlanner {
 public:
  TritonPlanner();
  ~TritonPlanner();

  BuildPlan plan(const Variant& variant, const Target& target, ShapeView shape);

 private:
  struct Source;

  const Source& source_of(const Family& family);

  std::map<std::string, std::unique_ptr<Source>> sources_;  // by file, folders and kernels
};

}  // namespace tilebook

// The interpreters that tests use, and running a script with this build's package.
#pragma once

#include <fmt/core.h>

#include "support/sandbox.hpp"

namespace tilebook::test {

/// `modules` are parted by spaces.
inline bool python_has(const std::string& modules, const std::string& python = "python3") {
  const std::string probe =
      "import importlib.util as u, sys; assert all(map(u.find_spec, sys.argv[1].split()))";
  return Sandbox::run({"env", python, "-c", probe, modules}).status == 0;
}

/// python3 if it has these, or else the one that `scripts/setup test` fetches; empty if neither has.
inline std::string python_with(const std::string& modules) {
  for (const std::string python : {"python3", TILEBOOK_SOURCE_DIR "/.tools/torch/bin/python3"}) {
    if (python_has(modules, python)) return python;
  }
  return "";
}

/// `script` starts with a path from the top of the repository.
inline Ran run_script(const std::string& python, Words script) {
  const std::string build = TILEBOOK_BUILD_DIR;
  const std::string source = TILEBOOK_SOURCE_DIR;
  script.front().insert(0, source + "/");
  return Sandbox::run(Words{"env", fmt::format("PYTHONPATH={0}/python:{0}/examples/pytorch", source),
                            "TILEBOOK_LIBRARY=" + build + "/lib/libtilebook.so",
                            "TORCH_EXTENSIONS_DIR=" + build + "/test-cache/torch",
                            "TORCHINDUCTOR_CACHE_DIR=" + build + "/test-cache/inductor", python, "-B"} +
                      script);
}

}  // namespace tilebook::test

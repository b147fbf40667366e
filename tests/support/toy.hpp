// An op small enough to sweep in a blink, and families for it that behave as a test asks.
#pragma once

#include <fmt/core.h>

#include "support/sandbox.hpp"

namespace tilebook::test {

/// The op `twice`, y = 2 x, in the folder `k`.
class Toy : public Sandbox {
 protected:
  Toy() {
    write("k/op.toml", R"(name = "twice"
dims = ["N"]
flops = "N"
tensor = [
  { name = "x", dtype = "f32", shape = ["N"], fill = "normal" },
  { name = "y", dtype = "f32", shape = ["N"], output = true },
]
)");
    write("k/reference/family.toml", R"(name = "twice_reference"
op = "twice"
backend = "cpu"
role = "reference"
source = "kernel.cpp"
step = [{ kernel = "twice", items = "N", args = ["x", "y", "N"] }]
)");
    write("k/reference/kernel.cpp",
          "TB_KERNEL(twice, const float* x, float* y, int n) { TB_FOR_EACH(i, n) y[i] = x[i] + x[i]; }\n");
  }

  /// A family whose variants share one binary. It computes y, and then runs `after`, which sees the axis V as
  /// `v`. `work(count)` takes time in proportion.
  static void family(const std::string& name, const std::string& values, const std::string& after,
                     const std::string& more_keys = "") {
    write("k/" + name + "/family.toml", fmt::format(R"(name = "{}"
op = "twice"
backend = "cpu"
source = "kernel.cpp"
runtime = ["V"]
axes = {{ V = [{}] }}
step = [{{ kernel = "twice", args = ["x", "y", "N", "V"] }}]
{}
)",
                                                    name, values, more_keys));
    write("k/" + name + "/kernel.cpp", R"(#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static void work(int count) { for (int i = 0; i < 2000 * count; ++i) asm volatile(""); }
extern "C" void twice(tilebook::Block, float* x, float* y, int n, int v) {
  for (int i = 0; i < n; ++i) y[i] = 2 * x[i];
)" + after + "\n}\n");
  }

  /// The values from 1 to `count`.
  static std::string numbers(int count) {
    std::string list;
    for (int i = 1; i <= count; ++i) list += std::to_string(i) + ", ";
    return list;
  }

  /// The arguments of a command on this op. The warm cache spares each sweep a ring of copies.
  static Words command(const std::string& name, const Words& more) {
    return Words{name, "--op", "twice", "--kernels", "k", "--device", "cpu"} +
           (name == "sweep" ? Words{"--cache", "warm"} : Words{}) + more;
  }

  static Ran sweep(const Words& more = {}) { return tuner(command("sweep", Words{"--shape", "256"} + more)); }

  static Words winners(const std::string& book = "tilebook.db") {
    return rows("SELECT params FROM winners ORDER BY shape", book);
  }

  /// Each variant's newest status, as `V=1|ok`.
  static Words statuses() { return rows("SELECT params, status FROM results WHERE latest ORDER BY params"); }

  static std::string message_of(const std::string& params) {
    return rows("SELECT message FROM results WHERE latest AND params = '" + params + "'").at(0);
  }
};

/// A sweep that ended well after timing this many variants.
MATCHER_P(Measures, count, "") {
  return arg.status == 0 && arg.err.find(fmt::format("\n{} measured", count)) != std::string::npos;
}

}  // namespace tilebook::test

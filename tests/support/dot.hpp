// An op with a packed weight, whose reference, packer and kernel a test can edit apart.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <tilebook/launch.hpp>

#include "support/sandbox.hpp"

namespace tilebook::test {

/// The op `dot` in the folder `k`: y = x w, or that over K.
class Dot : public Sandbox {
 protected:
  static constexpr const char* kRight = "";

  Dot() {
    write("k/op.toml", R"(name = "dot"
dims = ["M", "K"]
tolerance = { rtol = 1e-4, atol = 1e-4 }
tensor = [
  { name = "x", dtype = "f32", shape = ["M", "K"], fill = "normal" },
  { name = "w", dtype = "f32", shape = ["K"], fill = "normal", weight = true },
  { name = "y", dtype = "f32", shape = ["M"], output = true },
]
[layout.packed]
source = "pack.cpp"
buffer = [{ name = "p", dtype = "f32", shape = ["K"] }]
step = [{ kernel = "pack", items = "K", args = ["w", "p", "K"] }]
)");
    write("k/reference/family.toml", manifest("dot_reference", "role = 'reference'", "w"));
    write("k/f/family.toml", manifest("f", "layout = 'packed'\nrequire = []", "p"));
    set_reference(false);
    set_packer(false);
    set_kernel(kRight);
  }

  static std::string manifest(const std::string& name, const std::string& more, const std::string& weight) {
    return fmt::format(
        "name = '{}'\nop = 'dot'\nbackend = 'cpu'\nsource = 'kernel.cpp'\n{}\n"
        "step = [{{ kernel = 'dot', args = ['x', '{}', 'y', 'M', 'K'] }}]\n",
        name, more, weight);
  }

  static std::string source(const std::string& after, bool mean, bool reversed) {
    return fmt::format(
        R"(extern "C" void dot(tilebook::Block, const float* x, const float* w, float* y, int m, int k) {{
  for (int row = 0; row < m; ++row) {{
    float sum = 0;
    for (int i = 0; i < k; ++i) sum += x[row * k + i] * w[{}];
    {}
    y[row] = sum{};
  }}
}}
)",
        reversed ? "k - 1 - i" : "i", after, mean ? " / k" : "");
  }

  static void set_reference(bool mean) { write("k/reference/kernel.cpp", source("", mean, false)); }

  static void set_packer(bool reversed) {
    write("k/pack.cpp",
          fmt::format(
              "TB_KERNEL(pack, const float* w, float* p, int k) {{ TB_FOR_EACH(i, k) p[{}] = w[i]; }}\n",
              reversed ? "k - 1 - i" : "i"));
  }

  /// `after` runs when a row's `sum` is ready.
  static void set_kernel(const std::string& after, bool mean = false, bool reversed = false) {
    write("k/f/kernel.cpp", source(after, mean, reversed));
  }

  static Words sweep_command(const Words& shapes) {
    return Words{"sweep", "--op", "dot", "--kernels", "k", "--device", "cpu", "--cache", "warm", "--shape"} +
           shapes;
  }
  static Ran sweep(const Words& shapes) { return tuner(sweep_command(shapes)); }
  static Ran recheck(const std::string& book = "tilebook.db") {
    return tuner({"sweep", "--recheck", "--device", "cpu", "--cache", "warm", "--db", book});
  }

  /// What a launch computes, with 1, 2, 3 and so on in each row and in the weight: "sum", "mean", "wrong" or
  /// "refused".
  static std::string launched(std::int64_t m, std::int64_t k, const std::string& book = "tilebook.db") try {
    std::vector<float> x(m * k), w(k), y(m);
    for (std::int64_t i = 0; i < m * k; ++i) x[i] = w[i % k] = static_cast<float>(1 + i % k);
    const Launcher launcher(Book::open(book), "dot", "cpu", {.cache = "warm"});
    launcher.launch({m, k}, launcher.pack({m, k}, {{"w", w.data(), DType::f32, {k}}}),
                    {{"x", x.data(), DType::f32, {m, k}}, {"y", y.data(), DType::f32, {m}}}, {});
    const std::int64_t squares = k * (k + 1) * (2 * k + 1) / 6;
    const auto sum = static_cast<float>(squares);
    if (y == std::vector<float>(m, sum)) return "sum";
    return y == std::vector<float>(m, sum / static_cast<float>(k)) ? "mean" : "wrong";
  } catch (const NotInBook&) {
    return "refused";
  }
};

}  // namespace tilebook::test

// An op with all that a call can have: traits, a scalar, strided tensors and an optional one.
#pragma once

#include "support/sandbox.hpp"

namespace tilebook::test {

/// The op `scale`, y = alpha x (+ residual), in the folder `k`. Its family `fast` has one binary, and its
/// axis FAULT plants a mistake.
class Scale : public Sandbox {
 protected:
  Scale() {
    write("k/op.toml", R"toml(name = "scale"
dims = ["M", "K"]
tolerance = [{ rtol = 1e-2, atol = 1e-2 }, { when = "T == 'f32'", rtol = 1e-5, atol = 1e-5 }]
traits = { T = ["f32", "bf16", "f16"], fused = [false, true] }
scalar = [{ name = "alpha", dtype = "f32", value = 1.5 }, { name = "eps", dtype = "f64", value = 1e-9 }]
tensor = [
  { name = "x", dtype = "T", shape = ["M", "K"], strided = true, fill = "normal" },
  { name = "residual", dtype = "T", shape = ["M", "K"], when = "fused", fill = "normal" },
  { name = "y", dtype = "T", shape = ["M", "K"], strided = true, output = true },
]
)toml");
    write("k/reference/family.toml", R"toml(name = "scale_reference"
op = "scale"
backend = "cpu"
role = "reference"
source = "kernel.cpp"
step = [{ kernel = "scale", items = "M * K", args = ["x", "residual", "y", "alpha", "eps", "M * K"] }]
)toml");
    write("k/reference/kernel.cpp",
          R"(TB_KERNEL(scale, const T* x, const T* r, T* y, float alpha, double eps, int n) {
  TB_FOR_EACH(i, n) y[i] = T(alpha * float(x[i]) + float(eps) + (fused ? float(r[i]) : 0));
}
)");
    write("k/fast/family.toml", R"toml(name = "fast"
op = "scale"
backend = "cpu"
source = "kernel.cpp"
runtime = ["FAULT"]
axes = { FAULT = [0] }
[[step]]
kernel = "scale"
items = "M * K"
args = ["x", "x.stride(0)", "residual", "y", "y.stride(0)", "alpha", "eps", "M", "K", "FAULT"]
)toml");
    write("k/fast/kernel.cpp",
          R"(TB_KERNEL(scale, const T* x, int from, const T* r, T* y, int to, float alpha, double eps,
          int m, int k, int fault) {
  if (fault == 1) from = k;
  if (fault == 2) to = from;
  if (fault == 3) alpha = 1.5F;
  if (fault == 4) eps = 1e-9;
  TB_FOR_EACH(i, m * k) {
    const int row = int(i) / k, column = int(i) % k;
    y[row * to + column] = T(alpha * float(x[row * from + column]) + float(eps) + (r && fault != 5 ? float(r[i]) : 0));
    if (fault == 6 && row == 0 && to > k) y[k] = T(0.0F);
  }
}
)");
  }

  static Ran command(const std::string& name, const Words& more) {
    return tuner(Words{name, "--op", "scale", "--kernels", "k"} + more);
  }

  static Ran sweep(const Words& more = {}) {
    return command("sweep", Words{"--device", "cpu", "--cache", "warm", "--shape", "4x32"} + more);
  }
};

}  // namespace tilebook::test

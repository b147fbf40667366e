#include <fmt/core.h>

#include "tuner/commands/command.hpp"
#include "variants/core/text.hpp"
#include "variants/source/files.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;

/// The files of a new op. `@` stands for its name.
constexpr std::pair<const char*, std::string_view> kFiles[] = {
    {"op.toml",
     R"toml(# What is computed: here, the sum of each row of x. Every key is in Tilebook's docs/manifests.md.
name = "@"
dims = ["M", "K"] # --shape 256x4096
flops = "M * K"
tolerance = { rtol = 1e-4, atol = 1e-3 }

[[tensor]]
name = "x"
dtype = "f32"
shape = ["M", "K"]
fill = "normal"

[[tensor]]
name = "y"
dtype = "f32"
shape = ["M"]
output = true
)toml"},

    {"reference/family.toml", R"toml(# The right answer. Variants on every device are checked against it.
name = "@_reference"
op = "@"
backend = "cpu"
role = "reference"
source = "kernel.cpp"

[[step]]
kernel = "row_sum"
grid = ["M"]
args = ["x", "y", "K"]
)toml"},

    {"reference/kernel.cpp",
     R"code(extern "C" void row_sum(tilebook::Block block, const float* x, float* y, int k) {
  const float* row = x + static_cast<long long>(block.x) * k;
  double sum = 0;
  for (int i = 0; i < k; ++i) sum += row[i];
  y[block.x] = static_cast<float>(sum);
}
)code"},

    {"cpu/family.toml", R"toml(name = "@_cpu"
op = "@"
backend = "cpu"
source = "kernel.cpp"
require = ["K % UNROLL == 0"]
runtime = ["ROWS"] # only an argument, so its values share a binary

[axes] # each is a constexpr in the source, unless it is listed in `runtime`
ROWS = [1, 4, 16]
UNROLL = [1, 4, 16, 64]

[[step]]
kernel = "row_sum"
grid = ["ceil_div(M, ROWS)"]
args = ["x", "y", "M", "K", "ROWS"]
)toml"},

    {"cpu/kernel.cpp", R"code(// Called once for each grid point, on a thread pool.
extern "C" void row_sum(tilebook::Block block, const float* x, float* y, int m, int k, int rows) {
  for (int r = block.x * rows; r < m && r < (block.x + 1) * rows; ++r) {
    const float* row = x + static_cast<long long>(r) * k;
    float parts[UNROLL] = {};
    for (int i = 0; i < k; i += UNROLL) {
      for (int j = 0; j < UNROLL; ++j) parts[j] += row[i + j];
    }
    float sum = 0;
    for (const float part : parts) sum += part;
    y[r] = sum;
  }
}
)code"},

    {"cuda/family.toml", R"toml(name = "@_cuda"
op = "@"
backend = "cuda"
source = "kernel.cu"

[axes] # each is a constexpr in the source
ROWS = [1, 4, 16]
UNROLL = [1, 4, 16, 64]

[[step]]
kernel = "row_sum"
grid = ["ceil_div(M, ROWS)"]
block = [32, "ROWS"]
args = ["x", "y", "M", "K"]
)toml"},

    {"cuda/kernel.cu", R"code(// One warp for each row.
__global__ void row_sum(const float* x, float* y, int m, int k) {
  const int r = blockIdx.x * ROWS + threadIdx.y;
  if (r >= m) return;
  const float* row = x + static_cast<long long>(r) * k;
  float sum = 0;
#pragma unroll UNROLL
  for (int i = threadIdx.x; i < k; i += 32) sum += row[i];
  for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(0xFFFFFFFF, sum, lanes);
  if (threadIdx.x == 0) y[r] = sum;
}
)code"},
};

int run(const Arguments& arguments) {
  if (arguments.all("").size() != 1) throw Error("new takes one name, for the op and its folder");
  fs::path folder = fs::path(arguments.text("")).lexically_normal();
  if (!folder.has_filename()) folder = folder.parent_path();
  const std::string name = folder.filename();
  if (!is_identifier(name))
    throw Error(quote(name) + " cannot name an op: use letters, digits and _, and no digit first");
  if (load_registry(arguments)->ops().contains(name))
    throw Error("there is a built-in op " + name + "; choose another name");
  if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder)))
    throw Error(folder.string() + " exists already");

  for (const auto& [file, text] : kFiles) {
    const fs::path path = folder / file;
    std::error_code error;
    fs::create_directories(path.parent_path(), error);
    if (error) throw Error(fmt::format("cannot create {}: {}", path.parent_path().string(), error.message()));
    write_file(path, join(split(text, '@'), name));
    fmt::print("{}\n", path.string());
  }
  fmt::print(stderr, "Try it with: tuner sweep --kernels {} --op {} --shape 256x4096\n", folder.string(),
             name);
  return kDone;
}

const Registration kCommand(
    {"new", "write a small working op and its families, to edit", "NAME", "my_op", {}, run, true});

}  // namespace
}  // namespace tilebook

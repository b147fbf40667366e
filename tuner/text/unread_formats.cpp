#include "tuner/text/unread_formats.hpp"

#include <fmt/core.h>

namespace tilebook {
namespace {

struct Format {
  std::string_view sign, other_sign;  // both stand near the start of such a file
  std::string_view name, instead;
};

constexpr std::string_view kConfig = "give the model's config.json to --shapes";
constexpr std::string_view kList = "list the shapes as MxNxK";

constexpr Format kFormats[] = {
    {"\"configs_timings\"", "\"key\"", "a cache of Triton's autotuner",
     "write its times as a CSV for `tuner import`"},
    {"\"BLOCK_SIZE_M\"", "\"num_warps\"",
     "a tuned JSON of vLLM, SGLang or AITER, with settings but no N, K or times", kConfig},
    {"model_dim", "inter_dim", "a table of AITER's fused experts", kConfig},
    {"[cublasLt]", "Adesc=", "a cuBLASLt log", "record the shapes with PyTorch's TunableOp"},
    {"cuBLAS (v", "function cublas", "a cuBLAS log", "record the shapes with PyTorch's TunableOp"},
    {"MinimumRequiredVersion", "", "a Tensile file", kList},
    {"\"traceEvents\"", "", "a profiler's trace", "record the shapes with PyTorch's TunableOp"},
    {"\"weight_map\"", "", "a checkpoint's index", kConfig},
    {"\"_diffusers_version\"", "", "a Diffusers config", kList},
    {"\"ConfigurationSpace\"", "", "a T1 file, with a space but no shapes or times",
     "give its T4 results to `tuner import`"},
};

}  // namespace

void refuse_unread_format(const TextFile& file) {
  const std::string_view start = std::string_view(file.text).substr(0, 1 << 16);
  // The parameters in a file of results may have any name, and its reader's complaint says more.
  for (const std::string_view sign : {"\"tune_params_keys\"", "\"invalidity\""}) {
    if (start.find(sign) != std::string_view::npos) return;
  }
  for (const Format& format : kFormats) {
    if (start.find(format.sign) == std::string_view::npos ||
        start.find(format.other_sign) == std::string_view::npos)
      continue;
    file.fail(0, fmt::format("this is {}, which is not read; {}", format.name, format.instead));
  }
}

}  // namespace tilebook

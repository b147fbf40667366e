// Books with chosen times, so that the tests do not depend on what this machine measures.
#pragma once

#include <fmt/core.h>

#include <tilebook/launch.hpp>

#include "db/store/store.hpp"
#include "runner/compile/builder.hpp"
#include "support/sandbox.hpp"
#include "variants/core/text.hpp"
#include "variants/space/registry.hpp"

namespace tilebook::test {

inline const std::string kGpu = "Some GPU (100 SMs)";
inline const std::string kKernels = TILEBOOK_SOURCE_DIR "/tests/support/kernels";

inline constexpr Coverage kVerified{.varied = Coverage::kEveryDim};

/// A variant of the op `gemm` with tiles of `tile` by 64, a recipe, and no binary.
inline Finalist tiled(int tile, double time_us, const std::string& require = "1") {
  Finalist finalist{.coverage = kVerified};
  finalist.measurement = {.variant = {"tiled", fmt::format("TILE={},FUSED=true,MODE=fast", tile)},
                          .timing = summarize({static_cast<float>(time_us)}),
                          .reproducible = true};
  finalist.program.image.recipe =
      Recipe::parse(fmt::format("dims\tM;N;K\nrequire\t{}\nstep\tkernel\tk\tk\t1\tmin(ceil_div(M, {}) * "
                                "ceil_div(N, 64), 100);1;1\t1;1;1\t1;1;1\t0\t0\t0\n"
                                "arg\tinteger\ti32\tM\n",
                                require, tile));
  return finalist;
}

inline void add_gemm(const std::string& shape, const std::vector<Finalist>& finalists,
                     const std::string& device = kGpu, const std::string& book = "tilebook.db") {
  Store(book, Store::Mode::write)
      .add_final({{"gemm", shape, device}, "M,N,K", 0, "cuda", "sm_90a"}, finalists);
}

/// Compiles variants and records each as the winner of a shape.
inline void add_winners(const std::vector<std::pair<Shape, std::string>>& winners,
                        const std::string& arch = "cpu",
                        const std::string& device = local_devices().back().name,
                        const std::string& book = "tilebook.db") {
  const Registry registry({builtin_kernels(), kKernels});
  const Target target = target_for_arch(arch);
  Builder builder;
  const auto build = [&](const BuildPlan& plan) {
    const Built built = builder.build({&plan}).front();
    if (!built.error.empty()) throw Error(built.error);
    return to_stored(plan, built.image);
  };
  Store store(book, Store::Mode::write);
  for (const auto& [shape, name] : winners) {
    const Variant variant = registry.variant(name);
    const Family& family = *variant.family;
    const StoredProgram program = build(builder.plan(variant, target, shape));
    const StoredProgram packer = build(builder.plan(family.layout->packer, target));
    const Finalist finalist{.measurement = {.layout = family.layout->name,
                                            .variant = {family.name, variant.params()},
                                            .timing = summarize({static_cast<float>(shape[0])}),
                                            .reproducible = true},
                            .coverage = kVerified,
                            .program = program,
                            .packer = packer};
    store.add_final({{family.op->name, format_shape(shape), device},
                     join(family.op->dims, ","),
                     0,
                     target.backend,
                     target.arch},
                    {&finalist, 1});
  }
}

/// `scale_rows` on the CPU. The winner for 64 rows takes only multiples of 8.
inline void add_scale_rows(const std::string& device = local_devices().back().name,
                           const std::string& book = "tilebook.db") {
  add_winners({{{2, 16}, "scale_cpu:ROWS=1,MODE=ragged"}, {{64, 16}, "scale_cpu:ROWS=8,MODE=whole"}}, "cpu",
              device, book);
}

/// What an action throws; empty if nothing.
template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace tilebook::test

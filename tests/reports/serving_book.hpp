// A book with several ops, layers, builds, traits and input sets, and two models whose layers it has.
#pragma once

#include <fmt/core.h>

#include "db/format/sqlite.hpp"
#include "reports/books.hpp"

namespace tilebook::test {

/// Four blocks. Its layers are 768x512, 512x512, 2048x512 and 512x1024, and its head 4000x512.
inline constexpr const char* kDenseModel =
    R"({"model_type": "llama", "hidden_size": 512, "num_hidden_layers": 4,
  "num_attention_heads": 8, "num_key_value_heads": 2, "intermediate_size": 1024, "vocab_size": 4000})";

/// The same with 8 experts, of which a token takes 2.
inline constexpr const char* kSparseModel =
    R"({"model_type": "mixtral", "hidden_size": 512, "num_hidden_layers": 4,
  "num_attention_heads": 8, "num_key_value_heads": 2, "intermediate_size": 1024, "vocab_size": 4000,
  "num_local_experts": 8, "num_experts_per_tok": 2})";

inline Workload gemm_at(const std::string& op, const std::string& shape) {
  const Shape sizes = parse_shape(shape);
  return {{op, shape, "Test GPU (4 SMs)"},
          "M,N,K",
          0,
          "cuda",
          "sm_90",
          2 * sizes[0] * sizes[1] * sizes[2],
          sizes[1] * sizes[2]};
}

inline Measurement from_source(Measurement result, const std::string& source = "first") {
  result.checks = Checks::screening;
  result.source_hash = result.build = source;
  result.fingerprint = word_value(result.name() + source);
  return result;
}

/// TILE=16 wins in this time, and 32 and 64 take 1.5 and 2 times as long. The layout `packed` takes 3 times.
inline void sweep_gemm(const std::string& book, const Workload& workload, double time_us, double floor_us) {
  std::vector<Measurement> results;
  for (const auto& [tile, factor] : {std::pair(16, 1.0), std::pair(32, 1.5), std::pair(64, 2.0)})
    results.push_back(from_source(timed("tiled", fmt::format("TILE={}", tile), time_us * factor)));
  results.push_back(from_source(timed("packing", "", 3 * time_us)));
  results.back().layout = "packed";
  screen(book, workload, results);
  hold_final(book, workload,
             {results.front(), results.back(), peer(Role::baseline, "vendor", 2 * time_us),
              peer(Role::floor, "read", floor_us)});
  offer(book, workload, {{"tiled", "plain", 3, ",TILE=16,TILE=32,TILE=64,"}, {"packing", "packed", 1, ","}});
}

/// The op `linear` has the dense model's blocks, but not its head, at M = 1, 16 and 256. There the layers
/// take 1, 2 and 10 times these µs:
///
///   N x K      winner  floor
///   768x512         6      5
///   512x512         4      3
///   2048x512       16     15
///   512x1024       10      4
///
/// Its winner at 1x768x512 takes half as long again on the inputs `outliers`, and that at 16x768x512 5 %
/// more. `dual` has two matrices of 768x512, and is also swept with other traits and inputs.
inline void write_serving_book(const std::string& book) {
  for (const auto& [layer, time_us, floor_us] :
       {std::tuple("768x512", 6, 5), std::tuple("512x512", 4, 3), std::tuple("2048x512", 16, 15),
        std::tuple("512x1024", 10, 4)}) {
    for (const auto& [m, factor] : {std::pair(1, 1), std::pair(16, 2), std::pair(256, 10)})
      sweep_gemm(book, gemm_at("linear", fmt::format("{}x{}", m, layer)), time_us * factor,
                 floor_us * factor);
  }
  sql::Database(book, true)
      .execute(
          "INSERT INTO typical_times SELECT measurement, 'outliers', time_us * iif(shape = '1x768x512', 1.5, "
          "1.05) "
          "FROM shortlist JOIN keys ON id = key_id WHERE family = 'tiled' AND shape IN ('1x768x512', "
          "'16x768x512')");

  for (const auto& [traits, inputs, time_us] :
       {std::tuple("T=bf16", "normal", 7), std::tuple("T=f16", "normal", 8),
        std::tuple("T=f16", "outliers", 9)}) {
    for (const int m : {1, 16}) {
      Workload workload = gemm_at("dual", fmt::format("{}x768x512", m));
      workload.flops *= 2;
      workload.traits = traits;
      workload.inputs = inputs;
      sweep_gemm(book, workload, time_us * m, 5);
    }
  }
}

}  // namespace tilebook::test

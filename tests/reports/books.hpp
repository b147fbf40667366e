// Small books with chosen times, so that every figure of a report is known beforehand.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "db/store/store.hpp"
#include "variants/core/shape.hpp"

namespace tilebook::test {

/// Text that each format could take for markup or a formula.
inline const std::string kHostile =
    "=1+1 </script><img src=x onerror=alert(1)><!-- \"q\" 'a' `c` | \\ Привет 漢字";

inline Workload workload_at(const std::string& shape, const std::string& device = "Test GPU (4 SMs)") {
  const Shape sizes = parse_shape(shape);
  return {{"matmul", shape, device},   "M,N", 0, "cuda", "sm_90", 2000 * sizes[0] * sizes[1],
          1000 * (sizes[0] + sizes[1])};
}

/// Its interval reaches `noise` of the time to each side.
inline Measurement timed(const std::string& family, const std::string& params, double time_us,
                         double noise = 0.002) {
  Measurement result{.variant = {family, params},
                     .build = "build",
                     .source_hash = "5ca1ab1e",
                     .driver = "570.1",
                     .compiler = "nvrtc 13.0",
                     .fingerprint = word_value(family + params)};
  result.timing = {{static_cast<float>(time_us)}, time_us, time_us * (1 - noise), time_us * (1 + noise)};
  return result;
}

inline Measurement failed(const std::string& family, const std::string& params, Status status,
                          const std::string& message) {
  Measurement result = timed(family, params, 0);
  result.status = status;
  result.message = message;
  result.checks = Checks::screening;
  return result;
}

inline Measurement peer(Role role, const std::string& family, double time_us) {
  Measurement result = timed(family, "", time_us);
  result.role = role;
  result.layout = family + "_layout";
  return result;
}

inline void screen(const std::string& book, const Workload& workload,
                   const std::vector<Measurement>& results) {
  Store(book, Store::Mode::write).append(workload, results);
}

/// The first in each layout wins.
inline void hold_final(const std::string& book, const Workload& workload,
                       const std::vector<Measurement>& results) {
  std::vector<Finalist> finalists;
  finalists.reserve(results.size());
  for (const Measurement& result : results) finalists.push_back({result});
  Store(book, Store::Mode::write).add_final(workload, finalists);
}

inline void offer(const std::string& book, const Workload& workload, const std::vector<FamilySpace>& spaces) {
  Store(book, Store::Mode::write).set_spaces(workload, spaces);
}

/// Three shapes of one family with the axes TILE and STAGES, a baseline, a floor and failures.
///
///   shape     TILE=16  32  64  128   baseline  floor     STAGES=3 adds 0.5 %, and STAGES=1 half
///   8x512          10  12  20   40         20      9
///   64x512         30  20  25   40         30     10
///   512x512       400 200 150  100         80     25
inline void write_sample_book(const std::string& book) {
  struct Times {
    std::string shape;
    std::vector<double> by_tile;
    double baseline, floor;
  };
  for (const Times& times :
       {Times{"512x512", {400, 200, 150, 100}, 80, 25}, Times{"8x512", {10, 12, 20, 40}, 20, 9},
        Times{"64x512", {30, 20, 25, 40}, 30, 10}}) {
    std::vector<Measurement> results;
    for (int i = 0; i < 4; ++i) {
      const std::string tile = "TILE=" + std::to_string(16 << i);
      for (const auto& [stages, factor] : {std::pair(1, 1.5), std::pair(2, 1.0), std::pair(3, 1.005)}) {
        Measurement& result = results.emplace_back(
            timed("tiled", tile + ",STAGES=" + std::to_string(stages), times.by_tile[i] * factor));
        result.registers = 32 * (i + 1) + stages;
        result.shared_bytes = (1024 << i) * stages;
        result.spill_bytes = i == 3 ? 8 : 0;
      }
      results.push_back(failed(
          "tiled", tile + ",STAGES=4", Status::compile_error,
          "in tiled.cu:\ntiled.cu(7): error: " + std::to_string(4096 << i) + " bytes do not fit\n1 error"));
    }
    const Measurement winner = *std::ranges::min_element(
        results, {}, [](const Measurement& m) { return std::pair(m.status, m.timing.median); });
    results.push_back(timed("naive", "", times.by_tile[0] * 10));
    screen(book, workload_at(times.shape), results);
    hold_final(
        book, workload_at(times.shape),
        {winner, peer(Role::baseline, "vendor", times.baseline), peer(Role::floor, "read", times.floor)});
    offer(book, workload_at(times.shape),
          {{"tiled", "plain", 16, ",TILE=16,TILE=32,TILE=64,TILE=128,STAGES=1,STAGES=2,STAGES=3,STAGES=4,"},
           {"naive", "plain", 1, ","}});
  }
}

/// Every name and message is hostile.
inline void write_hostile_book(const std::string& book) {
  Workload workload = workload_at("4x4", kHostile);
  workload.op = kHostile;
  Measurement winner = timed(kHostile, "A=" + kHostile + ",B=1", 5);
  winner.layout = winner.driver = winner.compiler = kHostile;
  Measurement loser = winner;
  loser.variant.params = "A=__proto__,B=2";
  loser.timing = timed("", "", 9).timing;
  screen(book, workload,
         {winner, loser, failed(kHostile, "", Status::wrong, kHostile + "\r\nline two \xFF\x1B")});
}

}  // namespace tilebook::test

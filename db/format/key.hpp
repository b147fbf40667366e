#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <tuple>

namespace tilebook {

/// All that a winner is the winner for. Only times under one key are ever compared.
struct Key {
  /// For `calls`: a format 1 book does not say how many calls followed each flush.
  static constexpr std::int64_t kUnknownCalls = 0;

  /// The columns of `keys` that hold it, in the order of `members`.
  static constexpr const char* kColumns = "op, shape, device, cache, traits, inputs, calls, layout";

  /// A condition on those columns, which takes a key as its parameters. An empty layout matches every one.
  static constexpr const char* kMatches =
      " op = ? AND shape = ? AND device = ? AND cache = ? AND traits = ? AND inputs = ? AND calls = ? "
      "AND ? IN ('', layout) ";

  std::string op;
  std::string shape;
  std::string device;
  std::string cache = "cold";
  std::string traits;      // every one, sorted: T=f16,causal=true; one that is left out has its default
  std::string inputs;      // the timed input set; empty for the op's first
  std::int64_t calls = 1;  // that are timed after each flush
  std::string layout;

  auto members() const { return std::tie(op, shape, device, cache, traits, inputs, calls, layout); }
  auto operator<=>(const Key&) const = default;

  /// "cold cache", "flush cache, 64 calls".
  std::string method() const {
    return cache + " cache" + (calls > 1 ? ", " + std::to_string(calls) + " calls" : "");
  }
};

}  // namespace tilebook

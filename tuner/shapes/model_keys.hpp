#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tuner/text/json.hpp"

namespace tilebook {

inline constexpr std::int64_t kLargestModelSize = 1 << 20;  // so that no product of three overflows

/// The keys of one object of a config.json, whatever their case. It refers to that object.
class ModelKeys {
 public:
  using Names =
      std::initializer_list<std::string_view>;  // the usual name first, then others for the same key
  using Defaults = std::map<std::string, std::int64_t, std::less<>>;

  explicit ModelKeys(const Json& object);

  /// These stand for keys that are absent, though not for those that are null.
  void set_defaults(Defaults defaults) { defaults_ = std::move(defaults); }

  /// Null if the key is absent or null.
  const Json* find(Names names) const;

  /// A number from 0 up; true is 1.
  std::optional<std::int64_t> number(Names names) const;

  bool flag(Names names) const { return number(names).value_or(0) != 0; }

  /// A positive number, which the config must have.
  std::int64_t size(Names names) const;
  std::int64_t size_or(Names names, std::int64_t otherwise) const {
    return flag(names) ? size(names) : otherwise;
  }

  /// In lower case; empty if the key is absent.
  std::string word(Names names) const;

  /// The words or numbers of a list, which may also be a string with commas.
  std::optional<std::vector<std::string>> list(Names names) const;

  /// The keys of an object within this one, of which there are none if it is absent.
  ModelKeys inner(Names names) const;

  const std::map<std::string, const Json*, std::less<>>& all() const { return values_; }

 private:
  std::map<std::string, const Json*, std::less<>> values_;
  Defaults defaults_;
};

/// Some configs have this number once for each block. python/tilebook/_expert_config.py has the same names.
inline const ModelKeys::Names kExpertsPerToken = {"num_experts_per_tok",
                                                  "num_experts_per_token",
                                                  "experts_per_token",
                                                  "top_k_experts",
                                                  "moe_top_k",
                                                  "moe_topk",
                                                  "moe_k"};

}  // namespace tilebook

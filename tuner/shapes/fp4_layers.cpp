// python/tilebook/_formats.py has the same names, and tests/python/model_test.py holds the two together.
#include "tuner/shapes/fp4_layers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>
#include <tilebook/error.hpp>

#include "tuner/shapes/model_keys.hpp"
#include "tuner/shapes/safetensors.hpp"
#include "tuner/shapes/shapes.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

namespace fs = std::filesystem;

// What a quantizer puts after a layer's name.
struct Naming {
  std::string_view codes, scales, tensor_scale;
  bool in_blocks = false;  // the codes are [N, K / 32, 16]
};

constexpr Naming kNamings[] = {{".weight", ".scale", ""},  // DeepSeek V4
                               {".weight_packed", ".weight_scale", ".weight_global_scale"},
                               {".weight", ".weight_scale", ".weight_scale_2"},
                               {"_blocks", "_scales", "", true},
                               {"_weight.blocks", "_weight.scales", "", true},
                               {"", "_weight_scale", "_weight_scale_2"}};  // ModelOpt's stacked experts

// One stored matrix, or a stack of experts' matrices.
struct Matrix {
  std::string name;
  std::string format;  // mxfp4 or nvfp4
  std::int64_t n = 0, k = 0;
  std::int64_t stacked = 0;
};

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }

std::string_view parent_of(std::string_view name) {
  return name.substr(0, name.size() - std::min(name.size(), last_part(name).size() + 1));
}

std::int64_t round_up(std::int64_t size, std::int64_t step) { return (size + step - 1) / step * step; }

Matrix measure(const std::string& name, const Naming& naming, const StoredTensor& codes,
               const StoredTensor& scales, bool has_tensor_scale) {
  Shape shape = codes.shape;
  const std::size_t rank = naming.in_blocks ? 3 : 2;
  if ((shape.size() != rank && shape.size() != rank + 1) ||
      std::ranges::any_of(shape, [](std::int64_t size) { return size < 1 || size > kLargestModelSize; })) {
    throw Error(fmt::format("{}{} has the shape {}, which no layer's codes have", name, naming.codes,
                            format_shape(shape)));
  }
  if (codes.dtype == "F4") shape.back() = (shape.back() + 1) / 2;  // this type counts codes, and not bytes
  const bool columns_first =
      naming.codes.empty() && shape.size() == 3 && scales.shape.size() == 3 && shape[2] == scales.shape[2];
  if (columns_first) std::swap(shape[1], shape[2]);
  const std::size_t first = shape.size() - rank;
  return {name, has_tensor_scale || scales.dtype == "F8_E4M3" ? "nvfp4" : "mxfp4", shape[first],
          2 * shape[first + 1] * (naming.in_blocks ? shape.back() : 1), first == 0 ? 0 : shape[0]};
}

std::optional<Matrix> matrix_at(const StoredTensors& tensors, const std::string& key,
                                const StoredTensor& codes) {
  if (!is_among(codes.dtype, {"U8", "F4", "I8"})) return std::nullopt;
  std::string missing;
  for (const Naming& naming : kNamings) {
    if (!key.ends_with(naming.codes) || (codes.dtype == "I8" && naming.scales != ".scale")) continue;
    const std::string name = key.substr(0, key.size() - naming.codes.size());
    const auto scales = tensors.find(name + std::string(naming.scales));
    if (scales == tensors.end()) {
      if (!naming.codes.empty()) missing = name + std::string(naming.scales);
      continue;
    }
    if (!is_among(scales->second.dtype, {"U8", "F8_E4M3", "F8_E8M0"})) {
      throw Error(fmt::format("{} is {}, so its layer is neither NVFP4 nor MXFP4", scales->first,
                              scales->second.dtype));
    }
    return measure(name, naming, codes, scales->second,
                   !naming.tensor_scale.empty() && tensors.contains(name + std::string(naming.tensor_scale)));
  }
  if (!missing.empty()) throw Error(missing + " is missing, or its layer is not FP4");
  return std::nullopt;
}

// Layers with one input run as one product. python/tilebook/_merged.py has the same rule.
std::string group_of(const std::string& name) {
  const std::string parent(parent_of(name));
  if (parent.find("cross_attn") != std::string::npos || parent.find("encoder_attn") != std::string::npos)
    return name;
  if (is_among(last_part(name), {"q_proj", "k_proj", "v_proj"})) return parent + ".q+k+v";
  if (is_among(last_part(name), {"gate_proj", "up_proj"})) return parent + ".gate+up";
  return is_among(last_part(name), {"w1", "w3"}) ? parent + ".w1+w3" : name;
}

// The module of the routed experts that a matrix belongs to; empty if it is a dense layer's.
std::string_view experts_of(const Matrix& matrix) {
  const std::string_view parent = parent_of(matrix.name);
  if (matrix.stacked != 0) return parent;
  const bool numbered = parse_integer(last_part(parent)) && last_part(parent_of(parent)) == "experts";
  return numbered ? parent_of(parent) : "";
}

std::int64_t top_k_in(const ModelKeys& keys) {
  const Json* given = keys.find(kExpertsPerToken);
  if (given == nullptr || !given->is_array()) return keys.size(kExpertsPerToken);
  const std::set<Json> numbers(given->begin(), given->end());
  if (numbers.size() != 1) throw Error("a token must have the same number of experts in every block");
  return parse_size(numbers.begin()->dump());
}

// The value of the experts' trait, as python/tilebook/_expert_config.py works it out.
std::string activation_in(const ModelKeys& keys, bool like_gpt_oss) {
  const std::string type = keys.word({"model_type"});
  for (const char* model : {"gpt_oss", "openai_privacy_filter", "minimax_m3"})
    like_gpt_oss = like_gpt_oss || type.starts_with(model);
  std::string name = keys.word({"mlp_hidden_act", "hidden_activation", "hidden_act"});
  if (like_gpt_oss || name == "swigluoai") return "gpt_oss";
  if (type.starts_with("lfm2_moe")) return "silu";  // it has no setting for this
  if (is_among(name, {"gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_accurate"}))
    return "gelu_tanh";
  if (name == "swish") return "silu";
  if (name == "gelu_python") return "gelu";
  if (is_among(name, {"silu", "gelu", "gelu_tanh", "gpt_oss", "relu2"})) return name;
  throw Error(name.empty() ? "it needs 'hidden_act', the experts' activation"
                           : fmt::format("the experts' activation is {}, which is not served", quote(name)));
}

class LayerFinder {
 public:
  LayerFinder(const fs::path& checkpoint, std::int64_t tp)
      : tp_(tp),
        config_path_((fs::is_directory(checkpoint) ? checkpoint : checkpoint.parent_path()) / "config.json") {
  }

  void add(const Matrix& matrix) {
    const std::string experts(experts_of(matrix));
    if (experts.empty()) {
      const auto [n, k] = share_of(matrix);
      Merged& merged = merged_[{group_of(matrix.name), matrix.format, k}];
      merged.name += merged.name.empty() ? matrix.name : "+" + std::string(last_part(matrix.name));
      merged.n += n;
    } else if (is_among(last_part(matrix.name), {"down_proj", "w2", "mlp2"})) {
      // The second product shows every size of the layer.
      Matrix& all =
          experts_.try_emplace(experts, Matrix{experts, matrix.format, matrix.n, matrix.k}).first->second;
      if (last_part(matrix.name) == "mlp2") gpt_oss_.insert(experts);
      all.stacked += std::max<std::int64_t>(matrix.stacked, 1);
    }
  }

  Fp4Layers finish() {
    for (const auto& [key, merged] : merged_) {
      const auto& [group, format, k] = key;
      count(format + "_linear", "", {round_up(merged.n, 16), round_up(k, 64)}, merged.name);
    }
    for (const auto& [name, down] : experts_) {
      const bool like_gpt_oss = gpt_oss_.contains(name);
      const auto [top_k, activation] = from_config([&](const ModelKeys& keys) {
        return std::pair(top_k_in(keys), activation_in(keys, like_gpt_oss));
      });
      count(down.format + "_experts", "activation=" + activation,
            {down.stacked, top_k, round_up(down.n, 64), round_up(divided(down.k, name), 64)}, name);
    }
    Fp4Layers found;
    for (const auto& [key, layer] : layers_) found.layers.push_back(layer);
    if (!whole_.empty()) {
      found.notes.push_back(fmt::format(
          "--tp does not know how these layers are divided, and leaves them whole: {}", join(whole_, ", ")));
    }
    return found;
  }

 private:
  struct Merged {
    std::string name;
    std::int64_t n = 0;
  };

  // Only experts and --tp need the configuration. A multimodal model's holds its text model's.
  template <class Read>
  std::invoke_result_t<Read, const ModelKeys&> from_config(const Read& read) {
    if (!config_) config_ = parse_json(TextFile::read(config_path_, kMaxShapeFileMib));
    try {
      const ModelKeys keys(*config_);
      return read(keys.find({"text_config"}) != nullptr ? keys.inner({"text_config"}) : keys);
    } catch (const Error& error) {
      throw Error(config_path_.string() + ": " + error.what());
    }
  }

  std::int64_t divided(std::int64_t size, std::string_view name) const {
    if (size % tp_ != 0)
      throw Error(fmt::format("--tp {} does not divide the {} features of {}", tp_, size, name));
    return size / tp_;
  }

  // Every device needs a whole head of keys, so they are copied where there are fewer heads than devices.
  std::int64_t share_of_keys(std::int64_t n, const std::string& name) {
    const std::int64_t heads = from_config([](const ModelKeys& keys) { return key_heads(keys); });
    return heads < tp_ ? n / heads : divided(n, name);
  }

  static std::int64_t key_heads(const ModelKeys& keys) {
    return keys.flag({"num_key_value_heads"}) ? keys.size({"num_key_value_heads"})
                                              : keys.size({"num_attention_heads"});
  }

  // A layer's N and K on one device, as serving engines divide it.
  std::pair<std::int64_t, std::int64_t> share_of(const Matrix& matrix) {
    const auto& [name, format, n, k, stacked] = matrix;
    const std::string_view own = last_part(name);
    if (tp_ == 1 || is_among(own, {"q_a_proj", "kv_a_proj_with_mqa", "gate", "router"})) return {n, k};
    if (is_among(own, {"k_proj", "v_proj"})) return {share_of_keys(n, name), k};
    if (own == "qkv_proj") {
      const std::int64_t keys = from_config([size = n](const ModelKeys& config) {
        return size / (config.size({"num_attention_heads"}) + 2 * key_heads(config)) * key_heads(config);
      });
      return {divided(n - 2 * keys, name) + 2 * share_of_keys(keys, name), k};
    }
    if (own == "lm_head") return {round_up(n, tp_) / tp_, k};
    if (is_among(own, {"q_proj", "q_b_proj", "kv_b_proj", "gate_proj", "up_proj", "gate_up_proj", "w1", "w3",
                       "fc1", "c_fc", "dense_h_to_4h"}))
      return {divided(n, name), k};
    if (is_among(own, {"o_proj", "out_proj", "down_proj", "w2", "fc2", "c_proj", "dense", "dense_4h_to_h"}))
      return {n, divided(k, name)};
    whole_.emplace(own);
    return {n, k};
  }

  void count(const std::string& op, const std::string& traits, const Shape& sizes, const std::string& name) {
    ++layers_.try_emplace({op, traits, sizes}, Fp4Layer{op, traits, sizes, name}).first->second.count;
  }

  std::int64_t tp_;
  fs::path config_path_;
  std::optional<Json> config_;
  std::map<std::tuple<std::string, std::string, std::int64_t>, Merged> merged_;  // by group, format and K
  std::map<std::string, Matrix> experts_;
  std::map<std::tuple<std::string, std::string, Shape>, Fp4Layer> layers_;
  std::set<std::string> gpt_oss_;  // experts in its original form, whose configuration names no model
  std::set<std::string> whole_;
};

}  // namespace

Fp4Layers read_fp4_layers(const fs::path& checkpoint, std::int64_t tp) {
  if (tp < 1 || tp > kLargestModelSize)
    throw Error(fmt::format("--tp must be from 1 to {}", kLargestModelSize));
  const StoredTensors tensors = read_tensor_headers(checkpoint);
  LayerFinder finder(checkpoint, tp);
  for (const auto& [key, tensor] : tensors) {
    if (const std::optional<Matrix> matrix = matrix_at(tensors, key, tensor)) finder.add(*matrix);
  }
  Fp4Layers found = finder.finish();
  if (found.layers.empty()) {
    throw Error(checkpoint.string() +
                " has no NVFP4 or MXFP4 layer; for the sizes of all its layers, name its config.json");
  }
  return found;
}

}  // namespace tilebook

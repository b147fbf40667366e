#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <tilebook/error.hpp>

#include "tuner/shapes/readers.hpp"
#include "tuner/text/json.hpp"
#include "variants/core/text.hpp"

namespace tilebook {
namespace {

using Keys =
    std::initializer_list<std::string_view>;  // the usual name first, then other models' names for it

constexpr std::int64_t kLargestSize = 1 << 24;  // so that no product below overflows

/// A config does not say whether its MLP has a gate. These architectures have none.
constexpr std::array<std::string_view, 16> kUngated = {
    "apertus", "arcee",    "bert", "bloom",    "codegen", "falcon", "gpt2",    "gpt_bigcode",
    "gpt_neo", "gpt_neox", "gptj", "nemotron", "opt",     "phi",    "roberta", "starcoder2"};

/// The (N, K) of each linear layer on one of `tp` devices, fused as serving engines fuse them.
class Layers {
 public:
  Layers(const Json& config, std::int64_t tp) : config_(&config), tp_(tp) {
    while (const Json* inner = find({"text_config", "llm_config", "language_config", "thinker_config"}))
      config_ = inner;
    hidden_ = need({"hidden_size", "n_embd", "d_model", "n_embed"});
    const Json* type = find({"model_type"});
    gated_ = type == nullptr || !type->is_string() ||
             std::ranges::count(kUngated, lower_case(trim(type->get<std::string>()))) == 0;
    add_attention();
    add_feed_forward();
    list.emplace_back((need({"vocab_size", "padded_vocab_size"}) + tp_ - 1) / tp_, hidden_);
  }

  std::vector<std::pair<std::int64_t, std::int64_t>> list;

 private:
  const Json* find(Keys keys) const {
    for (const std::string_view key : keys) {
      for (const auto& item : config_->items()) {
        if (lower_case(trim(item.key())) == key && !item.value().is_null()) return &item.value();
      }
    }
    return nullptr;
  }

  /// 0 if the key is absent.
  std::int64_t get(Keys keys) const try {
    const Json* value = find(keys);
    if (value == nullptr || *value == 0 || *value == "0") return 0;
    const std::int64_t size = parse_size(value->is_string()         ? value->get<std::string>()
                                         : value->is_number_float() ? std::to_string(value->get<double>())
                                                                    : value->dump());
    if (size > kLargestSize) throw Error("it may be " + std::to_string(kLargestSize) + " at most");
    return size;
  } catch (const Error& error) {
    throw Error(std::string(*keys.begin()) + ": " + error.what());
  }

  std::int64_t get_or(Keys keys, std::int64_t otherwise) const {
    return get(keys) > 0 ? get(keys) : otherwise;
  }

  std::int64_t need(Keys keys) const {
    if (get(keys) == 0) throw Error("a model's config needs " + quote(*keys.begin()));
    return get(keys);
  }

  std::int64_t share(std::int64_t size, std::string_view what) const {
    if (size % tp_ == 0) return size / tp_;
    throw Error("--tp " + std::to_string(tp_) + " does not divide " + std::string(what) + ", " +
                std::to_string(size));
  }

  void add_attention() {
    const std::int64_t all_heads = need({"num_attention_heads", "n_head", "n_heads"});
    const std::int64_t heads = share(all_heads, "the attention heads");
    if (const std::int64_t kv_rank = get({"kv_lora_rank"})) {
      const std::int64_t q_rank = get({"q_lora_rank"}), plain = need({"qk_nope_head_dim"});
      const std::int64_t rotary = need({"qk_rope_head_dim"}), value = need({"v_head_dim"});
      list.emplace_back(q_rank + kv_rank + rotary, hidden_);
      list.emplace_back(heads * (plain + rotary), q_rank > 0 ? q_rank : hidden_);
      list.emplace_back(heads * (plain + value), kv_rank);
      list.emplace_back(hidden_, heads * value);
      return;
    }
    const Json* multi_query = find({"multi_query"});
    const std::int64_t all_groups =
        get_or({"num_key_value_heads", "num_kv_heads", "n_head_kv", "multi_query_group_num"},
               multi_query != nullptr && *multi_query == true ? 1 : all_heads);
    const std::int64_t groups = all_groups < tp_ ? 1 : share(all_groups, "the key and value heads");
    const std::int64_t width = get_or({"head_dim", "kv_channels"}, hidden_ / all_heads);
    if (width == 0) throw Error("there are more attention heads than hidden_size");
    list.emplace_back((heads + 2 * groups) * width, hidden_);
    list.emplace_back(hidden_, heads * width);
  }

  void add_mlp(std::int64_t size) {
    const std::int64_t part = share(size, "an intermediate size");
    list.emplace_back(gated_ ? 2 * part : part, hidden_);
    list.emplace_back(hidden_, part);
  }

  void add_feed_forward() {
    const Keys inner_keys = {"intermediate_size", "ffn_dim", "n_inner", "ffn_hidden_size"};
    const auto inner = [&] { return gated_ ? need(inner_keys) : get_or(inner_keys, 4 * hidden_); };
    const std::int64_t experts =
        get({"n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts"});
    if (experts < 2) return add_mlp(inner());

    const Json* dense_layers = find({"mlp_only_layers"});
    if (get({"first_k_dense_replace", "num_dense_layers", "moe_layer_start_index"}) > 0 ||
        get({"decoder_sparse_step", "interleave_moe_layer_step"}) > 1 ||
        (dense_layers != nullptr && !dense_layers->empty())) {
      add_mlp(get({"intermediate_size_mlp"}) > 0 ? get({"intermediate_size_mlp"}) : inner());
    }
    const std::int64_t expert = get({"moe_intermediate_size"}) > 0 ? get({"moe_intermediate_size"}) : inner();
    list.emplace_back(experts, hidden_);
    add_mlp(expert);
    const std::int64_t shared = get_or({"shared_expert_intermediate_size", "shared_intermediate_size"},
                                       expert * get({"n_shared_experts"}));
    if (shared > 0) add_mlp(shared);
  }

  const Json* config_;
  std::int64_t tp_;
  std::int64_t hidden_ = 0;
  bool gated_ = true;
};

}  // namespace

void read_model_config(const TextFile& file, const ShapeOptions& options, ShapeCollector& shapes) {
  const Json config = parse_json(file);
  try {
    if (options.tp.value_or(1) < 1 || options.tp > kLargestSize)
      throw Error("--tp must be from 1 to " + std::to_string(kLargestSize));
    const Layers layers(config, options.tp.value_or(1));
    if (options.tokens.empty())
      throw Error("a model's config gives N and K only; add the token counts, such as --m 1,16,256");
    for (const std::int64_t m : options.tokens) {
      for (const auto& [n, k] : layers.list) shapes.add_gemm(m, n, k);
    }
  } catch (const Error& error) {
    file.fail(0, error.what());
  }
}

}  // namespace tilebook

// The linear layers of each type of model. A config does not say which layers its model has: the same keys
// mean different things to different types, and each type has defaults of its own for keys that are absent.
#include "tuner/shapes/model_types.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>
#include <set>
#include <tilebook/error.hpp>

#include "variants/core/text.hpp"

namespace tilebook {
namespace {

using Size = std::int64_t;
using Words = std::vector<std::string>;

constexpr Size kMostLayers = 1024;
constexpr Size kUsualLayers = 64;  // enough for any pattern of layers to show, where a config gives no count

constexpr const char* kKvHeads = "num_key_value_heads";
constexpr const char* kHeadDim = "head_dim";
constexpr const char* kInner = "intermediate_size";
constexpr const char* kExpertInner = "moe_intermediate_size";
constexpr const char* kFirstSparse = "first_k_dense_replace";
constexpr const char* kSharedExperts = "n_shared_experts";
constexpr const char* kQRank = "q_lora_rank";
constexpr const char* kDepth = "num_hidden_layers";

constexpr const char* kQkv = "q, k and v";
constexpr const char* kOutput = "attention output";
constexpr const char* kRouted = "routed experts' ";

/// Gathers one model's layers. Its methods are the parts that several types have in common.
struct Model : ModelKeys {
  Model(ModelKeys keys, Size devices)
      : ModelKeys(std::move(keys)), tp(devices), hidden(size({"hidden_size", "n_embd", "n_embed"})) {}

  Size tp;
  Size hidden;
  ModelLayers found;
  Size blocks = depth();  // how many of them have the layers that are added next

  void add(const std::string& name, Size n, Size k, Size each = 1) {
    if (n == 0 || k == 0) throw Error("there are more attention heads than hidden_size");
    if (std::ranges::count(found.sizes, std::pair(n, k)) == 0) found.sizes.emplace_back(n, k);
    if (blocks <= 0) return;
    auto layer = std::ranges::find_if(found.layers, [&](const ModelLayer& known) {
      return known.name == name && known.n == n && known.k == k;
    });
    if (layer == found.layers.end())
      layer = found.layers.insert(layer, {name, n, k, 0, name.starts_with(kRouted)});
    layer->count += blocks * each;
  }

  Size share(Size whole, std::string_view what) const {
    if (whole % tp != 0) throw Error(fmt::format("--tp {} does not divide {}, {}", tp, what, whole));
    return whole / tp;
  }

  Size heads() const { return size({"num_attention_heads", "n_head", "num_heads"}); }
  Size head_share(Size all) const { return share(all, "the attention heads"); }
  Size kv_heads() const { return size_or({kKvHeads, "num_attention_groups"}, heads()); }
  Size kv_share(Size all) const { return all < tp ? 1 : share(all, "the key and value heads"); }
  Size head_dim() const { return size_or({kHeadDim}, hidden / heads()); }
  Size experts() const {
    return size({"n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts"});
  }

  Size stated_depth() const { return size_or({kDepth, "n_layer", "num_layers"}, 0); }

  Size depth() const {
    const Size layers = stated_depth() != 0 ? stated_depth() : kUsualLayers;
    if (layers > kMostLayers) throw Error(fmt::format("a model may have {} layers", kMostLayers));
    return layers;
  }

  /// The blocks of a hybrid model that attend in the usual way; `otherwise` if the config lists no types.
  Size attending_blocks(Size otherwise) const {
    const std::optional<Words> types = list({"layer_types", "layers_block_type"});
    if (!types) return otherwise;
    return std::ranges::count(*types, "full_attention") + std::ranges::count(*types, "attention");
  }

  /// Tells for a layer's number whether the list under this key has it.
  std::function<bool(Size)> listed(Names names) const {
    const Words words = list(names).value_or(Words());
    return [numbers = std::set(words.begin(), words.end())](Size i) {
      return numbers.contains(std::to_string(i));
    };
  }

  /// `kv_parts` counts the layer's own projections for keys and values.
  void attention(Size all_heads, Size all_kv_heads, Size width, Size kv_parts = 2) {
    const Size own = head_share(all_heads);
    add(kQkv, (own + kv_parts * kv_share(all_kv_heads)) * width, hidden);
    add(kOutput, hidden, own * width);
  }

  void mlp(Size inner_size, bool gated = true, Size outer = 0, const std::string& owner = "") {
    const Size part = share(inner_size, "an intermediate size");
    add(owner + (gated ? "gate and up" : "up"), gated ? 2 * part : part, outer != 0 ? outer : hidden);
    add(owner + "down", outer != 0 ? outer : hidden, part);
  }

  /// The routed experts may work on a narrower, latent, copy of their input.
  void mixture(Size expert_size, Size shared_size = 0, Size latent_size = 0, bool gated = true) {
    found.experts = experts();
    const Json* chosen = find(kExpertsPerToken);
    if (chosen != nullptr && chosen->is_array() && !chosen->empty()) chosen = &chosen->front();
    if (chosen != nullptr && chosen->is_number_integer())
      found.experts_per_token = std::clamp<Size>(chosen->get<Size>(), 0, found.experts);
    add("router", experts(), hidden);
    if (latent_size != 0) {
      add("latent down", latent_size, hidden);
      add("latent up", hidden, latent_size);
    }
    mlp(expert_size, gated, latent_size, kRouted);
    if (shared_size != 0) mlp(shared_size, gated, 0, "shared experts' ");
  }

  /// Adds the dense MLP if any layer has one, and tells whether any has experts. Those come next.
  bool dense_layers(std::string_view size_key, const std::function<bool(Size)>& is_sparse) {
    Size sparse = 0;
    for (Size i = 0; i < depth(); ++i) sparse += is_sparse(i) ? 1 : 0;
    blocks = depth() - sparse;
    if (blocks > 0) mlp(size({size_key}));
    blocks = sparse;
    return sparse > 0;
  }

  /// The same, for types in whose configs `mlp_layer_types` overrules the rule.
  bool typed_dense_layers(std::string_view size_key, const std::function<bool(Size)>& is_sparse) {
    const std::optional<Words> types = list({"mlp_layer_types"});
    if (!types) return dense_layers(size_key, is_sparse);
    return dense_layers(size_key,
                        [&](Size i) { return !types->empty() && (*types)[i % types->size()] != "dense"; });
  }

  /// The keys that Transformers saves for one layer, where they differ from the model's.
  std::map<Size, ModelKeys> per_layer() const {
    std::map<Size, ModelKeys> layers;
    const ModelKeys listed_layers = inner({"per_layer_config"});
    for (const auto& [name, value] : listed_layers.all()) {
      const std::optional<Size> layer = parse_integer(name);
      if (!layer) throw Error("per_layer_config: " + quote(name) + " is no layer's number");
      layers.emplace(*layer, *value);
    }
    return layers;
  }
};

// Attention

void grouped(Model& m) { m.attention(m.heads(), m.kv_heads(), m.head_dim()); }
void grouped_even(Model& m) { m.attention(m.heads(), m.kv_heads(), m.hidden / m.heads()); }
void multi_head(Model& m) { m.attention(m.heads(), m.heads(), m.hidden / m.heads()); }

void multi_query(Model& m) {
  m.attention(m.heads(), m.flag({"multi_query"}) ? 1 : m.heads(), m.hidden / m.heads());
}

void falcon_attention(Model& m) {
  if (!m.flag({"new_decoder_architecture"})) return multi_query(m);
  m.attention(m.heads(), m.size_or({"num_kv_heads"}, m.heads()), m.hidden / m.heads());
}

/// The projection of the queries also gives a gate for the output.
void output_gated(Model& m) {
  const Size heads = m.head_share(m.heads());
  m.blocks = m.attending_blocks(m.depth() / m.size_or({"full_attention_interval"}, 4));
  m.add(kQkv, 2 * (heads + m.kv_share(m.kv_heads())) * m.head_dim(), m.hidden);
  m.add(kOutput, m.hidden, heads * m.head_dim());
}

void granite_attention(Model& m) {
  m.blocks = m.attending_blocks(0);
  grouped(m);
}

void nemotron_h_attention(Model& m) {
  m.blocks = m.attending_blocks(std::ranges::count(m.word({"hybrid_override_pattern"}), '*'));
  grouped(m);
}

void latent(Model& m) {
  const Size heads = m.head_share(m.heads()), q_rank = m.size_or({kQRank}, 0),
             kv_rank = m.size({"kv_lora_rank"});
  const Size plain = m.size({"qk_nope_head_dim"}), rotary = m.size({"qk_rope_head_dim"});
  const Size value = m.size({"v_head_dim"});
  m.add("q and kv down", q_rank + kv_rank + rotary, m.hidden);
  m.add("q up", heads * (plain + rotary), q_rank > 0 ? q_rank : m.hidden);
  m.add("kv up", heads * (plain + value), kv_rank);
  m.add(kOutput, m.hidden, heads * value);
}

/// Kimi K3 adds a gate for the output.
void kimi_attention(Model& m) {
  const std::optional<Words> full = m.inner({"linear_attn_config"}).list({"full_attn_layers"});
  m.blocks = m.attending_blocks(full ? std::ssize(*full) : m.depth() / 4);
  latent(m);
  if (m.flag({"mla_use_output_gate"}))
    m.add("attention gate", m.head_share(m.heads()) * m.size({"v_head_dim"}), m.hidden);
}

/// One head serves as both key and value, and each group of heads has a projection of its own to a low rank.
void low_rank(Model& m) {
  const Size q_rank = m.size({kQRank}), o_rank = m.size({"o_lora_rank"}), groups = m.size({"o_groups"});
  const Size width = m.size({kHeadDim});
  m.add("q and kv down", q_rank + width, m.hidden);
  m.add("q up", m.head_share(m.heads()) * width, q_rank);
  m.add("attention output down", o_rank, m.heads() * width / groups, m.share(groups, "o_groups"));
  m.add(kOutput, m.hidden, m.share(groups, "o_groups") * o_rank);
}

/// Values are narrower than keys, and sliding layers have twice the key and value heads.
void mimo_attention(Model& m) {
  const Size heads = m.head_share(m.heads()), key = m.size({kHeadDim}), value = m.size({"v_head_dim"});
  const Words types = m.list({"layer_types"}).value_or(Words{"full_attention", "sliding_attention"});
  for (const std::string& type : std::set(types.begin(), types.end())) {
    const Size kv_heads = m.kv_share(m.size({kKvHeads}) * (type == "sliding_attention" ? 2 : 1));
    // By default the first block and every sixth are full.
    const Size full = 1 + m.depth() / 6;
    m.blocks = m.list({"layer_types"})    ? std::ranges::count(types, type)
               : type == "full_attention" ? full
                                          : m.depth() - full;
    m.add(kQkv, heads * key + kv_heads * (key + value), m.hidden);
  }
  m.blocks = m.depth();
  m.add(kOutput, m.hidden, heads * value);
}

/// Sliding layers may have more heads, and each head has a gate.
void step_attention(Model& m) {
  const Size sliding =
      m.size_or({"num_sliding_attention_heads"},
                m.inner({"attention_other_setting"}).size_or({"num_attention_heads"}, m.heads()));
  const Words types = m.list({"layer_types"}).value_or(Words{"full_attention"});
  for (const std::string& type : std::set(types.begin(), types.end())) {
    const Size heads = type == "sliding_attention" ? sliding : m.heads();
    // The list may go on past the model's own blocks, to those that predict further tokens.
    if (m.list({"layer_types"}))
      m.blocks = std::count(types.begin(), types.begin() + std::min(m.depth(), std::ssize(types)), type);
    m.attention(heads, m.kv_heads(), m.head_dim());
    m.add("attention gate", m.head_share(heads), m.hidden);
  }
}

/// The number of Gemma 4's first layer that takes its keys and values from an earlier one.
Size first_kv_shared(const Model& m) { return m.depth() - m.size_or({"num_kv_shared_layers"}, 0); }

/// Full layers have wider heads than sliding ones, and may use their keys as values.
void gemma4_attention(Model& m) {
  const Words types = m.list({"layer_types"}).value_or(Words());
  const std::map<Size, ModelKeys> per_layer = m.per_layer();
  m.blocks = 1;
  for (Size i = 0; i < m.depth(); ++i) {
    const bool full =
        i + 1 == m.depth() || (i < std::ssize(types) ? types[i] != "sliding_attention" : i % 6 == 5);
    const bool no_values = full && m.flag({"attention_k_eq_v"});
    Size kv_heads = m.kv_heads(), width = m.head_dim();
    if (const auto own = per_layer.find(i); own != per_layer.end()) {
      kv_heads = own->second.size_or({kKvHeads}, kv_heads);
      width = own->second.size_or({kHeadDim}, width);
    } else if (full && m.find({"per_layer_config"}) == nullptr) {
      if (no_values) kv_heads = m.size_or({"num_global_key_value_heads"}, kv_heads);
      width = m.size({"global_head_dim"});
    }
    m.attention(m.heads(), kv_heads, width, i >= first_kv_shared(m) ? 0 : no_values ? 1 : 2);
  }
}

// Feed-forward layers

void gated(Model& m) { m.mlp(m.size({kInner})); }
void ungated(Model& m) { m.mlp(m.size({kInner}), false); }
void fourfold(Model& m) { m.mlp(m.size_or({"n_inner", "ffn_hidden_size"}, 4 * m.hidden), false); }
void gpt_neo_mlp(Model& m) { m.mlp(m.size_or({kInner}, 4 * m.hidden), false); }
void all_experts(Model& m) { m.mixture(m.size({kInner})); }

void opt_mlp(Model& m) {
  m.mlp(m.size({"ffn_dim"}), false);
  // The embeddings, and so the output head, may be narrower than the layers.
  if (const Size narrow = m.size_or({"word_embed_proj_dim"}, m.hidden); narrow != m.hidden) {
    m.blocks = 1;
    m.add("embedding in", m.hidden, narrow);
    m.add("embedding out", narrow, m.hidden);
    m.hidden = narrow;
  }
}

void granite_experts(Model& m) {
  if (m.number({"num_local_experts"}) != 0) all_experts(m);
  if (m.flag({"shared_intermediate_size"})) m.mlp(m.size({"shared_intermediate_size"}));
}

void qwen_mixture(Model& m, bool shared) {
  m.mixture(m.size({kExpertInner}), shared ? m.size({"shared_expert_intermediate_size"}) : 0);
}

template <bool kShared>
void qwen_experts(Model& m) {
  const auto dense = m.listed({"mlp_only_layers"});
  const Size step = m.size_or({"decoder_sparse_step"}, 1);
  if (m.dense_layers(kInner, [&](Size i) { return !dense(i) && (i + 1) % step == 0; }))
    qwen_mixture(m, kShared);
}

void qwen3_5_experts(Model& m) { qwen_mixture(m, true); }

void shared_mixture(Model& m) {
  const Size expert = m.size({kExpertInner});
  m.mixture(expert,
            expert * m.number({kSharedExperts, "num_shared_experts", "moe_num_shared_experts"}).value_or(0),
            m.size_or({"routed_expert_hidden_size"}, 0));
}

void deepseek_experts(Model& m) {
  const Size first = m.size_or({kFirstSparse}, 0);
  if (m.typed_dense_layers(kInner, [&](Size i) { return i >= first; })) shared_mixture(m);
}

void deepseek_v4_experts(Model& m) { m.mixture(m.size({kExpertInner}), m.size({kExpertInner})); }

void ernie_experts(Model& m) {
  const Size first = m.size_or({"moe_layer_start_index"}, 0), step = m.size_or({"moe_layer_interval"}, 1);
  const Size last = m.word({"moe_layer_end_index"}) == "-1"
                        ? m.depth()
                        : m.number({"moe_layer_end_index"}).value_or(m.depth());
  if (m.dense_layers(kInner, [&](Size i) { return i >= first && i <= last && (i + 1) % step == 0; }))
    shared_mixture(m);
}

void hunyuan_experts(Model& m) { m.mixture(m.size({kInner}), m.size({kInner})); }

void llama4_experts(Model& m) {
  const auto sparse = m.listed({"moe_layers"});
  const bool has_list = m.find({"moe_layers"}) != nullptr;
  const Size step = m.size_or({"interleave_moe_layer_step"}, 1);
  if (m.dense_layers("intermediate_size_mlp",
                     [&](Size i) { return has_list ? sparse(i) : (i + 1) % step == 0; }))
    m.mixture(m.size({kInner}), m.size({kInner}));
}

void minimax_m3_experts(Model& m) {
  const Words sparse = m.list({"moe_layer_freq"}).value_or(Words());
  if (m.typed_dense_layers("dense_intermediate_size",
                           [&](Size i) { return i >= std::ssize(sparse) || sparse[i] != "0"; }))
    m.mixture(m.size({kInner}), m.size({"shared_intermediate_size"}));
}

void mimo_experts(Model& m) {
  if (m.typed_dense_layers(kInner, [](Size i) { return i > 0; })) m.mixture(m.size({kExpertInner}));
}

void step_experts(Model& m) {
  const auto sparse = m.listed({"moe_layers_enum"});
  const bool has_list = m.find({"moe_layers_enum"}) != nullptr;
  if (m.typed_dense_layers(kInner, [&](Size i) { return has_list ? sparse(i) : i >= 3; }))
    m.mixture(m.size({kExpertInner}), m.size({"share_expert_dim", "share_expert_dims"}));
}

void nemotron_h_mlp(Model& m) {
  const std::optional<Words> types = m.list({"layers_block_type", "layer_types"});
  const std::string pattern = m.word({"hybrid_override_pattern"});
  const auto count = [&](const char* type, char letter, bool otherwise) -> Size {
    if (types) return std::ranges::count(*types, type);
    return pattern.empty() ? static_cast<Size>(otherwise) : std::ranges::count(pattern, letter);
  };
  m.found.has_depth = types || !pattern.empty();
  m.blocks = count("mlp", '-', !m.flag({"n_routed_experts"}));
  if (m.blocks > 0) ungated(m);
  m.blocks = count("moe", 'e', m.flag({"n_routed_experts"}));
  if (m.blocks == 0) return;
  m.mixture(m.size({kExpertInner}), m.size({"moe_shared_expert_intermediate_size"}),
            m.size_or({"moe_latent_size"}, 0), /*gated=*/false);
}

void gemma4_mlp(Model& m) {
  const Size wide = m.flag({"use_double_wide_mlp"}) ? m.depth() - first_kv_shared(m) : 0;
  m.blocks = m.depth() - wide;
  gated(m);
  m.blocks = wide;
  if (wide > 0) m.mlp(2 * m.size({kInner}));
  m.blocks = m.depth();
  if (m.flag({"enable_moe_block"})) m.mixture(m.size({kExpertInner}));
  if (const Size width = m.size_or({"hidden_size_per_layer_input"}, 0); width != 0) {
    m.add("block input's gate", width, m.hidden);
    m.add("block input's projection", m.hidden, width);
    m.blocks = 1;
    m.add("inputs of all blocks", m.share(m.size({kDepth}) * width, "the inputs of all layers"), m.hidden);
  }
}

struct Type {
  std::string_view names;  // parted by spaces
  void (*attention)(Model&);
  void (*feed_forward)(Model&);
  ModelKeys::Defaults defaults;
  std::string_view unlisted;
};

const std::vector<Type>& types() {
  constexpr std::string_view kLinear = "linear-attention layers", kMamba = "state-space layers";
  constexpr std::string_view kIndexers = "indexers and compressors of sparse attention";
  // Multimodal models that are built on Llama, Mistral or Gemma 3 save only the keys that are not the
  // default.
  static const std::vector<Type> kTypes = {
      {"llama",
       grouped,
       gated,
       {{"hidden_size", 4096},
        {"num_attention_heads", 32},
        {kInner, 11008},
        {"vocab_size", 32000},
        {kDepth, 32}}},
      {"mistral",
       grouped,
       gated,
       {{"hidden_size", 4096},
        {"num_attention_heads", 32},
        {kKvHeads, 8},
        {kInner, 14336},
        {kDepth, 32},
        {"vocab_size", 32000}}},
      {"gemma3_text",
       grouped,
       gated,
       {{"num_attention_heads", 8}, {kKvHeads, 4}, {kHeadDim, 256}, {"vocab_size", 262208}, {kDepth, 26}}},
      {"cohere cohere2 granite hunyuan_v1_dense olmo olmo2 olmo3 phi3", grouped, gated},
      {"ernie4_5 glm glm4", grouped, gated, {{kKvHeads, 2}, {kHeadDim, 128}}},
      {"exaone4 qwen2", grouped, gated, {{kKvHeads, 32}}},
      {"gemma", grouped, gated, {{kKvHeads, 16}, {kHeadDim, 256}}},
      {"gemma2", grouped, gated, {{kKvHeads, 4}, {kHeadDim, 256}}},
      {"glm4v_text", grouped_even, gated, {{kKvHeads, 2}}},
      {"ministral phi4_multimodal", grouped, gated, {{kKvHeads, 8}}},
      {"ministral3 seed_oss", grouped, gated, {{kKvHeads, 8}, {kHeadDim, 128}}},
      {"mllama_text_model qwen2_5_vl_text qwen2_vl_text", grouped_even, gated, {{kKvHeads, 8}}},
      {"qwen3 qwen3_vl_text", grouped, gated, {{kKvHeads, 32}, {kHeadDim, 128}}},
      {"smollm3", grouped, gated, {{kKvHeads, 4}}},
      {"stablelm", grouped_even, gated, {{kKvHeads, 32}}},
      {"falcon_h1", grouped, gated, {{kKvHeads, 8}}, kMamba},
      {"qwen3_5_text", output_gated, gated, {{kKvHeads, 4}, {kHeadDim, 256}}, kLinear},
      {"minicpm3", latent, gated, {{kQRank, 768}}},
      {"gemma4_text",
       gemma4_attention,
       gemma4_mlp,
       {{kKvHeads, 4}, {kHeadDim, 256}, {"global_head_dim", 512}, {"hidden_size_per_layer_input", 256}}},
      {"gemma4_unified_text",
       gemma4_attention,
       gemma4_mlp,
       {{kKvHeads, 4}, {kHeadDim, 256}, {"global_head_dim", 512}}},

      {"apertus arcee nemotron phi", grouped, ungated},
      {"starcoder2", grouped, ungated, {{kKvHeads, 2}}},
      {"bert gpt_neox roberta", multi_head, ungated},
      {"bloom codegen gpt2 gptj", multi_head, fourfold},
      {"gpt_neo", multi_head, gpt_neo_mlp},
      {"opt", multi_head, opt_mlp},
      {"gpt_bigcode", multi_query, fourfold, {{"multi_query", 1}}},
      {"falcon", falcon_attention, fourfold, {{"multi_query", 1}}},
      {"nemotron_h", nemotron_h_attention, nemotron_h_mlp, {{kKvHeads, 8}, {kHeadDim, 128}}, kMamba},

      {"granitemoe olmoe", grouped, all_experts},
      {"mixtral phimoe", grouped, all_experts, {{kKvHeads, 8}}},
      {"gpt_oss", grouped, all_experts, {{kKvHeads, 8}, {kHeadDim, 64}}},
      {"minimax_m2", grouped, all_experts, {{kKvHeads, 8}, {kHeadDim, 128}}},
      {"minimax_m3_vl_text", grouped, minimax_m3_experts, {{kKvHeads, 4}, {kHeadDim, 128}}, kIndexers},
      {"granitemoeshared", grouped, granite_experts},
      {"granitemoehybrid", granite_attention, granite_experts, {{"shared_intermediate_size", 1024}}, kMamba},
      {"hunyuan_v1_moe", grouped, hunyuan_experts},
      {"llama4_text", grouped, llama4_experts, {{kKvHeads, 8}, {kHeadDim, 128}}},
      {"qwen2_moe", grouped, qwen_experts<true>, {{kKvHeads, 16}}},
      {"qwen3_moe qwen3_omni_moe_text", grouped, qwen_experts<false>, {{kKvHeads, 4}}},
      {"qwen3_vl_moe_text", grouped, qwen_experts<false>, {{kKvHeads, 16}}},
      {"qwen3_next", output_gated, qwen_experts<true>, {{kKvHeads, 2}, {kHeadDim, 256}}, kLinear},
      {"qwen3_5_moe_text", output_gated, qwen3_5_experts, {{kKvHeads, 2}, {kHeadDim, 256}}, kLinear},
      {"ernie4_5_moe",
       grouped,
       ernie_experts,
       {{kKvHeads, 4}, {"moe_layer_start_index", 1}, {kSharedExperts, 2}}},
      {"glm4_moe glm4v_moe_text",
       grouped,
       deepseek_experts,
       {{kKvHeads, 8}, {kFirstSparse, 1}, {kSharedExperts, 1}}},
      {"hy_v3",
       grouped,
       deepseek_experts,
       {{kKvHeads, 8}, {kHeadDim, 128}, {kFirstSparse, 1}, {kSharedExperts, 1}}},
      {"solar_open", grouped, shared_mixture, {{kKvHeads, 8}, {kHeadDim, 128}, {kSharedExperts, 1}}},
      {"mimo_v2_flash", mimo_attention, mimo_experts},
      {"step3p5", step_attention, step_experts, {{kKvHeads, 8}, {kHeadDim, 128}}},
      {"deepseek_v2", latent, deepseek_experts, {{kQRank, 1536}, {kSharedExperts, 2}}},
      {"deepseek_v3 kimi_k2",
       latent,
       deepseek_experts,
       {{kQRank, 1536}, {kFirstSparse, 3}, {kSharedExperts, 1}}},
      {"deepseek_v32",
       latent,
       deepseek_experts,
       {{kQRank, 1536}, {kFirstSparse, 3}, {kSharedExperts, 1}},
       kIndexers},
      {"glm_moe_dsa",
       latent,
       deepseek_experts,
       {{kQRank, 2048}, {kFirstSparse, 3}, {kSharedExperts, 1}},
       kIndexers},
      {"glm4_moe_lite", latent, deepseek_experts, {{kQRank, 768}, {kFirstSparse, 1}, {kSharedExperts, 1}}},
      {"mistral4", latent, deepseek_experts, {{kQRank, 1024}, {kSharedExperts, 1}}},
      {"kimi_linear", kimi_attention, deepseek_experts, {{kFirstSparse, 1}, {kSharedExperts, 1}}, kLinear},
      {"deepseek_v4", low_rank, deepseek_v4_experts, {}, kIndexers},
  };
  return kTypes;
}

}  // namespace

std::vector<std::string> model_types() {
  std::vector<std::string> names;
  for (const Type& type : types()) {
    for (const std::string_view name : split(type.names, ' ')) names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

ModelLayers linear_layers(const std::string& type, ModelKeys keys, std::int64_t tp) {
  // A multimodal model's type also stands for that of its text model.
  const auto known = std::ranges::find_if(types(), [&](const Type& row) {
    return std::ranges::any_of(split(row.names, ' '),
                               [&](auto name) { return name == type || name == type + "_text"; });
  });
  if (known == types().end()) {
    throw Error("model type " + quote(type) +
                " is not read; list its layers as MxNxK, or give a TunableOp file, hipBLASLt log or AITER "
                "log of a run");
  }
  keys.set_defaults(known->defaults);
  Model model(std::move(keys), tp);
  model.found.has_depth = model.stated_depth() != 0;
  known->attention(model);
  model.blocks = model.depth();
  known->feed_forward(model);
  model.blocks = 1;
  model.add("output head", (model.size({"vocab_size"}) + tp - 1) / tp, model.hidden);
  model.found.unlisted = known->unlisted;
  return model.found;
}

}  // namespace tilebook

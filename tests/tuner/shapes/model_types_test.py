"""Compares `tuner shapes config.json` with the modules that Transformers builds from the same config.

Usage: model_types_test.py TUNER TYPE...
"""

import copy
import importlib
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import torch
import transformers
from huggingface_hub.errors import StrictDataclassError
from transformers import CONFIG_MAPPING, PreTrainedModel

# Each type takes those of these keys that it has. The sizes differ, so that no key can pass for another.
SIZES = {
    **dict.fromkeys(["hidden_size", "n_embd"], 768),
    **dict.fromkeys(["num_attention_heads", "n_head", "num_heads"], 48),
    **dict.fromkeys(["num_hidden_layers", "n_layer"], 4),
    **dict.fromkeys(["n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts"], 24),
    **dict.fromkeys(["n_shared_experts", "num_shared_experts", "moe_num_shared_experts"], 3),
    **dict.fromkeys(["intermediate_size", "ffn_dim", "n_inner", "ffn_hidden_size"], 1010),
    **dict.fromkeys(["num_key_value_heads", "num_kv_heads"], 6),
    "vocab_size": 300_007,
    "moe_intermediate_size": 130,
    "shared_expert_intermediate_size": 170,
    "shared_intermediate_size": 190,
    "moe_shared_expert_intermediate_size": 230,
    "share_expert_dim": 290,
    "intermediate_size_mlp": 310,
    "dense_intermediate_size": 370,
    "q_lora_rank": 410,
    "kv_lora_rank": 430,
    "o_lora_rank": 470,
    "o_groups": 4,
    "qk_nope_head_dim": 22,
    "qk_rope_head_dim": 8,
    "v_head_dim": 26,
    "first_k_dense_replace": 2,
    "hidden_size_per_layer_input": 34,
    "word_embed_proj_dim": 768,
}

SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"
QWEN_EXPERTS = [{"mlp_only_layers": [1]}, {"decoder_sparse_step": 2}, {"mlp_only_layers": [0, 1, 2, 3]}]
LATENT = [{"q_lora_rank": None}, {"first_k_dense_replace": 0}, {"first_k_dense_replace": 4}]
GEMMA4 = [
    {"global_head_dim": 56, "attention_k_eq_v": True, "num_global_key_value_heads": 2},
    {"global_head_dim": 56, "num_global_key_value_heads": 2},
    {"layer_types": [SLIDING, FULL] * 2, "num_kv_shared_layers": 2, "use_double_wide_mlp": True},
]

# Keys that a type needs in every config, or without which it would lack a kind of layer.
BASES = {
    "gpt_neo": {"num_layers": 2, "attention_types": [[["global", "local"], 1]]},
    "granitemoehybrid": {"layer_types": ["mamba", "attention"] * 2},
    "kimi_linear": {"layer_types": [LINEAR, FULL] * 2},
    "nemotron_h": {"hybrid_override_pattern": "M*-E"},
    "mllama_text_model": {"cross_attention_layers": [1]},
}

# Changes to that config, beyond those that every type gets.
VARIATIONS = {
    "falcon": [{"multi_query": False}, {"new_decoder_architecture": True}],
    "gpt_bigcode": [{"multi_query": False}],
    "opt": [{"word_embed_proj_dim": 512}],
    "qwen2_moe": QWEN_EXPERTS,
    "qwen3_moe": QWEN_EXPERTS,
    "qwen3_next": QWEN_EXPERTS,
    "qwen3_vl_moe_text": QWEN_EXPERTS,
    "deepseek_v2": LATENT,
    "deepseek_v3": LATENT,
    "glm4_moe": LATENT[1:],
    "glm_moe_dsa": [{"mlp_layer_types": ["sparse"] * 4}],
    "kimi_linear": LATENT,
    "ernie4_5_moe": [{"moe_layer_start_index": 0, "moe_layer_end_index": end} for end in (-1, 2)]
    + [{"moe_num_shared_experts": 0}],
    "granitemoehybrid": [{"num_local_experts": 0}],
    "llama4_text": [{"interleave_moe_layer_step": 2}, {"moe_layers": [1]}, {"moe_layers": []}],
    "minimax_m3_vl_text": [{"moe_layer_freq": [0, 1, 1, 1]}],
    "mimo_v2_flash": [{"layer_types": [FULL] * 4, "mlp_layer_types": ["sparse"] * 4}],
    "step3p5": [
        {"moe_layers_enum": "0,1,2,3"},
        {"layer_types": [FULL, SLIDING] * 2, "attention_other_setting": {"num_attention_heads": 72}},
    ],
    "gemma4_text": [
        *GEMMA4,
        {"enable_moe_block": True, "top_k_experts": 2, "hidden_size_per_layer_input": 0},
    ],
    "gemma4_unified_text": GEMMA4,
    "nemotron_h": [
        {"moe_latent_size": 110},
        {"hybrid_override_pattern": "M*M-"},
        {"hybrid_override_pattern": "M*ME", "moe_latent_size": 110},
    ],
}

# Multimodal models, each with the type of its text model.
WRAPPERS = {
    "gemma3": "gemma3_text",
    "gemma4": "gemma4_text",
    "kimi_k25": "kimi_k2",
    "llama4": "llama4_text",
    "llava": "llama",
    "minimax_m3_vl": "minimax_m3_vl_text",
    "mistral3": "mistral",
    "qwen2_5_vl": "qwen2_5_vl_text",
    "qwen3_5_moe": "qwen3_5_moe_text",
    "step3p7": "step3p5",
}

UNLISTED = re.compile("Mamba|Mixer|Delta|Indexer|Compressor|Hyper|Embedding$|Statics|Pooler")
FUSED = [
    {"q_a_proj", "kv_a_proj_with_mqa", "kv_proj"},
    {"q_proj", "k_proj", "v_proj", "query", "key", "value"},
    {"gate_proj", "up_proj"},
]


def layers_in(module):
    """How often each (N, K) occurs below a module. Matrices of one input are fused, and experts count once."""
    kind = type(module).__name__
    if UNLISTED.search(kind):
        return Counter()
    found, fused = Counter(), Counter()
    for name, child in module.named_children():
        group = next((i for i, names in enumerate(FUSED) if name in names), None)
        if group is not None:
            fused[group, child.in_features] += child.out_features
        elif name != "shared_expert_gate":  # it has one output
            found += layers_in(child)
    for name, weight in module.named_parameters(recurse=False):
        if weight.dim() > 1 and not name.endswith("bias"):
            n, k = weight.shape[-2:]
            transposed = kind in ("Conv1D", "GptOssExperts", "Llama4TextExperts")
            groups = getattr(module, "n_groups", 1)
            found[(k, n) if transposed else (n // groups, k)] += groups
    return found + Counter((n, k) for (_, k), n in fused.items())


def config_class(model_type):
    return CONFIG_MAPPING["deepseek_v3" if model_type == "kimi_k2" else model_type]


def built(config):
    """The layers of the text model that Transformers builds."""
    module = importlib.import_module(type(config).__module__.replace(".configuration_", ".modeling_"))
    stem = type(config).__name__.removesuffix("Config")
    names = [stem + "Model", stem.removesuffix("Text") + "ThinkerTextModel"]
    with torch.device("meta"):
        model = next(getattr(module, name) for name in names if hasattr(module, name))(config)
    return layers_in(model) + Counter([(config.vocab_size, model.get_input_embeddings().embedding_dim)])


def read(keys):
    """The layers that the tuner reads, or its complaint."""
    Path("config.json").write_text(json.dumps(keys))
    ran = subprocess.run(
        [sys.argv[1], "shapes", "config.json", "--m", "1"], capture_output=True, text=True, check=False
    )
    return {tuple(map(int, line.split("x")[1:])) for line in ran.stdout.split()} or ran.stderr


def difference(label, keys, expected):
    got = read(keys)
    if isinstance(got, str):
        return [f"{label}: {got}"]
    sizes = set(expected)
    return [f"{label}: extra {sorted(got - sizes)}, missing {sorted(sizes - got)}"] * (got != sizes)


def miscount(label, keys, expected):
    Path("config.json").write_text(json.dumps(keys))
    ran = subprocess.run(
        [sys.argv[1], "shapes", "config.json", "--layers"], capture_output=True, text=True, check=False
    )
    got = Counter()
    for line in ran.stdout.splitlines()[1:]:
        count, n, k = map(int, line.split()[:3])
        got[n, k] += count
    return [f"{label}: {ran.stderr}too many {got - expected}, too few {expected - got}"] * (got != expected)


def base_of(model_type):
    known = config_class(model_type)().to_dict()
    keys = {key: size for key, size in SIZES.items() if key in known} | BASES.get(model_type, {})
    if "head_dim" in known and "kv_lora_rank" not in known:
        keys["head_dim"] = 40
    return {"model_type": model_type, **keys}


def loaded(keys):
    return config_class(keys["model_type"]).from_dict(copy.deepcopy(keys))


def check_type(model_type):
    base, faults = base_of(model_type), []
    for change in [{}, *VARIATIONS.get(model_type, [])]:
        config = loaded(base | change)
        expected = built(config)
        faults += difference(f"{model_type} with {change}", base | change, expected)
        saved = json.loads(config.to_json_string())
        faults += difference(f"{model_type} with {change}, as saved", saved, expected)
        faults += miscount(f"{model_type} with {change}", base | change, expected)
        faults += miscount(f"{model_type} with {change}, as saved", saved, expected)

    # A config that lacks a key, or has a head_dim that its type may ignore, is read rightly or refused.
    edits = {f"without {key}": {k: v for k, v in base.items() if k != key} for key in base if key in SIZES}
    edits["with no key"] = {"model_type": model_type}
    edits["without head_dim"] = {k: v for k, v in base.items() if k != "head_dim"}
    if "kv_lora_rank" not in base and model_type != "falcon":
        edits["with head_dim"] = base | {"head_dim": 40}
    for label, keys in edits.items():
        if (
            keys == base
            or label in ("without num_hidden_layers", "without n_layer")
            or isinstance(read(keys), str)
        ):
            continue
        try:
            expected = built(loaded(keys))
        except (TypeError, StrictDataclassError):  # Transformers has no such model
            continue
        faults += difference(f"{model_type} {label}", keys, expected)
    return faults


def check_wrapper(wrapper, model_type):
    keys = {"model_type": wrapper, "text_config": base_of(model_type), "vision_config": None}
    config = loaded(keys)
    expected = built(config.text_config)
    return difference(wrapper, keys, expected) + difference(
        f"{wrapper}, as saved", json.loads(config.to_json_string()), expected
    )


def main():
    transformers.logging.set_verbosity_error()
    PreTrainedModel.post_init = lambda _: None  # it only fills and ties weights, and takes most of the time
    faults = [fault for model_type in sys.argv[2:] for fault in check_type(model_type)]
    faults += [fault for pair in WRAPPERS.items() for fault in check_wrapper(*pair)]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()

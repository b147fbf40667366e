"""The layer of experts, on the device that the first argument names. python_test.cpp runs it."""

import json
import random
import sys
import tempfile
import unittest
from pathlib import Path

import tilebook
import torch
from safetensors.torch import save_file
from small_model import random_layer
from tilebook.checkpoint import Checkpoint
from tilebook.linear import Experts
from transformers import AutoConfig
from transformers.models.deepseek_v4.modeling_deepseek_v4 import DeepseekV4Experts
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts
from transformers.models.nemotron_h.modeling_nemotron_h import NemotronHExperts
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeExperts

DEVICE = torch.device(sys.argv.pop(1))
E, TOP_K, H, WIDTH = 5, 2, 128, 192
NAME = "model.layers.0.mlp.experts"
SETTINGS = {"device": DEVICE, "max_tokens": 64, "options": tilebook.Options(cache="warm")}
TUNED = set()
THEIRS = {
    "qwen3_moe": Qwen3MoeExperts,
    "gpt_oss": GptOssExperts,
    "nemotron_h": NemotronHExperts,
    "deepseek_v4": DeepseekV4Experts,
}


def book(op="nvfp4_experts", activation="silu"):
    if (op, activation) not in TUNED:
        TUNED.add((op, activation))
        shapes, traits = [(9, E, TOP_K, H, WIDTH)], {"activation": activation}
        tilebook.sweep(op, shapes, traits=traits, device=DEVICE, budget=1, cache="warm", quiet=True)
    return tilebook.Book()


class Model:
    """Random experts with a tensor each, and Transformers' own module on their unpacked weights."""

    def __init__(self, kind="modelopt", model_type="qwen3_moe", names=None, **settings):
        torch.manual_seed(1)  # so that a test's data is the same whichever others are skipped
        sizes = dict.fromkeys(("num_experts", "num_local_experts", "n_routed_experts"), E)
        widths = dict.fromkeys(("intermediate_size", "moe_intermediate_size"), WIDTH)
        config = AutoConfig.for_model(model_type)
        config.update({"hidden_size": H, "num_experts_per_tok": TOP_K} | sizes | widths | settings)
        config._experts_implementation = "eager"
        self.config = config.to_dict()
        self.theirs = THEIRS[model_type](config).requires_grad_(False)
        self.tensors = {}
        biased = model_type == "gpt_oss"
        *ups, down = names or (
            ("gate_up_proj", "down_proj") if biased else ("gate_proj", "up_proj", "down_proj")
        )
        for target, layers in (
            ("up_proj" if ups == ["up_proj"] else "gate_up_proj", ups),
            ("down_proj", [down]),
        ):
            parameter = getattr(self.theirs, target)
            for expert, weight in enumerate(parameter.mT if biased else parameter):
                for layer, rows in zip(layers, weight.chunk(len(layers))):
                    stored, unpacked = random_layer(kind, f"{NAME}.{expert}.{layer}", *rows.shape, biased)
                    self.tensors |= stored
                    rows.copy_(unpacked.weight)
                    if biased:
                        getattr(self.theirs, target + "_bias")[expert] = unpacked.bias

    def stacked(self, layers, suffixes, change=lambda tensor: tensor):
        """`layers` and `suffixes` map the names of the stacked tensors to those of each expert's."""

        def stack(parts, suffix):
            each = [[self.tensors[f"{NAME}.{e}.{part}{suffix}"] for part in parts] for e in range(E)]
            return torch.stack([torch.cat([torch.atleast_1d(t) for t in row]) for row in each])

        return {
            f"{NAME}.{layer}{new}": change(stack(parts, old)).contiguous()
            for layer, parts in layers.items()
            for new, old in suffixes.items()
        }

    def save(self, tensors=None, config=None):
        folder = Path(tempfile.mkdtemp(dir="."))
        save_file(tensors or self.tensors, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(self.config if config is None else config))
        return Checkpoint(folder)

    def inputs(self, *shape):
        x = 3 * torch.randn(*shape, self.config["hidden_size"])
        weights, index = torch.rand(*shape, E).topk(TOP_K)
        return x.bfloat16().to(DEVICE), index.to(DEVICE), weights.to(DEVICE)

    def check(self, got, x, index, weights):
        x, index, weights = (each.cpu().flatten(0, -2) for each in (x, index, weights))
        known = (index >= 0) & (index < E)
        want = self.theirs(x.float(), index.long() * known, weights.float().where(known, 0))
        # Ours rounds the hidden values and the result to bf16.
        scale = want.abs().amax(0).clamp(min=1e-30)
        torch.testing.assert_close(got.cpu().flatten(0, -2) / scale, want / scale, rtol=0, atol=0.012)

    def check_layer(self, layer):
        given = self.inputs(37)
        self.check(layer(*given), *given)


FUSED = {"gate_up_proj": ("gate_proj", "up_proj"), "down_proj": ("down_proj",)}
MODELOPT = {"": ".weight", "_weight_scale": ".weight_scale", "_weight_scale_2": ".weight_scale_2"}


class Formats(unittest.TestCase):
    def test_a_tensor_for_each_expert(self):
        for kind, names in (("modelopt", None), ("compressed-tensors", ("w1", "w3", "w2"))):
            model = Model(kind, names=names)
            model.check_layer(Experts(book(), model.save(), NAME, **SETTINGS))

    def test_modelopts_stacked_tensors_either_way_round(self):
        model = Model()
        for change in (lambda t: t, lambda t: t.mT if t.dim() == 3 else t):
            tensors = model.stacked(FUSED, MODELOPT, change) | {
                f"{NAME}.down_proj_input_scale": torch.ones(E)
            }
            model.check_layer(Experts(book(), model.save(tensors), NAME, **SETTINGS))

    def test_gpt_oss(self):
        tuned = book("mxfp4_experts", "gpt_oss")
        model = Model("quark", "gpt_oss")
        model.check_layer(Experts(tuned, model.save(), NAME, **SETTINGS))
        for up, down, codes, scales, config in (
            ("gate_up_proj", "down_proj", "_blocks", "_scales", None),
            ("mlp1", "mlp2", "_weight.blocks", "_weight.scales", {"experts_per_token": TOP_K}),
        ):
            suffixes = {codes: ".weight", scales: ".weight_scale", "_bias": ".bias"}
            tensors = model.stacked({up: ("gate_up_proj",), down: ("down_proj",)}, suffixes)
            for layer in (up, down):
                tensors[f"{NAME}.{layer}{codes}"] = tensors[f"{NAME}.{layer}{codes}"].unflatten(2, (-1, 16))
            model.check_layer(Experts(tuned, model.save(tensors, config), NAME, **SETTINGS))
            model.check_layer(Experts(tuned, tensors, NAME, top_k=TOP_K, **SETTINGS))

    def test_the_activation_comes_from_the_configuration(self):
        for activation, model in (
            ("gelu", Model(hidden_act="gelu")),
            ("gelu_tanh", Model(hidden_act="gelu_pytorch_tanh")),
            ("relu2", Model(model_type="nemotron_h", names=("up_proj", "down_proj"))),
            ("silu", Model(model_type="deepseek_v4", swiglu_limit=0.5)),
        ):
            layer = Experts(book(activation=activation), model.save(), NAME, **SETTINGS)
            self.assertEqual(layer.activation, activation)
            model.check_layer(layer)

    def test_from_tensors_pads_sizes_and_interleaves(self):
        model = Model(hidden_size=96, moe_intermediate_size=160)
        up, up_scale, up_2, down, down_scale, down_2 = model.stacked(FUSED, MODELOPT).values()
        settings = {
            "top_k": TOP_K,
            "activation": "silu",
            "up_row_scale": up_2,
            "down_row_scale": down_2,
        } | SETTINGS
        model.check_layer(Experts.from_tensors(book(), up, up_scale, down, down_scale, **settings))
        turns = torch.arange(320).view(2, -1).T.flatten()
        up, up_scale = up[:, turns], up_scale.view(torch.uint8)[:, turns]
        model.check_layer(
            Experts.from_tensors(book(), up, up_scale, down, down_scale, interleaved=True, **settings)
        )


class Calls(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.model = Model()
        cls.layer = Experts(book(), cls.model.save(), NAME, **SETTINGS).to(torch.bfloat16)

    def test_types_shapes_and_strides(self):
        x, index, weights = self.model.inputs(3, 101)
        for given in (
            (x, index.int(), weights.bfloat16()),
            (x[0, 1:], index[0, 1:], weights[0, 1:]),
            (x[:, ::2], index[:, ::2], weights[:, ::2]),
        ):
            self.model.check(self.layer(*given), *given)
        self.assertTrue(torch.equal(self.layer(x, index, weights), self.layer(x, index, weights)))
        self.assertEqual(self.layer(x[0, :0], index[0, :0], weights[0, :0]).shape, (0, H))

    def test_an_index_outside_the_experts_adds_nothing(self):
        x, index, weights = self.model.inputs(40)
        index[0], index[1:5, 0] = -1, torch.tensor([-1, E, 1 << 32, -(1 << 63)])
        weights[0] = x[0] = torch.nan
        y = self.layer(x, index, weights)
        self.assertFalse(y[0].any())
        self.model.check(y[1:], x[1:], index[1:], weights[1:])
        self.assertFalse(self.layer(x, torch.full_like(index, -1), weights).any())

    def test_compiled_with_no_graph_break(self):
        compiled = torch.compile(self.layer, fullgraph=True, dynamic=True, backend="aot_eager")
        for m in (7, 50):
            given = self.model.inputs(m)
            self.assertTrue(torch.equal(compiled(*given), self.layer(*given)))

    def test_there_is_no_gradient(self):
        x, index, weights = self.model.inputs(3)
        with self.assertRaisesRegex(tilebook.Error, "no gradient"):
            self.layer(x, index, weights.requires_grad_()).sum().backward()

    @unittest.skipUnless(DEVICE.type == "cuda", "it needs a GPU")
    def test_a_graph_follows_the_routing(self):
        for m in (20, 300):
            given = self.model.inputs(m)
            self.layer(*given)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                y = self.layer(*given)
            for _ in range(3):
                for tensor, new in zip(given, self.model.inputs(m)):
                    tensor.copy_(new)
                graph.replay()
                self.model.check(y, *given)

    def test_bad_calls(self):
        x, index, weights = self.model.inputs(4)
        for given, message in (
            ((x.float(), index, weights), "not torch.bfloat16"),
            ((x[:, :64], index, weights), r"not \[..., 128\]"),
            ((x, weights, index), "top_k_index is torch.float32"),
            ((x, index[:3], weights), r"top_k_index has the shape \[3, 2\], not \[4, 2\]"),
            ((x, index, weights.double()), "top_k_weights is torch.float64"),
        ):
            with self.assertRaisesRegex(tilebook.Error, message):
                self.layer(*given)


class BadCheckpoints(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.model = Model()

    def refused(self, message, tensors=None, name=NAME, **config):
        with self.assertRaisesRegex(tilebook.Error, message):
            Experts(book(), self.model.save(tensors, self.model.config | config), name, **SETTINGS)

    def test_names_and_settings(self):
        self.refused(f"the nearest is '{NAME}'", name="model.layers.0.mlp.expert")
        self.refused("hidden_act is 'mish'", hidden_act="mish")
        self.refused("has a gate", hidden_act="relu2")
        self.refused("swiglu_limits", swiglu_limits=[0, 7])
        self.refused("swiglu_alpha", swiglu_alpha=1)
        self.refused("give top_k", num_experts_per_tok=None)
        self.refused("quant_method", quantization_config={"quant_method": "awq"})
        self.refused("norm.weight is a part", self.model.tensors | {f"{NAME}.1.norm.weight": torch.ones(2)})
        self.refused(
            r"experts\.2\.gate_proj", {k: t for k, t in self.model.tensors.items() if ".2." not in k}
        )
        with self.assertRaisesRegex(
            tilebook.NotInBook, "nvfp4_experts at Mx5x2x128x192 with activation=gpt_oss"
        ):
            Experts(book(), self.model.save(), NAME, activation="gpt_oss", **SETTINGS)

    def test_every_damaged_stacked_tensor_is_refused_by_name(self):
        tensors = self.model.stacked(FUSED, MODELOPT)
        damages = (
            lambda t: None,
            lambda t: t[1:],
            lambda t: t.double(),
            lambda t: t.flatten()[:3],
            lambda t: torch.full(t.shape, torch.nan).to(t.dtype) if t.is_floating_point() else t[:, :, :3],
        )
        for key in tensors:
            for damage in random.Random(key).sample(damages, 4):
                changed = {k: t for k, t in (tensors | {key: damage(tensors[key])}).items() if t is not None}
                with self.assertRaisesRegex(tilebook.Error, key.split("_weight")[0]):
                    Experts(book(), changed, NAME, top_k=TOP_K, activation="silu", **SETTINGS)
        for part in ("_pre_quant_scale", "_smooth_input_scale", ".k_bias"):
            self.refused(part, tensors | {f"{NAME}.down_proj{part}": torch.ones(2)})


if __name__ == "__main__":
    unittest.main()

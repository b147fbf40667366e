"""Tiny models of Transformers against their unpacked weights, on the device that the first argument names."""

import contextlib
import copy
import functools
import gc
import json
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import unittest
import weakref
from pathlib import Path
from unittest import mock

import tilebook
import torch
import transformers
from safetensors.torch import load_file, save_file
from small_model import quantize
from tilebook import _books
from tilebook._overlap import overlap_steps
from tilebook._tuning import _tuner
from tilebook.checkpoint import padded_sizes
from tilebook.linear import Experts, Linear
from tilebook.transformers import load
from transformers.generation.utils import DeferredStopCheck

DEVICE = torch.device(sys.argv.pop(1))
SIZES = {
    "hidden_size": 128,
    "intermediate_size": 96,  # which is padded
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "num_hidden_layers": 2,
    "vocab_size": 200,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
}
# Rounding may send a token to another expert. With one block, that does not reach the other tokens.
ROUTED = {"num_experts_per_tok": 2, "num_local_experts": 4, "num_hidden_layers": 1}
PROJECTIONS = r".*\.(\w+_proj|w[123])\.weight"
METHODS = {
    "modelopt": {"quant_method": "modelopt", "quant_algo": "NVFP4"},
    "compressed-tensors": {"quant_method": "compressed-tensors", "format": "nvfp4-pack-quantized"},
    "compressed-tensors-mxfp4": {"quant_method": "compressed-tensors", "format": "mxfp4-pack-quantized"},
    "quark": {"quant_method": "quark"},
    "gpt-oss": {"quant_method": "mxfp4"},
}


def stacked(kind, name, weights):
    """Transformers has gpt-oss's and Llama 4's experts as [experts, K, N], which ModelOpt keeps."""
    each = [quantize(kind, "", weight.T) for weight in weights]
    stored = {suffix: torch.stack([tensors[suffix] for tensors, _ in each]) for suffix in each[0][0]}
    if kind == "modelopt":
        stored = {
            suffix.replace(".", "_") * (suffix != ".weight"): tensor.mT if tensor.dim() == 3 else tensor
            for suffix, tensor in stored.items()
        }
    stored = {name + suffix: tensor.contiguous() for suffix, tensor in stored.items()}
    return stored, torch.stack([weight.T for _, weight in each])


class Tiny:
    """A checkpoint in which the tensors that match `pattern` are FP4, and the model that it stands for."""

    def __init__(self, model_type, kind="modelopt", pattern=PROJECTIONS, **settings):
        torch.manual_seed(1)
        config = transformers.AutoConfig.for_model(model_type, **SIZES | settings)
        model = transformers.AutoModelForCausalLM.from_config(config)
        for name, parameter in model.named_parameters():
            if "norm" not in name:
                parameter.data.normal_(std=0.09)
        self.folder = Path(tempfile.mkdtemp(dir="."), "a model")
        model.to(torch.bfloat16).save_pretrained(self.folder)  # under the names that are published

        unpacked, self.tensors = load_file(self.folder / "model.safetensors"), {}
        for key, weight in unpacked.items():
            stored = {key: weight}
            if re.fullmatch(pattern, key):
                store = stacked if weight.dim() == 3 else quantize
                stored, unpacked[key] = store(kind, key.removesuffix(".weight"), weight.float())
            self.tensors |= stored
        self.reference = type(model).from_pretrained(
            None, config=config, state_dict=unpacked, dtype=torch.float32
        )
        self.config = json.loads((self.folder / "config.json").read_text())
        self.config["quantization_config"] = METHODS[kind]
        self.folder = self.save()

    def save(self, tensors=(), **settings):
        """A copy with some changes. None leaves a tensor out."""
        folder = Path(tempfile.mkdtemp(dir="."), "a model")
        shutil.copytree(self.folder, folder)
        tensors = {key: each for key, each in (self.tensors | dict(tensors)).items() if each is not None}
        save_file(tensors, folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(self.config | settings))
        return folder

    def errors(self, logits, ids):
        """Each token's, as a share of the logits' size."""
        want = self.reference(ids.cpu(), use_cache=False).logits.detach()[:, -logits.shape[1] :]
        return ((logits.float().cpu() - want).norm(dim=-1) / want.norm(dim=-1)).flatten()


@functools.cache
def llama():
    return Tiny("llama")


def prompt(*shape):
    return torch.randint(2, SIZES["vocab_size"], shape, generator=torch.Generator().manual_seed(2)).to(DEVICE)


def tuner(*words):
    return subprocess.run([_tuner(), *map(str, words)], check=True, capture_output=True, text=True).stdout


@functools.cache
def tune(op, activation=None):
    """One shape is enough, since the others are guessed."""
    shape, traits = ((9, 4, 2, 128, 128), {"activation": activation}) if activation else ((9, 128, 128), None)
    tilebook.sweep(op, [shape], traits=traits, device=DEVICE, budget=1, quiet=True)


def setUpModule():
    transformers.logging.disable_progress_bar()
    tune("nvfp4_linear")


class Case(unittest.TestCase):
    def load(self, folder, **options):
        with self.assertLogs("tilebook") as logs:
            model = load(folder, device=DEVICE, **options)
        self.lines = [record.getMessage() for record in logs.records]
        return model

    def assert_close(self, errors, routed=False):
        """bf16 itself costs 1 %."""
        self.assertLess(errors.quantile(0.85) if routed else errors.max(), 0.03)

    def check(self, tiny, products, experts=0):
        model = self.load(tiny.folder)
        self.assertEqual(len(self.lines), 1)
        layers = [each for each in model.modules() if isinstance(each, Linear | Experts)]
        self.assertEqual([type(each) for each in layers].count(Linear), products)
        self.assertEqual(len(layers) - products, experts)
        self.assert_close(tiny.errors(model(ids := prompt(2, 19)).logits, ids), routed=experts)

        # The tuner finds the same shapes in the headers.
        shapes = {
            "x".join(map(str, (m, *sizes)))
            for each in layers
            for sizes in [getattr(each, "_sizes", None) or padded_sizes(each.out_features, each.in_features)]
            for m in _books.TOKENS
        }
        self.assertEqual(set(tuner("shapes", tiny.folder).split()), shapes)
        listed = {line.split()[1] for line in tuner("shapes", "--ops", tiny.folder).splitlines()[1:]}
        ops = {
            each.kernel.table.op + (f":activation={each.activation}" if isinstance(each, Experts) else "")
            for each in layers
        }
        self.assertEqual(listed, ops)
        return model

    def check_freed(self, tiny):
        """The next model may need that memory before Python looks for cycles."""
        gc.disable()
        self.addCleanup(gc.enable)
        model = self.load(tiny.folder)
        overlap_steps(model)  # as on a GPU
        model.generate(prompt(1, 5), max_new_tokens=2)
        tensors = [weakref.ref(each) for each in (*model.parameters(), *model.buffers())]
        del model
        self.assertEqual([each().shape for each in tensors if each() is not None], [])

    def generate(self, tiny, model, routed=False, **options):
        """Each step's logits are those of the reference on the tokens so far."""
        out = model.generate(
            prompt(1, 5), max_new_tokens=12, output_logits=True, return_dict_in_generate=True, **options
        )
        self.assertEqual(out.sequences.shape, (1, 17))
        self.assert_close(tiny.errors(torch.stack(out.logits, dim=1), out.sequences[:, :-1]), routed)

    def generate_compiled(self, tiny, model, routed=False):
        """Gives the operators in the graph. A GPU gets what `generate` does by itself too."""
        graphs = []
        config = transformers.CompileConfig(
            fullgraph=True, mode=None, backend=lambda graph, _: graphs.append(graph) or graph
        )
        config._compile_all_devices = True
        self.generate(tiny, model, routed, cache_implementation="static", compile_config=config)
        if DEVICE.type == "cuda":
            self.generate(tiny, model, routed, cache_implementation="static")
        nodes = list(graphs[-1].graph.nodes)
        # A CUDA graph would copy any other input at every step.
        for node in nodes:
            if str(node.target).startswith("tilebook."):
                for weight in next(each for each in node.args if isinstance(each, list)):
                    self.assertIn("_dynamo_static_input_type", weight.meta["tensor_dict"])
        return [str(node.target) for node in nodes]


class Dense(Case):
    def test_llama(self):
        model = self.check(llama(), products=8)
        self.assertIs(type(model.lm_head), torch.nn.Linear)
        self.assertTrue(torch.equal(model.lm_head.weight.cpu(), llama().tensors["lm_head.weight"]))
        self.assertIn("tilebook", repr(model.config))
        self.generate(llama(), model)
        self.generate(llama(), copy.deepcopy(model), cache_implementation="static")
        self.assertEqual(self.generate_compiled(llama(), model).count("tilebook.linear"), 8)

    def test_a_deleted_model_is_freed_at_once(self):
        self.check_freed(llama())

    def test_other_models_and_formats(self):
        tune("mxfp4_linear")
        self.check(Tiny("qwen2", "compressed-tensors", tie_word_embeddings=True), products=8)
        self.check(Tiny("qwen3", "quark", PROJECTIONS + "|lm_head.weight"), products=9)
        self.check(Tiny("phi3", "compressed-tensors-mxfp4"), products=8)

    def test_unquantized_layers_stay(self):
        tiny = Tiny("llama", pattern=r".*\.1\..*([qv]|up)_proj.weight")
        model = self.check(tiny, products=2)
        self.assertIs(type(model.model.layers[1].self_attn.k_proj), torch.nn.Linear)

    def test_a_weight_shows_its_type_and_refuses_its_values(self):
        """DeepSeek V3.2's indexer casts its input to the type of a layer's weight."""
        attention = {"kv_lora_rank": 32, "q_lora_rank": 32, "num_key_value_heads": 4, "index_n_heads": 2}
        tiny = Tiny("deepseek_v32", pattern=".*weights_proj.weight", **attention, head_dim=64)
        model = self.check(tiny, products=2)
        weight = copy.deepcopy(model).model.layers[1].self_attn.indexer.weights_proj.weight
        self.assertEqual((weight.shape, weight.dtype), ((2, 128), torch.bfloat16))
        self.assertEqual(weight.device, model.device)
        layer = model.model.layers[0].self_attn.indexer.weights_proj
        cast = torch.compile(
            lambda x: layer(x.to(layer.weight.device, layer.weight.dtype)), fullgraph=True, backend="eager"
        )
        self.assertTrue(torch.equal(cast(torch.ones(128)), layer(torch.ones(128).to(DEVICE, torch.bfloat16))))
        x, text = torch.ones(128, 128), r"cannot serve model\.layers\.1\..*weights_proj: the code uses"
        self.assertRaisesRegex(tilebook.Error, text, lambda: weight @ x)
        self.assertRaisesRegex(tilebook.Error, text, torch.nn.functional.linear, x, weight=weight)
        self.assertRaisesRegex(tilebook.Error, text, torch.cat, [x, weight])
        self.assertRaisesRegex(AttributeError, text, lambda: weight.T)

    def test_merged_layers_are_one_product_and_right_in_any_order(self):
        model = self.load(llama().folder)
        attention, want = model.model.layers[0].self_attn, llama().reference.model.layers[0].self_attn
        with mock.patch.object(Linear, "forward", autospec=True, side_effect=Linear.forward) as forward:
            model(prompt(1, 3))
        self.assertEqual(forward.call_count, 8)
        first, second = torch.randn(2, 3, 128).bfloat16().to(DEVICE).unbind()
        for part, x in zip("vqkkqv", (first, first, second, second, None, second)):
            x = second.mul_(2) if x is None else x
            got, wanted = (
                getattr(attention, part + "_proj")(x),
                getattr(want, part + "_proj")(x.float().cpu()),
            )
            torch.testing.assert_close(got.float().cpu(), wanted, rtol=0.01, atol=0.001)

    def test_only_a_merged_silu_gate_is_fused(self):
        for tiny, fused in (
            (llama(), True),
            (Tiny("llama", hidden_act="gelu"), False),
            (Tiny("llama", pattern=r".*up_proj.weight"), False),
        ):
            model = self.load(tiny.folder)
            self.assertEqual("forward" in vars(model.model.layers[0].mlp), fused)
            self.assert_close(tiny.errors(model(ids := prompt(1, 7)).logits, ids))

    def test_overlapped_steps_stop_at_the_same_token(self):
        model, ids = self.load(llama().folder), prompt(1, 5)
        options = {"max_new_tokens": 12, "cache_implementation": "static", "disable_compile": True}
        other = copy.deepcopy(model)
        other._overlaps_steps = False
        plain = other.generate
        endings = [None, *plain(ids, **options)[0, [5, 9, 15, 16]].tolist()]
        if DEVICE.type == "cpu":  # which has no events, and nothing to overlap
            overlap_steps(model)
            self.enterContext(mock.patch("torch.Event"))
        finish = self.enterContext(
            mock.patch.object(
                DeferredStopCheck, "finish", autospec=True, side_effect=DeferredStopCheck.finish
            )
        )
        for ending in endings:
            want, streamer = plain(ids, eos_token_id=ending, **options), mock.Mock()
            got = model.generate(ids, eos_token_id=ending, streamer=streamer, **options)
            self.assertEqual(got.tolist(), want.tolist())
            streamed = torch.cat([call.args[0].flatten() for call in streamer.put.call_args_list])
            self.assertEqual([streamed.tolist()], want.tolist())
        model.generate(ids, return_dict_in_generate=True, **options)  # that cache could not be rolled back
        self.assertEqual(finish.call_count, len(endings))

    def test_the_folder_as_published(self):
        """The index leaves a stale file out, the cache's scales are passed over, and the settings are kept."""
        folder = llama().save({"model.layers.0.self_attn.k_scale": torch.ones(())}, dtype="float16")
        (folder / "model.safetensors").rename(folder / "shard.safetensors")
        save_file({"model.norm.weight": torch.zeros(128)}, folder / "model.safetensors")
        index = {"weight_map": dict.fromkeys(load_file(folder / "shard.safetensors"), "shard.safetensors")}
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
        (folder / "generation_config.json").write_text('{"max_new_tokens": 3}')
        model, found = self.load(folder, output_loading_info=True, attn_implementation="eager")
        self.assertFalse(any(found.values()), found)
        self.assert_close(llama().errors(model(ids := prompt(1, 7)).logits, ids))
        self.assertEqual(model.generate(ids).shape, (1, 10))
        self.assertEqual(model.config._attn_implementation, "eager")

    def test_saving_is_refused(self):
        model = self.load(llama().folder)
        for part in (model, model.model):
            self.assertRaisesRegex(tilebook.Error, "cannot be saved", part.save_pretrained, "saved")
        self.assertFalse(Path("saved").exists())


class Routed(Case):
    def test_gpt_oss(self):
        tune("mxfp4_experts", "gpt_oss")
        tiny = Tiny("gpt_oss", "gpt-oss", r".*experts\.\w+_proj", **ROUTED)
        model = self.check(tiny, products=0, experts=1)
        self.generate(tiny, model, routed=True)
        self.assertEqual(self.generate_compiled(tiny, model, routed=True).count("tilebook.experts"), 1)
        folder = tiny.save({"model.layers.0.mlp.experts.down_proj_bias": None})
        self.assertRaisesRegex(tilebook.Error, r"0\.mlp\.experts lacks its bias", load, folder, device=DEVICE)
        folder = tiny.save(swiglu_limit=3)  # Transformers clamps at 7 all the same
        self.assertRaisesRegex(tilebook.Error, "an activation of its own", load, folder, device=DEVICE)

    def test_a_tensor_for_each_expert(self):
        tune("nvfp4_experts", "silu")
        tiny = Tiny("qwen3_moe", moe_intermediate_size=96, **ROUTED)
        self.check(tiny, products=2, experts=1)
        lost = dict.fromkeys(key for key in tiny.tensors if ".experts.3." in key)
        self.assertRaisesRegex(tilebook.Error, "of 3 experts in FP4", load, tiny.save(lost), device=DEVICE)
        every = {"num_experts_per_tok": 3, "num_local_experts": 3}
        self.check(Tiny("mixtral", "compressed-tensors", r".*\.1\..*\.w[123].weight", **every), 0, experts=1)

    def test_other_ways_to_configure_experts(self):
        tune("nvfp4_experts", "silu")
        sizes = {"num_hidden_layers": 1, "num_experts": 4, "moe_intermediate_size": 96}
        experts = {"pattern": r".*\.experts\..*", **sizes}
        attention = {"layer_types": ["full_attention"], **experts}
        self.check(Tiny("lfm2_moe", num_dense_layers=0, num_experts_per_tok=2, **attention), 0, experts=1)
        kimi = {"mlp_layer_types": ["sparse"], "num_key_value_heads": 4, **attention}
        self.check(Tiny("kimi_linear", num_experts_per_token=2, **kimi), 0, experts=1)
        tiny = Tiny("hunyuan_v1_moe", moe_topk=[2], **experts)
        self.check(tiny, 0, experts=1)
        folder = tiny.save(moe_topk=[2, 1])
        self.assertRaisesRegex(tilebook.Error, r"moe_topk is \[2, 1\]", load, folder, device=DEVICE)

    def test_llama_4_as_modelopt_stacks_it(self):
        tune("nvfp4_experts", "silu")
        settings = ROUTED | {"num_experts_per_tok": 1, "intermediate_size_mlp": 96}
        tiny = Tiny("llama4_text", pattern=PROJECTIONS + r"|.*experts\.\w+_proj", **settings)
        self.check(tiny, 4, experts=1)
        self.check_freed(tiny)


class Fp16(Case):
    def assert_close(self, errors, routed=False):
        """bf16 anywhere would cost more."""
        super().assert_close(8 * errors, routed)

    def load_briefly(self, tiny, book):
        one_variant = _books._Brief((1,), 1, 1)
        with mock.patch.multiple(_books, _ON_A_CPU=one_variant, _ON_A_GPU=one_variant):
            model = self.load(tiny.folder, book=book, dtype=torch.float16)
        self.assertRegex(self.lines[0], "no book has .*T=f16.*; tuning it briefly")
        return model

    def test_a_dense_model_beside_a_book_from_before_the_trait(self):
        tiny = Tiny("llama", pattern=".*o_proj.weight")
        tilebook.sweep("nvfp4_linear", [(9, 128, 128)], db="old.db", device=DEVICE, budget=1, quiet=True)
        with contextlib.closing(sqlite3.connect("old.db")) as book:
            for table in ("keys", "defaults", "layouts"):
                book.execute(f"UPDATE {table} SET traits = ''")
            book.commit()

        def check_bf16():
            model = self.load(tiny.folder, book="old.db")
            self.assertEqual(len(self.lines), 1)
            Case.assert_close(self, tiny.errors(model(ids := prompt(1, 7)).logits, ids))

        check_bf16()
        model = self.load_briefly(tiny, "old.db")
        command = shlex.split(self.lines[-1].partition("; to tune them, run: tuner ")[2])
        self.assertEqual(self.generate_compiled(tiny, model).count("tilebook.linear"), 2)
        check_bf16()

        tuner(*command, "--m", 8, "--budget", 1)
        rows = tilebook.winners(db="old.db", traits={"T": "f16"})
        self.assertEqual(len(rows), 2)

    def test_experts(self):
        tiny = Tiny("gpt_oss", "gpt-oss", r".*experts\.\w+_proj", **ROUTED)
        model = self.load_briefly(tiny, "experts.db")
        logits = model(ids := prompt(2, 19)).logits
        self.assertEqual(logits.dtype, torch.float16)
        self.assert_close(tiny.errors(logits, ids), routed=True)
        with self.assertRaises(subprocess.CalledProcessError) as caught:
            tuner("sweep", "--shapes", tiny.folder, "--trait", "activation=silu")
        self.assertIn("the model gives the trait 'activation'", caught.exception.stderr)


class Tuning(Case):
    def test_from_no_book_to_no_guess(self):
        tiny = Tiny("llama", pattern=".*o_proj.weight")
        one_variant = _books._Brief((1,), 1, 1)
        # An H100 would take the shipped book.
        with mock.patch.multiple(
            _books, _ON_A_CPU=one_variant, _ON_A_GPU=one_variant, installed=lambda _: None
        ):
            model = self.load(tiny.folder, book="new book.db")
            self.assertRegex(self.lines[0], "tuning it briefly into new book.db")
            self.assert_close(tiny.errors(model(ids := prompt(2, 40)).logits, ids))
            self.load(tiny.folder, book=tilebook.Book("new book.db"))
            (line,) = self.lines
        start, _, command = line.partition("; to tune them, run: tuner ")
        self.assertEqual(start, "tilebook: these layers run on guesses: self_attn.o_proj")
        tuner(*shlex.split(command), "--budget", 1)
        with self.assertNoLogs("tilebook"), mock.patch.dict("os.environ", TILEBOOK_DB="new book.db"):
            load(tiny.folder, device=DEVICE)

    def test_which_book_serves(self):
        """These cards need not be here, so a table stands in for the launcher that would open one."""

        def launcher(book, op, _, options):
            return mock.Mock(table=book.table(op, device.name, options))

        def chosen(book):
            books = _books.Books(book, device)
            with mock.patch.object(_books, "Launcher", launcher), mock.patch.object(_books, "sweep", None):
                source = books.choose("nvfp4_linear", "", tilebook.Options(), {(6144, 4096): "qkv"})
            return Path(source.book.path).name, books._guessed

        shutil.copy(tilebook.Book.shipped().path, "copy.db")
        device = tilebook.Device("cuda:0", "NVIDIA H100 80GB HBM3 (132 SMs)", "sm_90a")
        self.assertEqual(chosen(None), ("shipped.db", []))
        self.assertEqual(chosen("copy.db"), ("copy.db", []))
        self.assertEqual(_books.Books(tilebook.Book.shipped(), device)._path, Path("tilebook.db"))
        for name in ("NVIDIA H200 (132 SMs)", "NVIDIA H100 PCIe (114 SMs)"):
            device = tilebook.Device("cuda:0", name, "sm_90a")
            self.assertEqual(chosen(None), ("shipped.db", ["qkv"]))


class Refusals(unittest.TestCase):
    def assert_refused(self, text, folder, **options):
        with self.assertRaises(tilebook.Error) as caught, self.assertNoLogs("transformers"):
            load(folder, device=DEVICE, **options)
        self.assertRegex(str(caught.exception), text)
        self.assertNotIn("\n", str(caught.exception))

    def test_files(self):
        self.assert_refused("nowhere is not a model's folder", "nowhere")
        folder = llama().save()
        file = folder / "model.safetensors"
        file.write_bytes(file.read_bytes()[:-1])
        self.assert_refused("cannot read .*model.safetensors", folder)
        self.assert_refused("cannot read .*config.json.*novel", llama().save(model_type="novel"))

    def test_tensors(self):
        up, fp8 = "model.layers.1.mlp.up_proj", torch.zeros(96, 128).to(torch.float8_e4m3fn)
        for text, changes in (
            ("lacks model.norm.weight", {"model.norm.weight": None}),
            (f"lacks {up}.weight", {f"{up}.weight": None}),
            (f"{up}.weight_scale_2 is missing", {f"{up}.weight_scale_2": None}),
            ("lm_head.pre_quant_scale is a part", {"lm_head.pre_quant_scale": torch.ones(128)}),
            (f"{up} has a bias", {f"{up}.bias": torch.ones(96)}),
            (f"{up}.pre_quant_scale is a part", {f"{up}.pre_quant_scale": torch.ones(128)}),
            (f"cannot serve {up}.weight: it is torch.float8_e4m3fn", {f"{up}.weight": fp8}),
            (r"model.norm.weight has the shape \[1\]", {"model.norm.weight": torch.ones(1)}),
        ):
            self.assert_refused(text, llama().save(changes))

    def test_settings(self):
        self.assert_refused("asks for 128 x 64", llama().save(intermediate_size=64))
        self.assert_refused(
            "quant_method is 'gptq'", llama().save(quantization_config={"quant_method": "gptq"})
        )
        self.assert_refused("has no NVFP4 or MXFP4 layer", Tiny("llama", pattern="none").folder)
        self.assert_refused("its class is Embedding", Tiny("llama", pattern=".*embed_tokens.weight").folder)
        self.assert_refused("do not run in torch.float32", llama().folder, dtype=torch.float32)
        self.assert_refused("takes no device_map", llama().folder, device_map="auto")


if __name__ == "__main__":
    unittest.main()

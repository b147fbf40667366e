"""The layer for FP4 checkpoints, on the device that the first argument names. delivery_test.cpp runs it."""

import copy
import functools
import gc
import itertools
import json
import runpy
import subprocess
import sys
import tempfile
import unittest
import weakref
from pathlib import Path
from unittest import mock

import tilebook
import torch
from safetensors.torch import save_file
from small_model import OPS, Unpacked, activations, assert_matches, random_layer
from tilebook._tuning import _tuner
from tilebook.checkpoint import Checkpoint, read_linear
from tilebook.linear import Linear

DEVICE = torch.device(sys.argv.pop(1))
N, K = 96, 256
on_gpu = unittest.skipUnless(DEVICE.type == "cuda", "it needs a GPU")


def setUpModule():
    torch.manual_seed(1)
    for op in sorted(set(OPS.values())):
        tilebook.sweep(op, [(2, N, K), (64, N, K)], device=DEVICE, budget=1, cache="warm", quiet=True)


def linear(tensors, *names, book=None, **options):
    warm = tilebook.Options(cache="warm")
    return Linear(
        book or tilebook.Book(), tensors, *names, device=DEVICE, max_tokens=256, options=warm, **options
    )


def merged(kind):
    """Three layers with a tensor scale each. One has no bias, and two have sizes that the op could not take alone."""
    parts = [random_layer(kind, name, n, K, name != "k") for name, n in (("q", 64), ("k", 24), ("v", 8))]
    tensors = {name: tensor for stored, _ in parts for name, tensor in stored.items()}
    return tensors, Unpacked(*map(torch.cat, zip(*(unpacked for _, unpacked in parts))))


def layer_of(kind="modelopt", book=None):
    tensors, unpacked = merged(kind)
    return linear(tensors, "q", "k", "v", book=book), unpacked


def inputs(*shape):
    return activations(*shape, K, device=DEVICE)


class Values(unittest.TestCase):
    def test_known_bytes(self):
        """0xF1 is 0.5 and then -6. The first block's scale is 2 and the tensor's 1/4, however they are written."""
        codes = torch.full((N, K // 2), 0xF1, dtype=torch.uint8)
        e4m3 = torch.full((N, K // 16), 0x40, dtype=torch.uint8).view(torch.float8_e4m3fn)
        e8m0 = torch.full((N, K // 32), 126, dtype=torch.uint8)
        for tensors in (
            {"w.weight": codes, "w.weight_scale": e4m3, "w.weight_scale_2": torch.tensor(0.25)},
            {"w.weight_packed": codes, "w.weight_scale": e4m3, "w.weight_global_scale": torch.tensor([4.0])},
            {"w.weight": codes, "w.weight_scale": e8m0},
            {"w_blocks": codes.view(N, -1, 16), "w_scales": e8m0},
            {"w_weight.blocks": codes.view(N, -1, 16), "w_weight.scales": e8m0},
        ):
            y = linear(tensors, "w")(torch.eye(2, K, dtype=torch.bfloat16, device=DEVICE))
            self.assertEqual(y.tolist(), [[0.25] * N, [-3] * N], list(tensors))

    def test_every_kind_at_changing_sizes(self):
        for kind in OPS:
            layer, unpacked = layer_of(kind)
            self.assertEqual((layer.in_features, layer.out_features, layer.parts), (K, N, (64, 24, 8)))
            for m in (1, 2, 5, 16, 33, 64, 300):
                with self.subTest(kind=kind, m=m):
                    assert_matches(layer(x := inputs(m)), x, unpacked)

    def test_the_scales_cover_e4m3(self):
        tensors, _ = random_layer("modelopt", "w", 4096, K, False)
        self.assertEqual(tensors["w.weight_scale"].view(torch.uint8).unique().tolist(), list(range(0x7F)))

    def test_any_shape_and_strides(self):
        layer, unpacked = layer_of()
        unaligned = inputs(4).flatten()[1 : 1 + 3 * K].view(3, K)
        for x in (
            inputs(),
            inputs(2, 3, 4),
            inputs(0),
            inputs(3, 0),
            inputs(9)[::2],
            inputs(5).T.contiguous().T,
            inputs(1).expand(7, K),
            unaligned,
            inputs(3).requires_grad_(),
        ):
            assert_matches(layer(x), x, unpacked)

    def test_one_expert(self):
        experts = [random_layer("gpt-oss", "w", N, K, True) for _ in range(3)]
        tensors = {name: torch.stack([stored[name] for stored, _ in experts]) for name in experts[0][0]}
        assert_matches(linear(tensors, "w", expert=2)(x := inputs(3)), x, experts[2][1])
        self.assertRaisesRegex(tilebook.Error, "holds 3 experts; choose", linear, tensors, "w")
        self.assertRaisesRegex(tilebook.Error, "none is number 3", linear, tensors, "w", expert=3)

    def test_modelopts_stacked_experts(self):
        """Gate and up may each have a tensor scale, and the matrices may be stored as [K, N]."""
        name, halves = "gate_up_proj", [random_layer("modelopt", "", N // 2, K, False) for _ in range(4)]
        tensors = {
            name + new: torch.stack([stored[old] for stored, _ in halves]).view(2, *shape)
            for new, old, shape in (
                ("", ".weight", (N, -1)),
                ("_weight_scale", ".weight_scale", (N, -1)),
                ("_weight_scale_2", ".weight_scale_2", (2,)),
                ("_input_scale", ".input_scale", (2,)),
            )
        }
        unpacked = Unpacked(*map(torch.cat, zip(halves[2][1], halves[3][1])))
        turned = {key: each.mT.contiguous() if each.dim() == 3 else each for key, each in tensors.items()}
        for stored in (tensors, turned):
            assert_matches(linear(stored, name, expert=1)(x := inputs(3)), x, unpacked)
        for scale, want in ((torch.tensor(0.5), 0.5), (torch.tensor([0.5, 0.25]), 0.25)):
            read = read_linear(turned | {name + "_weight_scale_2": scale}, name, expert=1)
            self.assertEqual(read.tensors["row_scale"].tolist(), [want] * N)

    def test_sizes_are_padded(self):
        sizes = [(1440, 88), (928, 1), (352, 17), (96, 96), (64, 7)]
        for kind, (k, n) in [*itertools.product(("modelopt", "quark"), sizes), ("modelopt", (16, 5))]:
            tensors, unpacked = random_layer(kind, "w", n, k, True)
            layer = linear(tensors, "w")
            self.assertEqual((layer.in_features, layer.out_features), (k, n))
            for x in (activations(*shape, k, device=DEVICE) for shape in ((), (0,), (2, 35))):
                assert_matches(y := layer(x), x, unpacked)
                self.assertTrue(y.is_contiguous())
        assert_matches(torch.compile(layer, backend="aot_eager", fullgraph=True)(x), x, unpacked)

    def test_from_tensors(self):
        make = functools.partial(
            Linear.from_tensors, tilebook.Book(), device=DEVICE, options=tilebook.Options(cache="warm")
        )
        tensors, unpacked = merged("modelopt")
        codes, scales, rows, bias = read_linear(tensors, "q", "k", "v").tensors.values()
        each = [tensors[f"{part}.weight_scale_2"] for part in "qkv"]
        for layer in (
            make(codes, scales.view(torch.float8_e4m3fn), rows, bias),
            make(codes, scales, torch.stack(each), bias, parts=(64, 24, 8)),
        ):
            assert_matches(layer(x := inputs(3)), x, unpacked)
        self.assertEqual(layer.parts, (64, 24, 8))
        self.assertRaisesRegex(tilebook.Error, "row_scale has 3 values", make, codes, scales, each)
        self.assertRaisesRegex(tilebook.Error, "negative, NaN", make, codes, scales, -1.0)
        self.assertRaisesRegex(tilebook.Error, "the 96 rows", make, codes, scales, parts=(64, 24))
        self.assertRaisesRegex(tilebook.Error, "^scales has the shape", make, codes, scales[1:])
        tensors, (weight, bias) = random_layer("quark", "w", N, K, False)
        assert_matches(make(*tensors.values(), 0.5)(x), x, Unpacked(weight / 2, bias))

    def test_the_index_says_which_file_counts(self):
        (new, unpacked), (old, _) = (random_layer("quark", "w", N, K, False) for _ in range(2))
        folder = saved(old, {"._b.safetensors": b"attributes"}, "a.safetensors")
        self.assertEqual(len(Checkpoint(folder)), 2)
        save_file(old | {"w.weight": new["w.weight"]}, folder / "b.safetensors")
        save_file(old | {"w.weight_scale": new["w.weight_scale"]}, folder / "c.safetensors")

        def indexed(files):
            (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
            return Checkpoint(folder)

        checkpoint = indexed({"w.weight": "b.safetensors", "w.weight_scale": "c.safetensors"})
        assert_matches(linear(checkpoint, "w")(x := inputs(3)), x, unpacked)
        for files, text in (
            ({"w.bias": "b.safetensors"}, "b.safetensors lacks w.bias"),
            ({"w.weight": "d.safetensors"}, "cannot read .*d.safetensors"),
            ({"w.weight": "../b.safetensors"}, "outside its folder"),
            ({"w.weight": 3}, "needs a 'weight_map'"),
            ([], "needs a 'weight_map'"),
        ):
            self.assertRaisesRegex(tilebook.Error, text, indexed, files)

    def test_a_layer_costs_the_same_however_many_there_are(self):
        tensors = {}
        for name in "abc":
            tensors |= random_layer("modelopt", name, N, K, False)[0]
        book, checkpoint = tilebook.Book(), Checkpoint(saved(tensors, {}))
        first = linear(checkpoint, "a", book=book)
        with (
            mock.patch.object(Checkpoint, "__iter__", autospec=True, side_effect=Checkpoint.__iter__) as scan,
            mock.patch.object(tilebook.Launcher, "prepare", side_effect=AssertionError("it prepares again")),
        ):
            self.assertIs(linear(checkpoint, "b", book=book).kernel, first.kernel)
        self.assertEqual({name[0] for call in scan.call_args_list for name in call.args[0]}, {"b"})

    def test_a_layer_across_files(self):
        tensors, unpacked = merged("compressed-tensors")
        Path("shards").mkdir()
        for name, tensor in tensors.items():
            save_file({name: tensor}, f"shards/{name}.safetensors")
        assert_matches(linear(Checkpoint("shards"), "q", "k", "v")(x := inputs(3)), x, unpacked)
        save_file(tensors, "shards/whole.safetensors")
        self.assertRaisesRegex(tilebook.Error, "is in both", Checkpoint, "shards")
        self.assertRaisesRegex(tilebook.Error, "no .safetensors file", Checkpoint, ".")
        self.assertRaisesRegex(tilebook.Error, "cannot read tilebook.db", Checkpoint, "tilebook.db")


class AsAModule(unittest.TestCase):
    def test_holds_one_copy(self):
        tensors, unpacked = random_layer("modelopt", "w", N, K, True)
        sources = [weakref.ref(tensor.untyped_storage()) for tensor in tensors.values()]
        gc.collect()
        before = torch.cuda.memory_allocated() if DEVICE.type == "cuda" else 0
        layer = linear(tensors, "w")
        del tensors
        self.assertEqual([source() for source in sources], [None] * len(sources))
        size = N * K // 16 * 9 + 8 * N
        self.assertEqual(sum(buffer.untyped_storage().nbytes() for buffer in layer.buffers()), size)
        if DEVICE.type == "cuda":  # its allocator rounds each of the three up to 512 bytes
            self.assertLess(torch.cuda.memory_allocated() - before, size + 3 * 512)
        assert_matches(layer(x := inputs(3)), x, unpacked)

    def test_copies_casts_and_loads(self):
        (first, unpacked), (second, _) = layer_of(), layer_of()
        second(x := inputs(3))
        second.load_state_dict(first.state_dict())
        for layer in (second, copy.deepcopy(first), torch.nn.Sequential(first).to(DEVICE, torch.bfloat16)):
            assert_matches(layer(x), x, unpacked)
        self.assertRaisesRegex(tilebook.Error, "make it again", first.to, "meta")

    def test_a_bound_call_follows_replaced_buffers(self):
        (first, unpacked), (second, own) = layer_of(), layer_of()
        assert_matches(second(x := inputs(3)), x, own)
        assert_matches(torch.func.functional_call(second, first.state_dict(), x), x, unpacked)
        assert_matches(second(x), x, own)
        second.load_state_dict(first.state_dict(), assign=True)
        assert_matches(second(x), x, unpacked)
        self.assertRaisesRegex(tilebook.Error, "is on meta", second, x.to("meta"))

    def test_one_compiled_graph_serves_every_layer_and_size(self):
        book = tilebook.Book()
        compiled = torch.compile(lambda layer, x: layer(x), fullgraph=True, dynamic=True)
        compiled(layer_of(book=book)[0], inputs(2, 3))
        with torch._dynamo.config.patch(error_on_recompile=True):
            for m in (4, 150):
                layer, unpacked = layer_of(book=book)
                assert_matches(compiled(layer, x := inputs(2, m)), x, unpacked)
        for x in (inputs(0), inputs(4, 3).transpose(0, 1).requires_grad_()):
            assert_matches(compiled(layer, x), x, unpacked)

    def test_a_backward_pass_raises(self):
        layer, unpacked = layer_of()
        compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
        for function in (layer, compiled, torch.export.export(layer, (inputs(3),)).module()):
            y = function(x := inputs(3).requires_grad_())
            assert_matches(y.detach(), x, unpacked)
            self.assertRaisesRegex(tilebook.Error, "no gradient", (y.sum() + x.sum()).backward)

    def test_a_saved_graph_runs_in_a_new_process(self):
        layer, unpacked = layer_of()
        torch.export.save(torch.export.export(layer, (x := inputs(3),)), "layer.pt2")
        torch.save(x, "x.pt")
        script = f"""
import tilebook, tilebook.linear, tilebook.pytorch, torch
ops, warm = ("mxfp4_linear", "nvfp4_linear"), tilebook.Options(cache="warm")
kernels = [tilebook.pytorch.Kernel(tilebook.Book(), op, "{DEVICE}", warm) for op in ops]
torch.save(torch.export.load("layer.pt2").module()(torch.load("x.pt")), "y.pt")
"""
        subprocess.run([sys.executable, "-B", "-c", script], check=True)
        assert_matches(torch.load("y.pt"), x, unpacked)

    @on_gpu
    def test_in_a_graph(self):
        for kind in ("modelopt", "compressed-tensors", "gpt-oss"):
            layer, unpacked = layer_of(kind)
            for m in (1, 200):
                x, graph = inputs(m), torch.cuda.CUDAGraph()
                with torch.cuda.graph(graph):
                    y = layer(x)
                for _ in range(2):
                    x.copy_(inputs(m))
                    graph.replay()
                    assert_matches(y, x, unpacked)

    @on_gpu
    def test_on_the_current_stream(self):
        layer, unpacked = layer_of()
        x, late = inputs(5), inputs(5)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(100_000_000)
            assert_matches(layer(x.copy_(late)), late, unpacked)

    def test_the_export_agrees(self):
        options = ["--op", "nvfp4_linear", "--cache", "warm", "--device", str(DEVICE)]
        subprocess.run([_tuner(), "export", "--format", "torch", "--out", "layer.py", *options], check=True)
        tensors, unpacked = merged("modelopt")
        plain = {name: each.to(DEVICE) for name, each in read_linear(tensors, "q", "k", "v").tensors.items()}
        layer = runpy.run_path("layer.py")["Layer"](N=N, K=K, **plain)
        for m in (0, 2, 64, 100):
            assert_matches(layer(x := inputs(m)), x, unpacked)


def saved(tensors, files, name="model.safetensors", header=None):
    """A model's folder. `files` are the other ones, as JSON or as bytes."""
    folder = Path(tempfile.mkdtemp(dir="."), "part")
    folder.mkdir()
    save_file(tensors, folder / name, header)
    for file, content in files.items():
        (folder / file).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return folder


class Configurations(unittest.TestCase):
    NAMES = ("mlp.up_proj", "mlp.down_proj")

    def setUp(self):
        layers = [random_layer("compressed-tensors", name, N, K, False)[0] for name in self.NAMES]
        self.tensors = layers[0] | layers[1]

    def refused(self, config, cause="", file="config.json"):
        """The layers that are refused. The others must read as they do with no configuration."""
        checkpoint, names = Checkpoint(saved(self.tensors, {file: config}) / "model.safetensors"), []
        for name in self.NAMES:
            try:
                read = read_linear(checkpoint, name).tensors["b_scale"]
                self.assertTrue(torch.equal(read, read_linear(self.tensors, name).tensors["b_scale"]))
            except tilebook.Error as error:
                self.assertRegex(str(error), f"cannot serve {name}: in .*{file}, {cause}")
                names.append(name)
        return tuple(names)

    def test_rotations(self):
        for use, names in (
            ({"location": "weight_input", "targets": ["Linear"]}, ()),
            ({"location": "weight_output", "targets": ["Linear"]}, ()),
            ({"location": "q_attn", "targets": ["re:.*self_attn$"]}, ()),
            ({"location": "input", "targets": ["re:.*down_proj$"]}, self.NAMES[1:]),
            ({"location": "output", "targets": "mlp.up_proj"}, self.NAMES[:1]),
            ({"location": "input", "targets": ["Linear"], "ignore": ["re:.*up"]}, self.NAMES[1:]),
            ({"location": "input", "targets": ["LlamaMLP"]}, self.NAMES),
            ({"location": "elsewhere", "targets": ["Linear"]}, self.NAMES),
        ):
            transform = {"config_groups": {"R4": {"type": "hadamard", "apply": [use]}}}
            config = {"quantization_config": {"transform_config": transform}}
            for whole in (config, {"text_config": config}, json.dumps(config).encode("utf-16")):
                self.assertEqual(self.refused(whole, "transform_config 'R4'"), names, use)

    def test_other_schemes(self):
        for config in (
            {"quant_method": "fp_quant"},
            {"quant_method": "fp8"},
            {"quant_algo": "NVFP4_SVD"},
            {"format": "pack-quantized", "quant_method": "compressed-tensors"},
            {"sparsity_config": {"format": "sparse-24-bitmask"}},
            {"transform_config": {"block_size": 32}},
            {"rotation_config": {"r1": True}},
            {"algo_config": [{"name": "rotation", "r4": True}], "quant_method": "quark"},
        ):
            self.assertEqual(self.refused({"quantization_config": config}, next(iter(config))), self.NAMES)
        config = {"quantization": {"quant_algo": "W4A16_AWQ"}}
        self.assertEqual(self.refused(config, "quant_algo", "hf_quant_config.json"), self.NAMES)
        for config in (
            None,
            {"quant_method": "modelopt", "quant_algo": "NVFP4"},
            {"quant_method": "compressed-tensors", "format": "nvfp4-pack-quantized", "transform_config": {}},
            {"quant_method": "quark", "algo_config": [{"name": "rotation", "r1": True, "r4": False}]},
        ):
            self.assertEqual(self.refused({"quantization_config": config}), ())
        self.assertEqual(
            self.refused({"expert_dtype": "fp4", "quantization_config": {"quant_method": "fp8"}}), ()
        )

    def test_a_damaged_configuration_is_an_error(self):
        for content in (b'{"quantization_config": {', b"[]", b'{"quantization_config": 4}'):
            folder = saved(self.tensors, {"config.json": content})
            self.assertRaisesRegex(tilebook.Error, "configuration in .*config.json", Checkpoint, folder)

    def test_a_diffusion_model_needs_the_order_of_its_scales(self):
        for folder in (
            saved(self.tensors, {"config.json": {"_class_name": "FluxTransformer2DModel"}}),
            saved(self.tensors, {"../model_index.json": {}}),
            saved(self.tensors, {}, "diffusion_pytorch_model.safetensors"),
            saved(self.tensors, {}, header={"quantization_config": "{}"}),
        ):
            self.assertRaisesRegex(tilebook.Error, "give scale_order", Checkpoint, folder)
            self.assertEqual(read_linear(Checkpoint(folder, scale_order="rows"), self.NAMES[0]).n, N)
        self.assertRaisesRegex(tilebook.Error, "not 'tiles'", Checkpoint, folder, scale_order="tiles")

    def test_swizzled_scales(self):
        for n, k, width in ((N, K, 16), (256, K, 16), (144, 128, 16), (144, 128, 8)):
            tensors, _ = random_layer("modelopt", "w", n, k, False)
            plain = tensors["w.weight_scale"].view(torch.uint8)
            row, column = torch.arange(n)[:, None], torch.arange(k // 16)
            tile = row // 128 * (width // 4) + column // 4
            stored = torch.zeros(-(-n // 128) * 128, width, dtype=torch.uint8)
            stored.view(-1)[512 * tile + row % 32 * 16 + row % 128 // 32 * 4 + column % 4] = plain
            folder = saved(tensors | {"w.weight_scale": stored.view(torch.float8_e4m3fn)}, {})
            read = read_linear(Checkpoint(folder, scale_order="swizzled"), "w")
            self.assertTrue(torch.equal(read.tensors["b_scale"], plain), (n, k, width))
        by_rows = Checkpoint(saved(tensors, {}), scale_order="swizzled")
        self.assertRaisesRegex(tilebook.Error, "as swizzled scales of 144 rows", read_linear, by_rows, "w")


class Refusals(unittest.TestCase):
    def assert_refused(self, text, changes, kind="modelopt"):
        """Each change is a function of the tensor, or None to leave it out."""
        tensors, _ = random_layer(kind, "w", N, K, True)
        tensors |= {name: change and change(tensors.get(name)) for name, change in changes.items()}
        with self.assertRaises(tilebook.Error) as caught:
            linear({name: each for name, each in tensors.items() if each is not None}, "w")
        self.assertIn(text, str(caught.exception))

    def test_names(self):
        self.assert_refused("w.weight_scale_2 is missing", {"w.weight_scale_2": None})
        self.assert_refused("w.weight_scale is missing", {"w.weight_scale": None})
        self.assert_refused("w.pre_quant_scale is a part", {"w.pre_quant_scale": lambda _: torch.ones(K)})
        tensors, _ = random_layer("quark", "mlp.up_proj", N, K, False)
        self.assertRaisesRegex(tilebook.Error, "nearest is 'mlp.up_proj'", linear, tensors, "mlp.up")
        self.assertRaisesRegex(tilebook.Error, "argument of its own", linear, tensors, ["mlp.up_proj"])

    def test_types_and_shapes(self):
        self.assert_refused("w.weight is bfloat16, not uint8", {"w.weight": torch.Tensor.bfloat16})
        self.assert_refused("w.weight_scale is float32", {"w.weight_scale": torch.Tensor.float})
        self.assert_refused("w.weight has the shape [12288]", {"w.weight": torch.flatten})
        self.assert_refused("[16, 96], not [96, 16]", {"w.weight_scale": torch.t})
        self.assert_refused("w.bias has the shape [95], not [96]", {"w.bias": lambda bias: bias[1:]})
        self.assert_refused(
            "w.weight_scale_2 has the shape [2]", {"w.weight_scale_2": lambda one: one.repeat(2)}
        )
        self.assert_refused(
            "not [N, K / 32, 16]", {"w_blocks": lambda codes: codes.view(N, -1, 8)}, "gpt-oss"
        )

    def test_scales(self):
        def with_byte(byte):
            def change(scales):
                scales.view(torch.uint8)[5, 3] = byte
                return scales

            return change

        self.assert_refused("w.weight_scale is NaN at [5, 3]", {"w.weight_scale": with_byte(0x7F)})
        self.assert_refused("w.weight_scale is negative at [5, 3]", {"w.weight_scale": with_byte(0xB8)})
        self.assert_refused("w_scales is NaN at [5, 3]", {"w_scales": with_byte(0xFF)}, "gpt-oss")
        self.assert_refused("NaN or infinite", {"w.weight_scale_2": lambda one: one * torch.nan})
        self.assert_refused("is 0, which", {"w.weight_global_scale": torch.zeros_like}, "compressed-tensors")

    def test_sizes(self):
        tensors = {}
        for kind, name, n, k in (("quark", "a", 8, 64), ("quark", "b", 16, 96), ("modelopt", "c", 8, 64)):
            tensors |= random_layer(kind, name, n, k, False)[0]
        short = tensors | {"b.weight": tensors["b.weight"][:, :40]}
        self.assertRaisesRegex(tilebook.Error, "b.weight has 80 columns", linear, short, "b")
        self.assertRaisesRegex(tilebook.Error, "cannot merge c", linear, tensors, "a", "c")
        with self.assertRaisesRegex(
            tilebook.NotInBook, r"a \+ a needs mxfp4_linear at Mx16x64.*`tuner sweep"
        ):
            Linear(tilebook.Book(), tensors, "a", "a", device=DEVICE)

    def test_inputs(self):
        layer, _ = layer_of()
        self.assertRaisesRegex(tilebook.Error, "float16, not torch.bfloat16", layer, inputs(2).half())
        with self.assertRaisesRegex(tilebook.Error, "do not run in torch.float32"):
            linear(merged("modelopt")[0], "q", dtype=torch.float32)
        with self.assertRaisesRegex(tilebook.NotInBook, "tuner sweep .* --trait T=f16"):
            linear(merged("modelopt")[0], "q", dtype=torch.float16)
        with self.assertRaisesRegex(tilebook.Error, "T=f16, and dtype is torch.bfloat16"):
            Linear(tilebook.Book(), merged("modelopt")[0], "q", options=tilebook.Options(traits="T=f16"))
        self.assertRaisesRegex(tilebook.Error, r"\[2, 128\], not \[..., 256\]", layer, inputs(2)[:, :128])
        self.assertRaisesRegex(tilebook.Error, "is on meta", layer, inputs(2).to("meta"))


if __name__ == "__main__":
    unittest.main()

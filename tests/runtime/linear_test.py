"""The layer for FP4 checkpoints, on the device that the first argument names. delivery_test.cpp runs it."""

import copy
import gc
import runpy
import subprocess
import sys
import unittest
import weakref
from pathlib import Path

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
        self.assertRaisesRegex(tilebook.Error, "a has 8 output features", linear, tensors, "a")
        self.assertRaisesRegex(tilebook.Error, "b has 96 input features", linear, tensors, "b")
        self.assertRaisesRegex(tilebook.Error, "cannot merge c", linear, tensors, "a", "c")
        with self.assertRaisesRegex(tilebook.NotInBook, r"a \+ a needs mxfp4_linear at Mx16x64"):
            Linear(tilebook.Book(), tensors, "a", "a", device=DEVICE)

    def test_inputs(self):
        layer, _ = layer_of()
        self.assertRaisesRegex(tilebook.Error, "float16, not torch.bfloat16", layer, inputs(2).half())
        self.assertRaisesRegex(tilebook.Error, r"\[2, 128\], not \[..., 256\]", layer, inputs(2)[:, :128])
        self.assertRaisesRegex(tilebook.Error, "is on meta", layer, inputs(2).to("meta"))


if __name__ == "__main__":
    unittest.main()

"""PyTorch tensors, through the package and through the export. delivery_test.cpp runs it beside a book of scale_rows."""

import runpy
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

import tilebook
import torch
from tilebook._tuning import _tuner
from tilebook.pytorch import Kernel

W = torch.arange(16.0)


class Model(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)


def sweep_edited(name, *edits):
    """A book of the test's op, after replacing text in all its files."""
    shutil.copytree(Path(__file__).parents[1] / "support/kernels", name)
    for path in filter(Path.is_file, Path(name).rglob("*")):
        text = path.read_text()
        for old, new in edits:
            text = text.replace(old, new)
        path.write_text(text)
    options = {"kernels": name, "device": "cpu", "budget": 1, "cache": "warm", "quiet": True}
    tilebook.sweep("scale_rows", [(8, 16)], db=f"{name}.db", **options)
    return Kernel(tilebook.Book(f"{name}.db"), "scale_rows", "cpu", tilebook.Options(cache="warm"))


# It makes another op of the same name and tensors first, and other weights.
NEW_PROCESS = """
import tilebook, torch
from tilebook.pytorch import Kernel
other = Kernel(tilebook.Book("negated.db"), "scale_rows", "cpu", tilebook.Options(cache="warm"))
layer = other.pack((8, 16), w=torch.ones(16))
graph, x = torch.export.load("graph.pt2").module(), torch.ones(8, 16)
try:
    print(graph(x))
except tilebook.Error as error:
    print(error)
kernel = Kernel(tilebook.Book("same.db"), "scale_rows", "cpu", tilebook.Options(cache="warm"))
print(graph(x)[7, 15].item())
"""


class PyTorch(unittest.TestCase):
    def setUp(self):
        self.kernel = Kernel(tilebook.Book(), "scale_rows", "cpu")
        self.layer = self.kernel.pack((64, 16), w=W)

    def assert_right(self, function):
        for m in (5, 9, 64, 100, 1, 0):
            x = torch.randn(m, 16)
            self.assertTrue(torch.equal(function(x), x * W), m)

    def test_eager(self):
        self.assert_right(self.layer)
        self.assert_right(self.kernel.adopt("reversed", (1, 16), turned=W.flip(0)))
        self.assertRaisesRegex(tilebook.Error, "strides", self.layer, torch.ones(16, 16).T)
        self.assertRaisesRegex(tilebook.Error, "f64, not f32", self.layer, torch.ones(2, 16).double())
        self.assertRaisesRegex(tilebook.Error, "on meta", self.layer, torch.ones(2, 16, device="meta"))
        self.assertRaisesRegex(tilebook.Error, "inputs are x", self.layer)

    def test_compiles_once_for_all_sizes(self):
        compiled = torch.compile(lambda x: self.layer(x), backend="aot_eager", fullgraph=True, dynamic=True)
        compiled(torch.ones(3, 16))
        with torch._dynamo.config.patch(error_on_recompile=True):
            compiled(torch.ones(40, 16))
        self.assert_right(compiled)

    def test_a_backward_pass_raises(self):
        compiled = torch.compile(Model(self.layer), backend="aot_eager", fullgraph=True)
        exported = torch.export.export(Model(self.layer), (torch.ones(8, 16),)).module()
        for function in (self.layer, compiled, exported):
            x = torch.randn(8, 16, requires_grad=True)
            y = function(x)
            self.assertTrue(torch.equal(y, x * W))
            self.assertRaisesRegex(tilebook.Error, "no gradient", (y + x).sum().backward)
            with torch.no_grad():
                self.assertFalse(function(x).requires_grad)
        trained = self.kernel.adopt("reversed", (1, 16), turned=W.flip(0).requires_grad_())
        self.assertRaisesRegex(tilebook.Error, "no gradient", trained(torch.ones(2, 16)).sum().backward)

    def test_a_graph_reaches_its_own_op_in_any_process(self):
        layer = sweep_edited("same").pack((8, 16), w=W)
        negated = sweep_edited("negated", ("= x[i]", "= -x[i]"), ("TWO * x[i]", "-TWO * x[i]"))
        program = torch.export.export(Model(layer), (torch.ones(8, 16),))
        for each, last in ((layer, 15), (negated.pack((8, 16), w=W), -15)):
            compiled = torch.compile(Model(each), backend="aot_eager", fullgraph=True)
            self.assertEqual(compiled(torch.ones(8, 16))[7, 15], last)
        torch.export.save(program, "graph.pt2")
        said = subprocess.check_output([sys.executable, "-B", "-c", NEW_PROCESS], text=True).splitlines()
        self.assertIn("this graph needs the kernel scale_rows/reversed/", said[0])
        self.assertEqual(said[1:], ["15.0"])

    def test_a_result_that_is_read_too(self):
        edits = (
            ("output = true", 'output = true, fill = "normal"'),
            ('{ clear = "y" },', ""),
            ("y[i] = x", "y[i] += x"),
            ("flops =", "tolerance = { atol = 1e-5 }\nflops ="),
        )
        layer = sweep_edited("adding", *edits).pack((8, 16), w=W)
        for function in (layer, torch.compile(lambda x, y: layer(x, y), backend="aot_eager", fullgraph=True)):
            y = torch.ones(8, 16)
            self.assertTrue(torch.equal(function(y * 2, y), y + 2 * W))
            self.assertTrue(y.eq(1).all())

    def test_a_reordered_activation_is_taken_at_each_call(self):
        layer = sweep_edited(
            "both",
            (
                "buffer = [",
                'replaces = ["x", "w"]\nbuffer = [{ name = "z", dtype = "f32", shape = ["M", "N"] },',
            ),
            (
                '[{ kernel = "reverse"',
                '[{ kernel = "reverse", items = "M * N", args = ["x", "z", "M * N"] }, { kernel = "reverse"',
            ),
            ('["x", "turned"', '["z", "turned"'),
            ("TWO * x[i]", "TWO * x[m * n - 1 - i]"),
        ).pack((8, 16), w=W)
        self.assertEqual(list(layer.weights), ["turned"])
        x = torch.randn(8, 16)
        self.assertTrue(torch.equal(layer(z=x.flip(0, 1)), x * W))

    def test_export(self):
        subprocess.run(
            [_tuner(), "export", "--format", "torch", "--device", "cpu", "--out", "scale.py"], check=True
        )
        module = runpy.run_path("scale.py")
        layer = module["Layer"](N=16, w=W)
        self.assert_right(layer)
        self.assertRaisesRegex(ValueError, "contiguous", layer, torch.ones(16, 16).T)

        # Weights that come with each call, in the table's layout.
        run, x, y = module["run"], torch.randn(8, 16), torch.empty(8, 16)
        turned = layer.weights["turned"]
        self.assertTrue(torch.equal(run(N=16, x=x, turned=turned), x * W))
        self.assertIs(run(N=16, x=x, turned=2 * turned, y=y), y)
        self.assertTrue(torch.equal(y, 2 * x * W))
        module["bind"](N=16, y=y, turned=turned, x=x)(y, 4 * turned, -x)
        self.assertTrue(torch.equal(y, -4 * x * W))
        self.assertRaisesRegex(ValueError, "the tensor turned is missing", run, N=16, x=x)
        self.assertRaisesRegex(ValueError, "the size N is missing", run, x=x, turned=turned)
        self.assertRaisesRegex(ValueError, "there is no tensor w", run, N=16, x=x, turned=turned, w=W)


if __name__ == "__main__":
    unittest.main()

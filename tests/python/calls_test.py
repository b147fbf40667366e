"""An op with traits, a scalar, a strided and an optional tensor, through each of Python's ways to use a book."""

import unittest
from pathlib import Path

import tilebook
import torch
from tilebook.pytorch import Kernel

FILES = {
    "op.toml": """
        name = "axpb"
        dims = ["M"]
        tolerance = { rtol = 1e-5, atol = 1e-5 }
        traits = { T = ["f32", "f64"], biased = [false, true] }
        scalar = [{ name = "alpha", dtype = "f32", value = 1.5 }]
        tensor = [
          { name = "x", dtype = "T", shape = ["M", 4], strided = true, fill = "normal" },
          { name = "bias", dtype = "T", shape = [4], when = "biased", fill = "normal" },
          { name = "y", dtype = "T", shape = ["M", 4], output = true },
        ]
        reference.python = "reference.py:forward"
        inputs.ones.python = "reference.py:ones"
    """,
    "family.toml": """
        name = "axpb"
        op = "axpb"
        backend = "cpu"
        source = "kernel.cpp"
        step = [{ kernel = "axpb", items = "4 * M", args = ["x", "x.stride(0)", "bias", "y", "M", "alpha"] }]
    """,
    "kernel.cpp": """
        TB_KERNEL(axpb, const T* x, int stride, const T* bias, T* y, int m, float alpha) {
          TB_FOR_EACH(i, 4 * m) y[i] = alpha * x[i / 4 * stride + i % 4] + (biased ? bias[i % 4] : 0);
        }
    """,
    "reference.py": """
import numpy
def forward(x, alpha, bias=None, **_): return {"y": alpha * x + (0 if bias is None else bias)}
def ones(M, **_): return {"x": numpy.ones((M, 4))}
""",
}
TRAITS = {"biased": True, "T": torch.float64}
PLAIN = tilebook.Options(cache="warm", inputs="ones")
BIASED = tilebook.Options(cache="warm", traits=TRAITS)


def setUpModule():
    Path("axpb").mkdir()
    for name, text in FILES.items():
        Path("axpb", name).write_text(text)
    options = {"kernels": "axpb", "device": "cpu", "cache": "warm", "quiet": True}
    tilebook.sweep("axpb", [(8,)], inputs="ones", **options)
    tilebook.sweep("axpb", [(8,)], traits=TRAITS, **options)


def view(tensor):
    return tilebook.Tensor(tensor.data_ptr(), "f32", tensor.shape, tensor.stride())


class Calls(unittest.TestCase):
    def test_looks_up(self):
        book = tilebook.Book()
        plain, biased = (book.table("axpb", "cpu", options) for options in (PLAIN, BIASED))
        self.assertEqual((plain.traits, plain.inputs), ({"T": "f32", "biased": False}, "ones"))
        self.assertEqual((biased.traits, biased.inputs), ({"T": "f64", "biased": True}, ""))
        (row,) = tilebook.winners(traits=TRAITS)
        self.assertEqual(biased.best((8,)).time_us, row["time_us"])
        untuned = tilebook.Options(cache="warm", traits={"T": "f64"})
        self.assertRaises(tilebook.NotInBook, book.table, "axpb", "cpu", untuned)
        self.assertRaisesRegex(tilebook.Error, "comma", tilebook.Options, traits={"T": "f64,biased=true"})
        self.assertRaisesRegex(
            tilebook.Error,
            "f16",
            tilebook.sweep,
            "axpb",
            ["8"],
            traits={"T": "f16"},
            kernels="axpb",
            quiet=True,
        )

    def test_launches_on_addresses(self):
        launcher = tilebook.Launcher(tilebook.Book(), "axpb", "cpu", PLAIN)
        self.assertEqual(launcher.scalars, {"alpha": "f32"})
        self.assertEqual(
            [(spec.name, spec.strided) for spec in launcher.tensors((3,))], [("x", True), ("y", False)]
        )
        (x, other), y = torch.randn(2, 3, 12)[..., :4], torch.empty(3, 4)
        tensors = {"x": view(x), "y": view(y)}
        launcher.launch((3,), None, tensors, scalars={"alpha": 2})
        self.assertTrue(torch.equal(y, 2 * x))
        self.assertRaisesRegex(tilebook.Error, "alpha", launcher.launch, (3,), None, tensors)
        call = launcher.bind((3,), None, tensors)
        del launcher
        call([other.data_ptr(), y.data_ptr()], [0.5])
        self.assertTrue(torch.equal(y, other / 2))
        self.assertRaisesRegex(tilebook.Error, "aligned", call, [x.data_ptr() + 4, y.data_ptr()], [0.5])
        self.assertRaisesRegex(tilebook.Error, "expected 2", call, [x.data_ptr()], [0.5])

    def test_runs_on_tensors(self):
        plain, biased = (Kernel(tilebook.Book(), "axpb", "cpu", each).pack((8,)) for each in (PLAIN, BIASED))
        self.assertNotEqual(plain.kernel.name, biased.kernel.name)
        compiled = torch.compile(lambda x, b, a: biased(x, b, alpha=a), backend="aot_eager", fullgraph=True)
        bias = torch.randn(4).double()
        for width, alpha in ((4, 2.0), (8, 2.0), (8, -0.5)):
            x = torch.randn(5, width).double()[:, :4]
            torch.testing.assert_close(biased(x, bias, alpha=alpha), alpha * x + bias)
            torch.testing.assert_close(compiled(x, bias, alpha), alpha * x + bias)
            torch.testing.assert_close(plain(x.float(), bias=None, alpha=alpha), alpha * x.float())
        self.assertRaisesRegex(tilebook.Error, "inputs are x, bias, and the scalars alpha", biased, x, bias)
        y = biased(x.requires_grad_(), bias, alpha=1.0)
        self.assertRaisesRegex(tilebook.Error, "no gradient", y.sum().backward)


if __name__ == "__main__":
    unittest.main()

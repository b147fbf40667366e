"""PyTorch tensors, through the package and through the export. delivery_test.cpp runs it beside a book of scale_rows."""

import runpy
import subprocess
import unittest

import tilebook
import torch
from tilebook._tuning import _tuner
from tilebook.pytorch import Kernel

W = torch.arange(16.0)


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

    def test_export(self):
        subprocess.run(
            [_tuner(), "export", "--format", "torch", "--device", "cpu", "--out", "scale.py"], check=True
        )
        layer = runpy.run_path("scale.py")["Layer"](N=16, w=W)
        self.assert_right(layer)
        self.assertRaisesRegex(ValueError, "contiguous", layer, torch.ones(16, 16).T)


if __name__ == "__main__":
    unittest.main()

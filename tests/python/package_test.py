"""The Python package without PyTorch. delivery_test.cpp runs it in a folder with a book of scale_rows."""

import ctypes
import multiprocessing
import os
import unittest
from pathlib import Path
from unittest import mock

import tilebook


def tensor(array, *shape):
    return tilebook.Tensor(ctypes.addressof(array), "f32", shape)


TABLES = []


def look_up(m):
    """The table stays open until the pool ends its worker, with no exit handlers."""
    TABLES.append(tilebook.Book().table("scale_rows", "cpu"))
    for _ in range(m):
        TABLES[-1].best((m, 16))


class Package(unittest.TestCase):
    def test_looks_up(self):
        book = tilebook.Book()
        self.assertEqual((book.ops(), book.devices()), (["scale_rows"], [tilebook.local_devices()[-1].name]))
        table = book.table("scale_rows", "cpu")
        del book
        self.assertEqual((table.dims, table.layout), (("M", "N"), "reversed"))
        choice = table.best((64, 16))
        self.assertEqual(
            (choice.params, choice.time_us, choice.exact), ({"ROWS": 8, "MODE": "whole"}, 64, True)
        )
        self.assertFalse(table.best((63, 16)).exact)
        self.assertIsNone(table.best((64, 15)))
        self.assertRaises(tilebook.Error, table.best, (2**64 + 64, 16))
        self.assertIsNone(
            tilebook.Book().table("scale_rows", "cpu", tilebook.Options(exact_only=True)).best((63, 16))
        )
        self.assertRaises(tilebook.NotInBook, tilebook.Book().table, "scale_rows", "Other")
        self.assertRaisesRegex(tilebook.Error, "not a Tilebook book", tilebook.Book, __file__)

    def assert_shipped(self, op, layers, tokens):
        table = tilebook.Book.shipped().table(op, "NVIDIA H100 80GB HBM3 (132 SMs)")
        for shape in [(m, *layer) for layer in layers for m in tokens]:
            choice = table.best(shape)
            self.assertEqual((choice.exact, choice.origin), (True, "shipped"), shape)

    def test_the_shipped_book_has_two_models_layers(self):
        powers = [1 << i for i in range(13)]
        self.assert_shipped(
            "nvfp4_linear", [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)], powers
        )
        self.assert_shipped("mxfp4_linear", [(5760, 2880), (2880, 2880)], powers)

    def test_the_shipped_book_has_a_small_model_and_both_formats_of_two_larger_ones(self):
        larger = [(6144, 4096), (4096, 14336), (10240, 5120), (5120, 25600)]
        self.assert_shipped("nvfp4_linear", [*larger, (6144, 2560), (2560, 9728)], (1, 16, 2048))
        self.assert_shipped("mxfp4_linear", larger, (1, 16, 2048))

    def test_the_shipped_book_has_narrow_layers_in_both_formats(self):
        for op in ("mxfp4_linear", "nvfp4_linear"):
            self.assert_shipped(op, [(2048, 2048), (2048, 8192), (4096, 1024), (1024, 3072)], (1, 24, 4096))

    def test_the_shipped_book_has_three_models_experts(self):
        for op, activation, sizes in (
            ("mxfp4_experts", "gpt_oss", (32, 4, 2880, 2880)),
            ("mxfp4_experts", "gpt_oss", (128, 4, 2880, 2880)),
            ("nvfp4_experts", "silu", (128, 8, 2048, 768)),
        ):
            options = tilebook.Options(traits={"activation": activation})
            table = tilebook.Book.shipped().table(op, "NVIDIA H100 80GB HBM3 (132 SMs)", options)
            for m in (1, 3, 8, 100, 4096, 16384):
                self.assertEqual(table.best((m, *sizes)).exact, m in (1, 8, 4096), (m, sizes))

    def test_launches(self):
        launcher = tilebook.Launcher(tilebook.Book(), "scale_rows", "cpu")
        roles = {spec.name: spec.role for spec in launcher.tensors((3, 16))}
        self.assertEqual(roles, {"x": "input", "y": "output", "turned": "weight", "w": "plain"})
        x, y = ((ctypes.c_float * 48)(*range(48)) for _ in range(2))
        w = (ctypes.c_float * 16)(*range(16))
        weights = launcher.pack((3, 16), {"w": tensor(w, 16)})
        scratch = ctypes.create_string_buffer(launcher.prepare((3, 16)))
        tensors = {"x": tensor(x, 3, 16), "y": tensor(y, 3, 16)}
        launcher.launch((3, 16), weights, tensors, (ctypes.addressof(scratch), len(scratch)))
        self.assertEqual(y[:], [i * (i % 16) for i in range(48)])
        self.assertRaisesRegex(tilebook.Error, "workspace", launcher.launch, (3, 16), weights, tensors)

    def test_each_launch_of_a_bound_guess_is_a_miss(self):
        with mock.patch.dict(os.environ, TILEBOOK_MISSES="bound.tsv"):
            launcher = tilebook.Launcher(tilebook.Book(), "scale_rows", "cpu")
        x, y, w = ((ctypes.c_float * size)() for size in (48, 48, 16))
        weights = launcher.pack((3, 16), {"w": tensor(w, 16)})
        call = launcher.bind((3, 16), weights, {"x": tensor(x, 3, 16), "y": tensor(y, 3, 16)})
        scratch = launcher.upload(0, call.workspace_bytes)
        for _ in range(5):
            call([ctypes.addressof(x), ctypes.addressof(y)], workspace=scratch.address)
        del launcher, weights, call
        rows = [row.split("\t") for row in Path("bound.tsv").read_text().splitlines()[1:]]
        self.assertEqual(sum(int(count) for count, _, shape, *_ in rows if shape == "3x16"), 5)

    def test_a_pools_workers_keep_their_misses(self):
        forking = multiprocessing.get_context("fork")
        with mock.patch.dict(os.environ, TILEBOOK_MISSES="misses.tsv"), forking.Pool(2) as pool:
            pool.map(look_up, (3, 5, 5, 7))
        counts = {}
        for row in Path("misses.tsv").read_text().split("\n")[1:]:
            if row:
                count, _, shape, *_ = row.split("\t")
                counts[shape] = counts.get(shape, 0) + int(count)
        self.assertEqual(counts, {"3x16": 3, "5x16": 10, "7x16": 7})

    def test_sweeps_and_reads_rows(self):
        book = "odd ?#% name.db"
        options = {
            "db": book,
            "kernels": Path(__file__).parents[1] / "support/kernels",
            "device": "cpu",
            "cache": "warm",
            "quiet": True,
        }
        (row,) = tilebook.sweep("scale_rows", [(3, 16)], **options)
        (winner,) = tilebook.winners(book, shape="3x16")
        self.assertEqual(row["params"], winner["params"])
        self.assertIn(winner["id"], [each["id"] for each in tilebook.results(book, status="ok")])
        self.assertEqual(tilebook.results(book, shape="' OR 1 --"), [])
        self.assertRaisesRegex(tilebook.Error, "no column", tilebook.results, book, colour="red")
        self.assertRaisesRegex(tilebook.Error, "N % 4", tilebook.sweep, "scale_rows", ["3x15"], **options)


if __name__ == "__main__":
    unittest.main()

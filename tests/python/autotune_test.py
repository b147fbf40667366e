"""`tilebook.autotune` on a GPU. triton_test.cpp runs it."""

import importlib
import os
import subprocess
import sys
import tempfile
import unittest
import warnings
from pathlib import Path
from unittest import mock

import tilebook
import torch
import triton
import triton.language as tl
from tilebook._tuning import run_tuner

sys.path.insert(0, str(Path(__file__).parents[2] / "examples/triton"))

RIGHT, WRONG, STRAY, ILLEGAL, IDLE = range(5)


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr, FAULT: tl.constexpr = 0):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < n
    if FAULT == 3:
        places = places.to(tl.int64) + (1 << 40)
    result = tl.load(x + places, inside)
    if FAULT != 1:
        result += tl.load(y + places, inside)
    if FAULT == 2:
        tl.store(out + places, result)
    else:
        tl.store(out + places, result, inside & ((FAULT != 4) | (places == 0)))


def tuned_add(faults=(RIGHT,) * 3, **options):
    configs = [triton.Config({"BLOCK": 128 << i % 4, "FAULT": fault}) for i, fault in enumerate(faults)]
    return tilebook.autotune(configs, ["n"], **options)(add)


def call(kernel, x, y, out):
    kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, y, out=out, n=len(x))
    return out


def right(x, y):
    return {"out": x + y}


def no_sweep():
    return mock.patch("tilebook._autotune.kernel.sweep_call", side_effect=AssertionError("it swept"))


class Case(unittest.TestCase):
    def setUp(self):
        self.book = tempfile.mkdtemp(dir=".") + "/book.db"
        self.enterContext(mock.patch.dict(os.environ, TILEBOOK_DB=self.book))
        self.x, self.y = torch.randn(2, 100_001, device="cuda").clone()

    def check(self, kernel, x=None, y=None):
        x, y = self.x if x is None else x, self.y if y is None else y
        torch.testing.assert_close(call(kernel, x, y, x + y + 1), x + y)

    def statuses(self):
        return {row["params"]["FAULT"]: row["status"] for row in tilebook.results(self.book, latest=1)}


class Faults(Case):
    def plant(self, faults, **options):
        kernel = tuned_add(faults, **options)
        with self.assertWarnsRegex(UserWarning, "4 configuration"):
            call(kernel, self.x, self.y, self.x + self.y)  # a configuration that leaves this alone is wrong
        self.check(kernel)
        self.assertEqual(
            self.statuses(), {RIGHT: "ok", WRONG: "wrong", STRAY: "wrong", ILLEGAL: "crash", IDLE: "wrong"}
        )
        return tilebook.winners(self.book)[0]["family"]

    def test_none_wins_against_a_reference(self):
        self.assertEqual(self.plant([ILLEGAL, WRONG, RIGHT, STRAY, IDLE], reference=right), "add_verified")

    def test_none_wins_from_the_start_of_the_list(self):
        self.assertEqual(self.plant([ILLEGAL, STRAY, WRONG, IDLE, RIGHT, RIGHT]), "add_agreed")

    def test_none_wins_from_its_end(self):
        self.assertEqual(self.plant([RIGHT, RIGHT, IDLE, WRONG, STRAY, ILLEGAL]), "add_agreed")


class Disputes(Case):
    def test_a_tie_is_an_error(self):
        with self.assertRaisesRegex(tilebook.Error, "disagree, with 1 on each side"):
            self.check(tuned_add([WRONG, RIGHT]))
        self.assertFalse(os.path.exists(self.book))

    def test_a_lone_configuration_is_unchecked(self):
        self.check(tuned_add([RIGHT]))
        self.assertEqual(tilebook.winners(self.book)[0]["family"], "add_unchecked")

    def test_a_reference_can_fail_them_all(self):
        with self.assertRaisesRegex(tilebook.Error, "no configuration of add.* is right"):
            self.check(tuned_add([WRONG, WRONG], reference=right), self.x.clone(), self.y.clone())


class Life(Case):
    def test_the_book_serves_until_an_edit(self):
        self.check(tuned_add())
        with no_sweep():
            self.check(tuned_add())
            self.check(tuned_add(), torch.randn(100_004, device="cuda")[3:])  # not aligned
            with mock.patch.dict(os.environ, TILEBOOK_TUNE="0", TILEBOOK_MISSES="misses.tsv"):
                kernel = tuned_add()
                self.check(kernel, self.x[:77], self.y[:77])
            self.assertRaisesRegex(AssertionError, "it swept", self.check, tuned_add([RIGHT] * 4))
        self.assertEqual(
            kernel.best_config.kwargs["BLOCK"], tilebook.winners(self.book)[0]["params"]["BLOCK"]
        )
        self.assertIn("\t77\t", Path("misses.tsv").read_text())
        self.assertIn("add_agreed", run_tuner("report", {"db": self.book, "markdown": "-"}, True))
        run_tuner("sweep", {"db": self.book, "recheck": True}, True)

    def test_processes_share_a_book(self):
        code = "import autotune_test as t, sys, torch; t.call(t.tuned_add(), *torch.ones(3, int(sys.argv[1]), device='cuda'))"
        variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path])}
        running = [
            subprocess.Popen([sys.executable, "-c", code, n], env=variables) for n in ("5", "5", "999")
        ]
        self.assertEqual([each.wait() for each in running], [0, 0, 0])
        self.assertEqual(sorted(row["shape"] for row in tilebook.winners(self.book)), ["5", "999"])


class Graphs(Case):
    def test_graphs_and_torch_compile(self):
        kernel, out = tuned_add(), torch.empty_like(self.x)
        self.check(kernel)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            call(kernel, self.x, self.y, out)
            self.assertRaisesRegex(tilebook.Error, "before capturing", call, kernel, self.x[:9], self.y, out)
        self.x += 1
        graph.replay()
        torch.testing.assert_close(out, self.x + self.y)

        kernel = tuned_add()
        compiled = torch.compile(lambda x, y: call(kernel, x, y, torch.empty_like(x)) * 2, fullgraph=True)
        with no_sweep():
            torch.testing.assert_close(compiled(self.x, self.y), 2 * out)


@triton.jit(do_not_specialize=["n"])
def total(x, order, bias, sums, n, HAS_BIAS: tl.constexpr, PARTS: tl.constexpr):
    places = tl.arange(0, 64)
    found = tl.zeros((64,), tl.float32)
    for row in range(tl.program_id(0), n, PARTS):
        found += tl.load(x + tl.load(order + row) * 64 + places)
        if HAS_BIAS:
            found += tl.load(bias + places)
    if PARTS == 1:
        tl.store(sums + places, found)
    else:
        tl.atomic_add(sums + places, found)


class Arguments(Case):
    def test_tensors_that_alias_are_changed_once(self):
        whole = torch.randn(3000, device="cuda")
        before = whole.clone()
        call(tuned_add(), whole[1:1001], whole[1003:2003], whole[1:1001])
        before[1:1001] += before[1003:2003]
        torch.testing.assert_close(whole, before)

    def test_a_kernel_may_go_beyond_its_view(self):
        x, y, out = self.x.clone(), self.y.clone(), torch.zeros_like(self.x)
        tuned_add()[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x[:1], y[:1], out[:1], len(x))
        torch.testing.assert_close(out, x + y)

    def test_hooks_heuristics_indices_and_none(self):
        configs = [triton.Config({"PARTS": 1})]
        configs += [
            triton.Config({"PARTS": parts}, pre_hook=lambda args: args["sums"].zero_()) for parts in (4, 16)
        ]
        inner = triton.heuristics({"HAS_BIAS": lambda args: args["bias"] is not None})(total)
        kernel = tilebook.autotune(configs, key=[], restore_value=["sums"], cache_results=True)(inner)
        x = torch.randn(500, 64, device="cuda")
        for n in (500, 123):
            order, sums = torch.randperm(500, device="cuda")[:n], torch.ones(64, device="cuda")
            kernel[lambda meta: (meta["PARTS"],)](x, order, None, sums, n)
            torch.testing.assert_close(sums, x[order].sum(0), rtol=1e-4, atol=1e-3)
        self.assertEqual(len(tilebook.results(self.book, latest=1, status="ok")), 3)


class Examples(Case):
    def test_every_configuration_is_right(self):
        for name in ("gemm", "softmax", "layer_norm", "causal_attention"):
            with self.subTest(name), warnings.catch_warnings():
                warnings.simplefilter("error", UserWarning)
                run, expected = importlib.import_module(name).example(1000)
                torch.testing.assert_close(run(), expected, rtol=1e-2, atol=expected.std().item() / 50)


if __name__ == "__main__":
    unittest.main()

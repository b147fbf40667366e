"""All of `tilebook.autotune` that needs no GPU. A stand-in takes the place of Triton's driver, and of the sweep."""

import importlib
import json
import os
import tempfile
import types
import unittest
from pathlib import Path
from unittest import mock

import numpy
import tilebook
import torch
import triton
import triton.language as tl
from autotune_test import ILLEGAL, RIGHT, STRAY, WRONG, add, call, right, total, tuned_add
from tilebook._autotune import sweep
from tilebook._autotune.forks import run_in_forks
from tilebook._tuning import run_tuner
from triton.backends.compiler import GPUTarget

LAUNCHES = []


class Driver:
    utils = types.SimpleNamespace(
        get_device_properties=lambda _: {"max_shared_mem": 232448},
        load_binary=lambda name, binary, *_: (1, hash(binary), 32, 0, 1024),
    )
    get_current_device = get_current_stream = staticmethod(lambda *_: 0)
    get_current_target = staticmethod(lambda: GPUTarget("cuda", 90, 32))
    launcher_cls = staticmethod(lambda *_: lambda *args: LAUNCHES.append((args[:3], args[4], args[9:])))


triton.runtime.driver.set_active(Driver())
mock.patch(
    "tilebook._autotune.book.local_devices", lambda: [tilebook.Device("cuda:0", "GPU", "sm_90a")]
).start()


class Captured(Exception):
    pass


def capture(launch):
    """The files that a first call gives the sweep, and what `tuner compile` makes of them."""

    def look(op, shapes, kernels, **_):
        options = {"op": op, "shape": shapes[0], "kernels": kernels, "arch": "sm_90a", "json": True}
        found = types.SimpleNamespace(rows=json.loads(run_tuner("compile", options, True)))
        found.op = Path(kernels, "op.toml").read_text()
        found.arrays = {file.stem: numpy.load(file) for file in kernels.glob("*.npy")}
        found.built = list(json.loads(Path(kernels, "compiled.json").read_text())["variants"].values())
        raise Captured(found)

    try:
        with mock.patch.object(sweep, "sweep", look):
            launch()
    except Captured as captured:
        return captured.args[0]
    raise AssertionError("it did not sweep")


@triton.jit
def from_table(table, BLOCK: tl.constexpr):
    tl.store(tl.load(table).to(tl.pointer_type(tl.float32)) + tl.arange(0, BLOCK), 1.0)


@triton.jit
def awkward(seed, config, device, true, true_dtype, min, ceil_div, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(
        seed + i, tl.load(config + i) + tl.load(device + i) + tl.load(true + i) + tl.load(true_dtype + i)
    )


class Capturing(unittest.TestCase):
    def test_names_do_not_collide(self):
        configs = [triton.Config({"BLOCK": 8}), triton.Config({"BLOCK": 8}, pre_hook=lambda _: None)]
        kernel = tilebook.autotune(configs, ["min", "ceil_div", "BLOCK", "num_warps", "absent"])(awkward)
        found = capture(lambda: kernel[1,](*(torch.ones(8) for _ in range(5)), 8, -1))
        self.assertEqual([row["status"] for row in found.rows], ["ok", "ok"])

    def test_an_output_is_poisoned_and_the_caller_keeps_it(self):
        x, y, out = (torch.randn(100) for _ in range(3))
        before = out.clone()
        found = capture(lambda: call(tuned_add([RIGHT, WRONG], reference=right), x, y, out))
        self.assertEqual([row["status"] for row in found.rows], ["ok", "ok"])  # of the four combinations
        self.assertTrue(numpy.isnan(found.arrays["out"]).all())
        numpy.testing.assert_array_equal(found.arrays["out.answer"], x + y)
        self.assertEqual(found.op.count("output = true"), 1)
        self.assertTrue(torch.equal(out, before))

    def test_views_overlap_and_are_aligned_as_they_were(self):
        whole = torch.randn(300)
        found = capture(lambda: call(tuned_add([RIGHT]), whole[1:101], whole[203:], whole[1:101]))
        places = [(arg["tensor"], arg["offset"]) for arg in found.built[0]["launch"]["args"][:3]]
        self.assertEqual(places, [("x", 4), ("y", 12), ("x", 4)])
        numpy.testing.assert_array_equal(found.arrays["x"][1:], whole[1:101])  # it is read too

    def test_a_hook_that_clears_is_a_step(self):
        configs = [
            triton.Config({"PARTS": 1}),
            triton.Config({"PARTS": 4}, pre_hook=lambda args: args["sums"].zero_()),
        ]
        kernel = tilebook.autotune(configs, [])(triton.heuristics({"HAS_BIAS": lambda args: False})(total))
        args = torch.randn(9, 64), torch.arange(9), None, torch.ones(64), 9
        found = capture(lambda: kernel[lambda meta: (meta["PARTS"],)](*args))
        launches = [(each["launch"]["grid"][0], each["launch"]["clear"]) for each in found.built]
        self.assertEqual(launches, [(1, []), (4, ["sums"])])
        self.assertTrue(numpy.isnan(found.arrays["sums"]).all())

    def test_the_examples_reach_the_tuner(self):
        written = {
            "gemm": [0, 0, 1],
            "softmax": [0, 1],
            "layer_norm": [0, 0, 0, 1, 1],
            "causal_attention": [0, 0, 0, 1],
        }
        for name, expected in written.items():
            with self.subTest(name):
                module = importlib.import_module(name)
                module.kernel.configs = module.kernel.configs[:1]
                found = capture(module.example(128, "cpu")[0])
                self.assertEqual([row["status"] for row in found.rows], ["ok"])
                self.assertEqual([int(writes) for _, writes in found.built[0]["accesses"]], expected)

    def test_what_it_cannot_take_is_named(self):
        x = torch.ones(8)
        for complaint, launch in {
            "a table of addresses": lambda: tilebook.autotune([triton.Config({"BLOCK": 8})], [])(from_table)[
                1,
            ](x.long()),
            "not above a Autotuner": lambda: tilebook.autotune([], [])(triton.autotune([], [])(add)),
            "raised ZeroDivisionError": lambda: call(
                tuned_add([RIGHT], reference=lambda: 1 / 0), x, x + 1, x + 2
            ),
            r"has the shape \[7\]": lambda: call(
                tuned_add([RIGHT], reference=lambda x: x[1:]), x, x + 1, x + 2
            ),
            "writes out, so": lambda: call(tuned_add([RIGHT], reference=dict_of_nothing), x, x + 1, x + 2),
        }.items():
            self.assertRaisesRegex(tilebook.Error, complaint, launch)

    def test_a_compiler_that_crashes_costs_one_job(self):
        with tempfile.TemporaryDirectory() as folder:
            found = run_in_forks(40, lambda i: i if i % 2 else os._exit(1), Path(folder))
        self.assertEqual(found, [i if i % 2 else None for i in range(40)])


def dict_of_nothing():
    return {}


class Agreeing(unittest.TestCase):
    """A made-up sweep: each configuration gives the answer of its FAULT."""

    def decide(self, faults):
        def run(_, suffix, standard):
            if faults[standard] == ILLEGAL:
                raise tilebook.Error("making the inputs and the reference's answer: an illegal address")
            agrees = [fault == faults[standard] != STRAY for fault in faults]
            status = [
                "crash" if fault == ILLEGAL else "ok" if ok else "wrong" for fault, ok in zip(faults, agrees)
            ]
            return sweep.Try(
                suffix, standard, {i: {"status": each, "message": ""} for i, each in enumerate(status)}
            )

        with mock.patch.object(sweep.Sweeper, "run", run):
            entry = types.SimpleNamespace(title="k", configs=faults)
            tried = sweep.Sweeper(entry, Path()).against_each_other(list(range(len(faults))))
        return faults[tried.winner], tried.book

    def test_the_largest_group_wins_in_any_order(self):
        faults = [RIGHT, RIGHT, WRONG, STRAY, STRAY, STRAY, ILLEGAL]
        random = numpy.random.default_rng(1)
        for _ in range(100):
            self.assertEqual(self.decide(list(random.permutation(faults))), (RIGHT, "_agreed"))

    def test_ties_and_lone_configurations(self):
        self.assertRaisesRegex(
            tilebook.Error, "2 on each side", self.decide, [RIGHT, WRONG, WRONG, RIGHT, ILLEGAL]
        )
        self.assertRaisesRegex(
            tilebook.Error, "no configuration of k is right", self.decide, [ILLEGAL, STRAY]
        )
        self.assertEqual(self.decide([STRAY, RIGHT, ILLEGAL]), (RIGHT, "_unchecked"))


class Launching(unittest.TestCase):
    def setUp(self):
        patch = mock.patch(
            "tilebook._autotune.kernel.sweep_call", side_effect=lambda entry, *_: entry.configs[-1]
        )
        self.sweeps = patch.start()
        self.addCleanup(patch.stop)

    def test_later_calls_launch_what_triton_would(self):
        kernel, whole = tuned_add([RIGHT] * 2), torch.ones(1100)
        for x in (whole[:1024], whole[:1024], whole[1:1025], whole[1:1025], whole[4:1028]):
            call(kernel, x, x, x)
            add[4,](x, x, x, 1024, **kernel.best_config.all_kwargs())
            self.assertEqual(LAUNCHES[-2], LAUNCHES[-1])
        self.assertEqual(len({function for _, function, _ in LAUNCHES[-10:]}), 2)
        self.assertEqual(self.sweeps.call_count, 1)
        call(kernel, *torch.ones(3, 1024).half())
        self.assertEqual(self.sweeps.call_count, 2)

    def test_torch_compile_sees_a_plain_launch_of_the_winner(self):
        kernel, x, graphs = tuned_add([RIGHT] * 2), torch.ones(1024), []
        call(kernel, x, x, x)

        def backend(graph, _):
            graphs.append(graph.code)
            return lambda *_: (x,)

        with mock.patch("torch.utils._triton.has_triton", lambda: True):
            torch.compile(
                lambda x: call(kernel, x, x, x.clone()), backend=backend, fullgraph=True, dynamic=True
            )(x)
        self.assertIn("triton_kernel_wrapper_mutation", graphs[0])
        self.assertIn("grid = [(4, 1, 1)]", graphs[0])  # with its BLOCK of 256


if __name__ == "__main__":
    unittest.main(defaultTest=["Capturing", "Agreeing", "Launching"])

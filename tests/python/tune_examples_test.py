"""The examples of `tilebook.tune`, as they are and with planted faults. python_test.cpp runs one class at a time."""

import json
import runpy
import shutil
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import tilebook
from tilebook._tuning import run_tuner

EXAMPLES = Path(__file__).parents[2] / "examples"

FAULTS = {
    "a stride ignored": ("rmsnorm", ("row * x_stride", "row * columns")),
    "eps baked in": ("rmsnorm", ("columns + eps", "columns + 1e-6F")),
    "a trait ignored": ("attention", ("(CAUSAL && start + j > row)", "false")),
    "a scale baked in": ("attention", (") * scale;", ") * 0.125F;")),
}
SMALL = {"rmsnorm": ("2048, 6144", "3, 4104"), "attention": ("16, 1000, 64", "2, 37, 64")}


def run_example(name, *edits):
    """Runs a copy, in which each edit replaces a text in one of the two files."""
    folder = Path(tempfile.mkdtemp(dir="."), name)
    shutil.copytree(EXAMPLES / name, folder)
    for old, new in edits:
        (file,) = [each for each in folder.glob(f"{name}.*") if old in each.read_text()]
        file.write_text(file.read_text().replace(old, new))
    return runpy.run_path(str(folder / f"{name}.py"))


class OnTheGpu(unittest.TestCase):
    def test_every_variant_is_right(self):
        for name in SMALL:
            self.assertEqual({row["status"] for row in run_example(name)[name].results}, {"ok"})

    def test_planted_faults_are_caught(self):
        for fault, (name, edit) in FAULTS.items():
            with self.subTest(fault), self.assertRaisesRegex(tilebook.Error, r"is right \(18 wrong\)"):
                run_example(name, SMALL[name], edit)


class Checked(Exception):
    """Ends an example after its first call of `tune`, with the statuses of the variants."""


def check_on_the_model(op, kernels, **_):
    shape = Path(kernels, "op.toml").read_text().rpartition('["')[2].partition('"')[0]  # that of its suite
    options = {
        "op": op,
        "kernels": kernels,
        "shape": shape,
        "device": "model:sm_90a",
        "sample": 1,
        "json": True,
    }
    raise Checked([row["status"] for row in json.loads(run_tuner("check", options, quiet=True))])


class OnTheModel(unittest.TestCase):
    """The files that `tune` writes for the examples go to the instruction model, in place of a sweep."""

    def statuses(self, name, *edits):
        with (
            mock.patch("tilebook._tune.steps.choose_device"),
            mock.patch("tilebook._tune.steps.sweep", check_on_the_model),
            self.assertRaises(Checked) as checked,
        ):
            run_example(name, SMALL[name], ('device="cuda"', 'device="cpu"'), *edits)
        return checked.exception.args[0]

    def test_the_kernels_are_right(self):
        for name in SMALL:
            self.assertEqual(self.statuses(name), ["ok"], name)
            self.assertLess(len((EXAMPLES / name / f"{name}.py").read_text().splitlines()), 40)

    def test_planted_faults_are_caught(self):
        for fault, (name, edit) in FAULTS.items():
            self.assertEqual(self.statuses(name, edit), ["wrong"], fault)


if __name__ == "__main__":
    unittest.main()

"""`tilebook.tune`, on the device that the first argument names. python_test.cpp runs it."""

import contextlib
import gc
import io
import json
import subprocess
import sys
import tempfile
import types
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import tilebook
import torch
from tilebook._tuning import _tuner

DEVICE = sys.argv.pop(1)
LANGUAGE, SUFFIX = ("cpp", ".cpp") if DEVICE == "cpu" else ("cuda", ".cu")
COMMON = {"device": DEVICE, "cache": "warm", "quiet": True}

SCALE = """
TB_KERNEL(scale, const float* x, float* y, float alpha, int n) {
  TB_FOR_EACH(tile, n / TILE) for (int i = 0; i < TILE; ++i) y[tile * TILE + i] = alpha * x[tile * TILE + i];
}
"""

# y = x * alpha / (x * x + eps), with zeros above the diagonal if LOWER. Each FAULT but one is a mistake.
ROWS = """
TB_KERNEL(rows, const T* x, int stride, T* y, int m, int n, float alpha, float eps) {
  if (FAULT == "stride") stride = n;
  if (FAULT == "alpha") alpha = 2;
  if (FAULT == "eps") eps = 1e-9F;
  TB_FOR_EACH(i, m * n) {
    const T value = x[i / n * stride + i % n];
    const bool hidden = LOWER && !(FAULT == "trait") && i % n > i / n;
    y[i] = hidden ? 0 : value * alpha / (value * value + eps);
  }
}
"""


def scale(x, source=SCALE, **changes):
    given = {
        "args": {"x": x, "y": x * 0, "alpha": 2.0, "n": len(x)},
        "outputs": ["y"],
        "axes": {"TILE": [4]},
        "require": ["n % TILE == 0"],
        "family": {"items": "n // TILE"},
        "reference": lambda x, alpha, **_: {"y": alpha * x},
        "language": LANGUAGE if isinstance(source, str) else None,
    }
    return tilebook.tune(source, kernel="scale", **(COMMON | given | changes))


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).uniform(1, 2, shape).astype(dtype)


def statuses(tuned, axis):
    return {row["params"][axis]: row["status"] for row in tuned.results}


class Scale(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.x, cls.y = numbers(64), np.full(64, 7, np.float32)
        cls.args = {"x": cls.x, "y": cls.y, "alpha": 2.0, "n": 64}
        cls.tuned = scale(cls.x, args=cls.args, axes={"TILE": [4, 5, 16]})

    def test_the_results(self):
        self.assertEqual(statuses(self.tuned, "TILE"), {4: "ok", 16: "ok"})
        best = self.tuned.results[0]
        self.assertEqual((best["params"], best["time_us"]), (self.tuned.params, self.tuned.time_us))
        self.assertEqual([row["shape"] for row in tilebook.winners(op=self.tuned.op)], ["64"])
        np.testing.assert_array_equal([self.x, self.y], [numbers(64), np.full(64, 7)])

    def test_launches_on_arrays_and_tensors_of_any_alignment(self):
        memory = np.zeros(66, np.float32)
        for y in (np.zeros(64, np.float32), memory[1:65]):
            self.tuned(x=self.x + 1, y=y, alpha=3.0, n=64)
            np.testing.assert_array_equal(y, 3 * (self.x + 1))
        self.assertEqual((memory[0], memory[65]), (0, 0))
        x, y = torch.randn(2, 64, device=DEVICE)
        self.tuned(x, y)
        self.assertTrue(torch.equal(y, 2 * x))

    def test_refuses_a_call_that_was_not_tuned(self):
        fixed = self.y.copy()
        fixed.flags.writeable = False
        for change, cause in (
            ({"n": 128}, "tuned for n = 64"),
            ({"x": numbers(32)}, r"x is f32 \[32\]"),
            ({"x": self.x.astype(np.float64)}, "x is f64"),
            ({"x": numbers(128)[::2]}, r"strides \(2,\)"),
            ({"x": torch.ones(64, device="meta")}, "x is on meta"),
            ({"x": [1.0]}, "x is a list"),
            ({"y": fixed}, "read-only"),
            ({"alpha": "2"}, r"alpha \(f32\)"),
            ({"beta": 1}, "no argument 'beta'"),
        ):
            with self.subTest(cause), self.assertRaisesRegex(tilebook.Error, cause):
                self.tuned(**self.args | change)
        self.assertRaisesRegex(tilebook.Error, "y is missing", self.tuned, self.x)

    def test_saves_files_for_the_command_line(self):
        self.tuned.save("saved")
        self.tuned.save("saved")
        command = (
            f"sweep --kernels saved --op scale --shape 64 --db saved.db --json --device {DEVICE} --cache warm"
        )
        environment = ["env", f"TILEBOOK_PYTHON={sys.executable}"]
        (row,) = json.loads(subprocess.check_output([*environment, _tuner(), *command.split()]))
        self.assertEqual(row["counts"], {"ok": 2})
        edited = Path("saved/kernel" + SUFFIX)
        edited.write_text("// edited")
        self.assertRaisesRegex(tilebook.Error, "exists and differs", self.tuned.save, "saved")
        self.assertEqual(edited.read_text(), "// edited")
        self.tuned.save("saved", overwrite=True)
        self.assertEqual(edited.read_text(), SCALE)

    def test_another_size_leaves_this_one_in_the_book_and_nothing_is_measured_twice(self):
        before = tilebook.results(op=self.tuned.op)
        other = scale(numbers(8))
        self.assertNotEqual(other.op, self.tuned.op)
        again = scale(self.x, axes={"TILE": [4, 5, 16]})
        self.assertEqual((again.op, again.params), (self.tuned.op, self.tuned.params))
        self.assertEqual(tilebook.results(op=self.tuned.op), before)


class Edits(unittest.TestCase):
    def test_the_winner_is_always_of_todays_source_and_axes(self):
        x, y, path = numbers(16), numbers(16), Path("scale" + SUFFIX)
        path.write_text(SCALE)
        self.assertEqual(scale(x, path).params, {"TILE": 4})
        for tile in (16, 4):
            self.assertEqual(statuses(scale(x, path, axes={"TILE": [tile]}), "TILE"), {tile: "ok"})
        path.write_text(SCALE.replace("alpha *", "beta *"))
        self.assertRaisesRegex(tilebook.Error, rf"1 compile_error(.|\n)*{path}.*beta", scale, x, path)
        path.write_text(SCALE)
        with self.assertRaisesRegex(tilebook.Error, r"no variant of scale is right \(1 wrong\)"):
            scale(x, path, reference=lambda x, alpha: -alpha * x)
        scale(x, path)(x, y)
        np.testing.assert_array_equal(y, 2 * x)

    def test_the_captured_data_goes_with_the_result(self):
        with tempfile.TemporaryDirectory() as folder, mock.patch.object(tempfile, "tempdir", folder):
            tuned = scale(numbers(8))
            self.assertEqual(len(list(Path(folder).iterdir())), 1)
            del tuned
            self.assertRaisesRegex(tilebook.Error, "no variant", scale, numbers(8), require=["TILE > n"])
            gc.collect()
            self.assertEqual(list(Path(folder).iterdir()), [])


class Calls(unittest.TestCase):
    def rows(self, x, stride, faults):
        def reference(x, alpha, eps, LOWER):
            y = x * alpha / (x * x + eps)
            return y.tril() if LOWER else y

        m, n = x.shape
        args = {"x": x, "stride": stride, "y": x.new_empty(m, n), "m": m, "n": n, "alpha": 2.0, "eps": 1e-9}
        return tilebook.tune(
            ROWS,
            "rows",
            language=LANGUAGE,
            args=args,
            outputs="y",
            traits={"T": x.dtype, "LOWER": True},
            axes={"FAULT": ["none", *faults]},
            family={"items": "m * n"},
            reference=reference,
            **COMMON,
        )

    def test_planted_faults_are_caught(self):
        faults = ["stride", "trait", "alpha", "eps"]
        x = torch.from_numpy(numbers(6, 8)).to(
            DEVICE
        )  # dense, so that only the sweep's own strides show a fault
        tuned = self.rows(x, "x.stride(0)", faults)
        self.assertEqual(statuses(tuned, "FAULT"), {"none": "ok"} | dict.fromkeys(faults, "wrong"))
        x, y = torch.randn(6, 20, device=DEVICE)[:, 4:12], torch.empty_like(x)
        tuned(x=x, y=y, alpha=3.0, eps=1.0, T=torch.float32)
        torch.testing.assert_close(y, (3 * x / (x * x + 1)).tril())
        self.assertRaisesRegex(tilebook.Error, "tuned for LOWER = True", tuned, x=x, y=y, LOWER=False)

    def test_a_stride_that_is_given_as_a_number_stays_as_it_is(self):
        x = torch.from_numpy(numbers(6, 11, dtype=np.float64)).to(DEVICE)[:, :8]
        tuned = self.rows(x, x.stride(0), ["stride"])
        self.assertEqual(statuses(tuned, "FAULT"), {"none": "ok", "stride": "wrong"})
        tuned(x=x, y=(y := x.new_empty(6, 8)), eps=0.0)
        torch.testing.assert_close(y, (2 / x).tril())
        self.assertRaisesRegex(tilebook.Error, "strides", tuned, x=x.contiguous(), y=y)

    def test_outputs_with_gaps_and_outputs_that_are_read(self):
        source = """
        TB_KERNEL(split, int* even, int* odd) {
          TB_FOR_EACH(i, 8) {
            even[2 * i] += 1;
            if (!(FAULT == "idle")) odd[2 * i] = i;
            if (FAULT == "stray" && i == 3) odd[2 * i + 1] = 0;
          }
        }"""

        def reference(even):
            even += 1
            return {"even": even, "odd": np.arange(8)}

        both = np.stack(
            [np.full(8, 10, np.int32), np.arange(8, dtype=np.int32)], axis=1
        )  # `odd` is right already
        args = {"even": both[:, 0], "odd": both[:, 1]}
        axes = {"FAULT": ["none", "idle", "stray"]}
        given = {"args": args, "outputs": list(args), "axes": axes, "family": {"items": "even.shape[0]"}}
        tuned = tilebook.tune(source, "split", language=LANGUAGE, reference=reference, **given, **COMMON)
        self.assertEqual(statuses(tuned, "FAULT"), {"none": "ok", "idle": "wrong", "stray": "wrong"})
        both[:, 1] = 0
        tuned(**args)
        self.assertEqual(both.tolist(), [[11, i] for i in range(8)])

    def test_numbers_of_every_kind_and_a_null_pointer(self):
        many = {f"i{i}": i + 1 for i in range(9)}
        source = f"""
        #include <tilebook/formats.hpp>
        TB_KERNEL(add, const bool* mask, const float* bias, unsigned short* half, double* sum, bool negate, int zero,
                  int seed, int below, long long wide, double real, {", ".join(f"int {name}" for name in many)}) {{
          TB_FOR_EACH(i, 1) {{
            *sum = (negate ? -1 : 1) * (zero + seed + below + wide + real + {" + ".join(many)}) + (bias ? *bias : 0);
            for (int j = 0; j < 2; ++j) half[j] = tilebook::float_to_bf16(mask[j] ? 0.1F : 3);
          }}
        }}"""

        def reference(mask, bias, negate, **terms):
            self.assertIsNone(bias)
            return {"sum": -sum(terms.values()) if negate else 0, "half": torch.where(mask, 0.1, 3)}

        args = {
            "mask": torch.tensor([True, False]),
            "bias": None,
            "half": torch.zeros(2, dtype=torch.bfloat16),
        }
        args |= {"sum": np.zeros(()), "negate": True, "zero": 0, "seed": 1, "below": -3}
        args |= {"wide": np.int64(2**33), "real": np.float64(0.1), **many}
        given = {"args": args, "outputs": ["sum", "half"], "rtol": {"sum": 1e-14}, "family": {"items": 1}}
        tuned = tilebook.tune(source, "add", language=LANGUAGE, reference=reference, **given, **COMMON)
        tuned(**args | {"real": 0.25})
        self.assertEqual((args["sum"], args["half"][1]), (-(2**33 + 43.25), 3))


class Mistakes(unittest.TestCase):
    def refused(self, cause, **changes):
        """It must fail before anything is written to a book."""
        with self.subTest(cause), self.assertRaisesRegex(tilebook.Error, cause):
            scale(numbers(8), db="untouched.db", **changes)
        self.assertFalse(Path("untouched.db").exists())

    def test_the_reference_is_named_as_the_cause(self):
        def faulty(x):
            return {"y": x[99]}

        self.refused(r"reference raised IndexError(.|\n)*tune_test.py.*in faulty", reference=faulty)
        self.refused(r"reference's y has the shape \[4\], not \[8\]", reference=lambda x: x[:4])
        self.refused("reference's y is NaN in 8", reference=lambda x: x * np.nan)
        self.refused("reference returned no 'y'", reference=lambda x: {"z": x})
        self.refused("reference must return a dict", reference=lambda x: None)
        self.refused("reference raised TypeError.*beta", reference=lambda x, beta: x)

    def test_bad_arguments(self):
        x = numbers(8)
        self.refused("output 'z' is not an array", outputs=["z"])
        self.refused("tolerance for 'x'", rtol={"x": 1})
        self.refused("needs language=", language=None)
        self.refused("cannot read missing.cu", source=Path("missing.cu"))
        self.refused("cannot run on", device="hip:0")
        self.refused("'../x' is no name", args={"../x": x, "y": x})
        self.refused("pass numpy.int64", args={"y": x, "n": 2**31})
        self.refused("y holds complex64", args={"y": x.astype(np.complex64)})
        self.refused("negative", args={"y": x[::-1]})
        self.refused("y is empty", args={"y": x[:0]})
        self.refused(r"y has 1 dimension", args={"y": x, "n": "y.stride(1)"})
        self.refused("'TILES'", require=["TILES > 0"])
        self.assertRaisesRegex(TypeError, "blocks", scale, x, blocks=[32])

    def test_a_scalar_that_changes_nothing_is_named(self):
        with self.assertWarnsRegex(UserWarning, "no other value of alpha"):
            scale(numbers(8), reference=lambda x: 2 * x, db="constant.db")


class Display(unittest.TestCase):
    def test_a_notebook_gets_a_bar_and_a_table(self):
        display = mock.Mock()
        ipython = types.SimpleNamespace(get_ipython=lambda: types.SimpleNamespace(kernel=None))
        source = '#if TB_TILE == 8\n#error "<b>no</b>"\n#endif' + SCALE
        with (
            mock.patch.dict(sys.modules, {"IPython": ipython, "IPython.display": display}),
            contextlib.redirect_stderr(io.StringIO()) as printed,
        ):
            tuned = scale(numbers(8), source, axes={"TILE": [4, 8]}, db="notebook.db", quiet=False)
        display.display.assert_called_once()
        self.assertIn('<progress value="2" max="2">', display.mock_calls[-1].args[0]["text/html"])
        self.assertIn("compile_error", printed.getvalue())
        self.assertNotIn("\033", printed.getvalue())
        for table in (tuned._repr_html_(), tuned.results._repr_html_()):
            self.assertRegex(table, "(?s)<table>.*TILE=4.*TILE=8.*&lt;b&gt;no")
        self.assertRegex(str(tuned), r"scale: TILE=4, .* µs on .*\nparams +time_us +status")


if __name__ == "__main__":
    unittest.main()

"""The runtime library on this machine's first device, from tuning to exports. It needs PyTorch and a compiler.

    python3 tests/bench/runtime_bench.py BUILD BOOK [--out DIR] [--only PART...] [-- SWEEP OPTIONS]

BUILD has bin/, lib/ and share/. BOOK gets the powers of two that it lacks. The other sizes are tuned into DIR/truth.db.
A part that fails is reported, and the rest still run.
"""

import argparse
import copy
import ctypes
import functools
import importlib.util
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "python"), str(ROOT / "examples/pytorch")]

import tilebook
import torch
from linear import FP4, random_weights, reference
from tilebook.pytorch import Kernel

OPS = ["mxfp4_gemm", "mxfp4_linear", "nvfp4_linear"]
OTHER_SIZES = [3, 5, 7, 12, 20, 24, 40, 48, 72, 96, 130, 192, 300, 384, 600, 768, 1100, 1536, 2500, 3500]
GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda:0" if GPU else "cpu")

# Calls the source export with the op's tensors as an array, whatever the layout makes of them.
SHIM = """#include "exported.cu"
namespace gemm = tilebook_OP;
extern "C" const char* family(long m, long n, long k) { return gemm::best(m, n, k)->family; }
extern "C" const char* params(long m, long n, long k) { return gemm::best(m, n, k)->params; }
extern "C" long workspace_bytes(long m, long n, long k) { return gemm::workspace_bytes(m, n, k); }
extern "C" void run(void** p, long m, long n, long k, void* stream) { gemm::run(POINTERS, m, n, k, stream); }
"""


def problem(op, m, n, k):
    """Activations, plain weights, and PyTorch's result."""
    a = torch.randn(m, k, dtype=torch.bfloat16, device=DEVICE)
    b, b_scale = random_weights(n, k, DEVICE)
    if op == "mxfp4_gemm":
        return a, {"b": b, "b_scale": b_scale}, reference(a, b, b_scale).float()
    scales = torch.exp2(b_scale.float() - 127)
    if op == "nvfp4_linear":
        b_scale = torch.rand(n, k // 16, device=DEVICE).to(torch.float8_e4m3fn)
        scales = b_scale.float()
    values = torch.tensor(FP4 + [-value for value in FP4], device=DEVICE)
    wide = values[torch.stack([b & 15, b >> 4], dim=-1).int()].view(*scales.shape, -1) * scales[..., None]
    row_scale, bias = torch.rand(2, n, device=DEVICE)
    plain = {"b": b, "b_scale": b_scale.view(torch.uint8), "row_scale": row_scale, "bias": bias}
    return a, plain, a.float() @ wide.flatten(1).T * row_scale + bias


def times_us(contenders, a, weights):
    """Median times, interleaved, cold: a graph of calls rotates through 256 MB of copies of the tensors.

    A contender takes a copy of the weights, and gives the function of A to time.
    """
    size = a.nbytes + sum(tensor.nbytes for tensor in weights.values())
    count = 2 + (256 << 20) // size if GPU else 2
    copies = [(a.clone(), {name: tensor.clone() for name, tensor in weights.items()}) for _ in range(count)]
    runs = []
    for contender in contenders:
        calls = [(contender(own), x) for x, own in copies]
        calls *= math.ceil(20 / count)

        def run(calls=calls):
            return [call(x) for call, x in calls]

        if GPU:
            calls[0][0](a)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                graph.results = run()
            graph.calls = calls
            run = graph.replay
        runs.append(run)
    samples = [[elapsed_us(run) / len(calls) for run in runs] for _ in range(10)]
    return [statistics.median(column[1:]) for column in zip(*samples, strict=True)]


def elapsed_us(run):
    if not GPU:
        start = time.perf_counter()
        run()
        return (time.perf_counter() - start) * 1e6
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    run()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 1e3


def library_contender(kernel, n, k):
    return lambda weights: kernel.adopt(kernel.table.layout, (1, n, k), **weights)


def count_wrong(c, want):
    return (~((c.float() - want).abs() <= 1e-2 + 1e-2 * want.abs())).sum()


def summary(ratios):
    return f"geometric mean {statistics.geometric_mean(ratios):.3f}, worst {max(ratios):.3f}, over {len(ratios)} shapes"


def text(shape):
    return "x".join(map(str, shape))


def guess_over_winner(shape, guessing, knowing, a, plain, want):
    """Checks and times one kernel's guess beside the other's winner. `a` and `want` may have further rows."""
    a, layer = a[: shape[0]], guessing.pack(shape, **plain)
    guess, winner = guessing.table.best(shape), knowing.table.best(shape)
    assert winner.exact and not guess.exact
    assert count_wrong(layer(a), want[: shape[0]]) == 0, f"the guess for {text(shape)} is wrong"
    contenders = [library_contender(kernel, *shape[1:]) for kernel in (guessing, knowing)]
    ours, theirs = times_us(contenders, a, layer.weights)
    print(
        f"{text(shape):16} {ours / theirs:.3f}: {ours:.2f} µs of {guess.family}, estimated at {guess.time_us:.2f}, "
        f"and {theirs:.2f} of {winner.family}"
    )
    return ours / theirs


class Bench:
    def __init__(self, options):
        self.options = options
        self.op = options.op
        self.out = options.out
        self.pairs = [tuple(map(int, pair.split("x"))) for pair in options.pairs]
        self.tuned = [(1 << i, *pair) for pair in self.pairs for i in range(options.largest.bit_length())]
        self.others = [
            (m, *self.pairs[i % len(self.pairs)]) for i, m in enumerate(OTHER_SIZES) if m < options.largest
        ]
        self.builds = {}
        self.built = {}

    @functools.cached_property
    def data(self):
        return {pair: problem(self.op, self.options.largest, *pair) for pair in self.pairs}

    def tuner(self, *words):
        done = subprocess.run(
            [self.options.build / "bin/tuner", *words], capture_output=True, text=True, check=False
        )
        with (self.out / "tuner.log").open("a") as log:
            log.write(done.stderr + done.stdout)
        if done.returncode != 0:
            raise RuntimeError(done.stderr[-1000:])
        return done.stdout

    def kernel(self, book=None, layout=None):
        return Kernel(
            tilebook.Book(book or self.options.book), self.op, DEVICE, tilebook.Options(layout=layout)
        )

    def sweep(self):
        self.tuner(
            "sweep",
            "--op",
            self.op,
            "--db",
            self.options.book,
            *self.options.sweep,
            "--shape",
            *map(text, self.tuned),
        )

    def truth(self):
        more = [] if "--layout" in self.options.sweep else ["--layout", self.kernel().table.layout]
        self.tuner(
            "sweep",
            "--op",
            self.op,
            "--db",
            self.out / "truth.db",
            *more,
            *self.options.sweep,
            "--shape",
            *map(text, self.others),
        )

    def build(self):
        """Starts the exports' compilers and the example's, which run beside the checks that take no times."""
        for form, name in (("source", "exported.cu"), ("torch", "exported.py")):
            limit = ["--max-variants", str(self.options.max_variants)]
            print(
                self.tuner(
                    "export",
                    "--op",
                    self.op,
                    "--db",
                    self.options.book,
                    "--format",
                    form,
                    *limit,
                    "--out",
                    self.out / name,
                ),
                end="",
            )
        for name, job in (("source", self.build_source), ("torch", self.build_torch)):
            self.builds[name] = threading.Thread(target=attempt, args=(f"building the {name} export", job))
            self.builds[name].start()

    def build_source(self):
        count = sum(spec.role != "plain" for spec in self.kernel().launcher.tensors(self.tuned[0]))
        shim = self.out / ("shim.cu" if GPU else "shim.cpp")
        shim.write_text(
            SHIM.replace("_OP", "_" + self.op).replace(
                "POINTERS", ", ".join(f"p[{i}]" for i in range(count + 1))
            )
        )
        command = re.search(r"// +(.*) -c THIS_FILE", (self.out / "exported.cu").read_text())[1].split()
        shared = ["-shared", *(["-Xcompiler"] if GPU else []), "-fPIC"]
        subprocess.run([*command, *shared, shim, "-o", self.out / "exported.so"], check=True)
        self.load_source()

    def load_source(self):
        self.built["source"] = ctypes.CDLL(str(self.out / "exported.so"))

    def build_torch(self):
        spec = importlib.util.spec_from_file_location("exported", self.out / "exported.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        module.build()
        self.built["torch"] = module

    def every_size(self):
        kernel = self.kernel()
        for (n, k), (a, plain, want) in self.data.items():
            layer = kernel.pack((len(a), n, k), **plain)
            weights = kernel.launcher.adopt(layer.layout, (1, n, k), kernel.views(layer.weights))
            workspace = torch.empty(kernel.launcher.prepare((len(a), n, k)), dtype=torch.uint8, device=DEVICE)
            c = torch.empty(len(a) + 1, n, dtype=torch.bfloat16, device=DEVICE)
            faults = torch.zeros(len(a) + 1, dtype=torch.int64, device=DEVICE)
            for m in range(1, len(a) + 1):
                c[: m + 1] = math.nan
                workspace.fill_(255)
                views = kernel.views({"a": a[:m], "c": c[:m]})
                kernel.launcher.launch(
                    (m, n, k), weights, views, (workspace.data_ptr(), workspace.nbytes), kernel.stream()
                )
                faults[m] = count_wrong(c[:m], want[:m]) + (~c[m].isnan()).sum()
            wrong = faults.nonzero().flatten().tolist()
            variants = {str(kernel.table.best((m, n, k)).params) for m in range(1, len(a) + 1)}
            print(
                f"N={n} K={k}: M from 1 to {len(a)} takes {len(variants)} variants; wrong at {len(wrong)} sizes {wrong[:8]}"
            )
            assert not wrong

    def example(self):
        environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
        if self.op == "mxfp4_gemm":
            script, *words = "linear.py", self.options.book, *map(str, self.pairs[0])
        else:
            kind = "modelopt" if self.op == "nvfp4_linear" else "gpt-oss"
            script, *words = "serve_checkpoint.py", tempfile.mkdtemp(dir=self.out), "--kind", kind
        command = [sys.executable, ROOT / "examples/pytorch" / script, *words]
        subprocess.run(command, env=environment, check=True, timeout=300)

    def streams(self):
        """Threads on streams of their own, and a graph that outlives its launcher and its book."""
        (n, k), (a, plain, want) = next(iter(self.data.items()))
        layer = self.kernel().pack((len(a), n, k), **plain)
        wrong = []
        if GPU:
            torch.cuda.synchronize()  # the new streams do not wait for this one

        def serve(first):
            with torch.cuda.stream(torch.cuda.Stream() if GPU else None):
                wrong.append(
                    int(sum(count_wrong(layer(a[:m]), want[:m]) for m in range(first, min(len(a), 400), 4)))
                )

        threads = [threading.Thread(target=serve, args=(first,)) for first in range(1, 5)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        print(f"wrong elements on each of four threads: {wrong}")
        assert wrong == [0] * 4
        if GPU:
            graph, weights = torch.cuda.CUDAGraph(), layer.weights
            with torch.cuda.graph(graph):
                c = layer(a[:5])
            layer = self.kernel().adopt(layer.layout, (5, n, k), **weights)
            graph.replay()
            assert count_wrong(c, want[:5]) == 0
            print("a graph from a closed book replays")

    def overhead(self):
        [build.join() for build in self.builds.values()]
        shapes = [text((m, *pair)) for pair in self.pairs for m in (4, 23, 256) if m <= self.options.largest]
        subprocess.run(
            [self.options.build / "bin/launch_bench", self.options.book, self.op, *shapes],
            check=True,
            timeout=60,
        )

    def guesses(self):
        guessing = self.kernel()
        knowing = self.kernel(self.out / "truth.db", guessing.table.layout)
        ratios = [guess_over_winner(shape, guessing, knowing, *self.data[shape[1:]]) for shape in self.others]
        print(f"guess over sweep: {summary(ratios)} (targets: 1.03 and 1.15)")
        return ratios

    def source_contender(self, specs, n, k):
        library = self.built["source"]

        def with_weights(weights):
            def call(a):
                sizes = [ctypes.c_long(size) for size in (len(a), n, k)]
                tensors = weights | {"a": a, "c": torch.empty(len(a), n, dtype=torch.bfloat16, device=DEVICE)}
                workspace = torch.empty(library.workspace_bytes(*sizes), dtype=torch.uint8, device=DEVICE)
                pointers = [tensors[spec.name].data_ptr() for spec in specs if spec.role != "plain"] + [
                    workspace.data_ptr()
                ]
                stream = torch.cuda.current_stream().cuda_stream if GPU else 0
                library.run((ctypes.c_void_p * len(pointers))(*pointers), *sizes, ctypes.c_void_p(stream))
                return tensors["c"]

            return call

        return with_weights

    def torch_contender(self, weights, plain, n, k):
        layer = self.built["torch"].Layer(N=n, K=k, **plain)
        assert all(torch.equal(layer.weights[name], weights[name]) for name in weights), (
            "the export packs otherwise"
        )

        def with_weights(own):
            other = copy.copy(layer)
            other.weights = own
            return other

        return with_weights

    def export_contenders(self, n, k):
        """The packed weights, and each export that has been built."""
        [build.join() for build in self.builds.values()]
        kernel, plain = self.kernel(), self.data[n, k][1]
        weights = kernel.pack((1, n, k), **plain).weights
        contenders = {}
        if "source" in self.built:
            contenders["source"] = self.source_contender(kernel.launcher.tensors((1, n, k)), n, k)
        if "torch" in self.built:
            contenders["torch"] = self.torch_contender(weights, plain, n, k)
        return weights, contenders

    def exports(self):
        sizes = sorted({shape[0] for shape in self.tuned + self.others})
        for (n, k), (a, _, want) in self.data.items():
            weights, contenders = self.export_contenders(n, k)
            for name, contender in contenders.items():
                wrong = [m for m in sizes if count_wrong(contender(weights)(a[:m]), want[:m])]
                print(
                    f"N={n} K={k}: the {name} export is wrong at {len(wrong)} of {len(sizes)} sizes {wrong}"
                )
                assert not wrong
        assert len(self.built) == 2, "an export did not build"

    def book_time(self, shape):
        """The newest time of the variant that the exports run, or None if it was not timed on this shape."""
        names = {}
        for part in ("family", "params"):
            function = getattr(self.built["source"], part)
            function.restype = ctypes.c_char_p
            names[part] = function(*map(ctypes.c_long, shape)).decode()
        rows = tilebook.results(
            self.options.book, op=self.op, shape=text(shape), cache="cold", status="ok", latest=1, **names
        )
        return rows[0]["time_us"] if rows else None

    def export_times(self):
        """The library's own launches show what this method adds: unlike a sweep, it gives each call a new output."""
        ratios = {}
        for (n, k), (a, _, _) in self.data.items():
            weights, contenders = self.export_contenders(n, k)
            contenders["library"] = library_contender(self.kernel(), n, k)
            for m in (4, 64, 512, 4096):
                if m > len(a) or not (book := self.book_time((m, n, k))):
                    continue
                taken = dict(zip(contenders, times_us(contenders.values(), a[:m], weights), strict=True))
                print(
                    f"{text((m, n, k)):16} book {book:7.2f} us",
                    *(f"{name} {us:7.2f}" for name, us in taken.items()),
                    sep=", ",
                )
                for name, us in taken.items():
                    ratios.setdefault(name, []).append(us / book)
        for name, values in ratios.items():
            print(f"{name} over the book: {summary(values)}")
        assert len(ratios) == 3, "an export was not timed"
        return ratios


def attempt(name, job):
    start = time.monotonic()
    try:
        job()
    except Exception:  # noqa: BLE001 - whatever fails, the other parts still run
        print(traceback.format_exc()[-2500:])
        print(f"== {name}: FAILED")
        return False
    print(f"== {name}: done in {time.monotonic() - start:.0f} s")
    return True


def main():
    parts = [
        "sweep",
        "truth",
        "build",
        "every_size",
        "streams",
        "example",
        "overhead",
        "guesses",
        "exports",
        "export_times",
    ]
    words = [*sys.argv[1:], "--"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", type=lambda path: Path(path).resolve())
    parser.add_argument("book", type=Path)
    parser.add_argument("--out", type=lambda path: Path(path).resolve(), default="runtime_bench")
    parser.add_argument("--op", choices=OPS, default=OPS[0])
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--skip", nargs="+", choices=parts, default=[])
    parser.add_argument("--pairs", nargs="+", metavar="NxK", default=["2880x512", "2112x7168", "7168x2048"])
    parser.add_argument("--largest", type=int, default=4096, help="the largest M, a power of two")
    parser.add_argument("--max-variants", type=int, default=8, help="in each export")
    options = parser.parse_args(words[: words.index("--")])
    options.sweep = words[words.index("--") + 1 : -1]
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("TILEBOOK_LIBRARY", str(next((options.build / "lib").glob("libtilebook.so*"))))
    os.environ["PATH"] += os.pathsep + "/usr/local/cuda/bin"
    sys.stdout.reconfigure(line_buffering=True)
    torch.manual_seed(0)
    bench = Bench(options)
    print(tilebook.local_devices()[0].name)
    passed = [
        attempt(part, getattr(bench, part))
        for part in parts
        if part in options.only and part not in options.skip
    ]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())

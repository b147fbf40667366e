"""`tilebook.autotune` beside `triton.autotune`, on the kernels in examples/triton. It needs a GPU.

    PYTHONPATH=python python3 tests/bench/triton_bench.py [KERNEL...]

For each kernel, each decorator gets a new process and empty caches. A third process then times the two picks in turn
with Triton's `do_bench`, and compares its own first call and its later ones with those of a kernel that has no
autotuner, whose first call a fourth process times. The exit status is 1 if a target is missed.
"""

import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples/triton"))

KERNELS = ["gemm", "softmax", "layer_norm", "causal_attention"]
ROUNDS = 9


class Plain:
    """Launches one configuration, as code with no autotuner does."""

    def __init__(self, tuned, config):
        self.inner, self.config, self.settings = tuned.fn, config, config.all_kwargs()

    def __getitem__(self, grid):
        launch = self.inner[grid]

        def call(*args, **kwargs):
            if self.config.pre_hook:
                self.config.pre_hook(dict(zip(self.inner.arg_names, args)) | kwargs | self.settings)
            return launch(*args, **kwargs, **self.settings)

        return call


def host_microseconds(module, config):
    """Of the launch alone, on an idle GPU: ours, and the plain one."""
    import torch

    tuned, seen = module.kernel, []

    class Spy:
        def __getitem__(self, grid):
            return lambda *args, **kwargs: seen.extend([grid, args, kwargs])

    module.kernel = Spy()
    module.example()[0]()
    module.kernel = tuned
    grid, args, kwargs = seen
    every = kwargs | config.all_kwargs()
    hook = config.pre_hook and (lambda: config.pre_hook(dict(zip(tuned.arg_names, args)) | every))

    def microseconds(kernel, keywords, hook):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(20):
            if hook:
                hook()
            kernel[grid](*args, **keywords)
        return (time.perf_counter() - start) / 20 * 1e6

    rounds = [(microseconds(tuned, kwargs, None), microseconds(tuned.fn, every, hook)) for _ in range(25)]
    return list(map(statistics.median, zip(*rounds)))


def child(name, role):
    import torch
    import triton

    torch.zeros(1, device="cuda")
    print("ready", flush=True)
    picks = input().split()
    start = time.perf_counter()
    if role in ("triton", "plain"):
        sys.modules["tilebook"] = stand_in = type(sys)("tilebook")
        stand_in.autotune = lambda *args, reference=None, **kwargs: triton.autotune(*args, **kwargs)
    module = importlib.import_module(name)
    seconds = time.perf_counter() - start
    tuned = module.kernel
    configs = [tuned.configs[int(pick)] for pick in picks]
    if role == "plain":
        module.kernel = Plain(tuned, configs[0])
    call, expected = module.example()
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = call()
    torch.cuda.synchronize()
    found = {"seconds": seconds + time.perf_counter() - start}
    torch.testing.assert_close(result, expected, rtol=1e-2, atol=expected.float().std().item() / 50)
    if role != "plain":
        found["pick"] = tuned.configs.index(tuned.best_config)
    if role == "again":
        found["host"] = host_microseconds(module, configs[0])

        def milliseconds(config):
            module.kernel = Plain(tuned, config)
            return triton.testing.do_bench(call, warmup=10, rep=50, return_mode="median")

        rounds = [list(map(milliseconds, configs)) for _ in range(ROUNDS if picks[0] != picks[1] else 0)]
        found["ratio"] = statistics.median([ours / theirs for ours, theirs in rounds] or [1])
    print(json.dumps(found))


def start(name, role, folder):
    places = {"TRITON_CACHE_DIR": "triton", "TILEBOOK_CACHE": "tilebook", "TILEBOOK_DB": "book.db"}
    variables = os.environ | {variable: f"{folder}/{place}" for variable, place in places.items()}
    command = [sys.executable, __file__, "--child", name, role]
    return subprocess.Popen(command, env=variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def finish(process, *picks):
    output, _ = process.communicate(" ".join(map(str, picks)) + "\n")
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return json.loads(output.splitlines()[-1])


def measure(name):
    """The processes import PyTorch together, and then take turns."""
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        roles = {"tilebook": one, "triton": other, "again": one, "plain": one}
        processes = {role: start(name, role, folder) for role, folder in roles.items()}
        for process in processes.values():
            process.stdout.readline()
        ours, theirs = finish(processes["tilebook"]), finish(processes["triton"])
        again = finish(processes["again"], ours["pick"], theirs["pick"])
        return ours, theirs, again, finish(processes["plain"], ours["pick"])


def main(names):
    print("kernel      first call, s     ratio  our pick's time  a new process, s   a launch, µs")
    print("            ours   Triton's          over Triton's    ours   plain       ours   plain")
    missed = False
    for name in names:
        ours, theirs, again, plain = measure(name)
        ratio = ours["seconds"] / theirs["seconds"]
        print(
            f"{name[:9]:10}{ours['seconds']:6.2f}{theirs['seconds']:9.2f}{ratio:10.2f}{again['ratio']:10.3f}"
            f"{again['seconds']:13.2f}{plain['seconds']:8.2f}{again['host'][0]:11.1f}{again['host'][1]:8.1f}",
            flush=True,
        )
        missed |= (
            (name == "gemm" and ratio > 0.5) or again["ratio"] > 1.01 or again["host"][0] > again["host"][1]
        )
        missed |= again["seconds"] > plain["seconds"] + 0.3
    return int(missed)


if __name__ == "__main__":
    sys.exit(child(*sys.argv[2:]) if "--child" in sys.argv else main(sys.argv[1:] or KERNELS))

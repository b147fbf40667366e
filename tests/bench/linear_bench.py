"""The host's time for an eager call of `Linear`, beside that of `torch.nn.Linear` in bf16. It needs a GPU.

    PYTHONPATH=python python3 tests/bench/linear_bench.py [BOOK]

The layers are those of Llama 3.1 8B, for which the shipped book has winners. Each round queues a few calls on an idle
GPU and reads the clock before they end, so that no kernel's time counts. The two layers take turns.
The exit status is 1 if any call of `Linear` costs more than PyTorch's.
"""

import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "examples/pytorch"))

import tilebook
import torch
from small_model import random_layer
from tilebook.linear import Linear

LAYERS = [(6144, 4096), (4096, 14336)]
TOKENS = [1, 16, 128, 2048]
ROUNDS, CALLS = 51, 40


def microseconds(layer, x):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        layer(x)
    return (time.perf_counter() - start) / CALLS * 1e6


def main():
    book = tilebook.Book(sys.argv[1]) if len(sys.argv) > 1 else tilebook.Book.shipped()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; medians of {ROUNDS} rounds, in µs")
    print("M x N x K          Linear  torch.nn.Linear  ratio  Linear, first call of a size")
    worst = 0
    for n, k in LAYERS:
        ours = Linear(book, random_layer("modelopt", "w", n, k, False)[0], "w")
        theirs = torch.nn.Linear(k, n, bias=False, device="cuda", dtype=torch.bfloat16)
        for m in TOKENS:
            x = torch.randn(1, m, k, device="cuda", dtype=torch.bfloat16)
            with torch.no_grad():
                rounds = [[microseconds(layer, x) for layer in (ours, theirs)] for _ in range(ROUNDS)]
                firsts = []
                for _ in range(ROUNDS):
                    ours.kernel.calls.clear()
                    start = time.perf_counter()
                    ours(x)
                    firsts.append((time.perf_counter() - start) * 1e6)
            a, b = map(statistics.median, zip(*rounds))
            print(f"{f'{m}x{n}x{k}':17}{a:8.1f}{b:17.1f}{a / b:7.2f}{statistics.median(firsts):8.1f}")
            worst = max(worst, a / b)
    return int(worst > 1)


if __name__ == "__main__":
    sys.exit(main())

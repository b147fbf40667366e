"""A whole layer of experts, cold, beside the read floor and `torch._grouped_mm` in bf16. It needs an H100.

    PYTHONPATH=python python3 tests/bench/experts_bench.py [--db BOOK] [--layer narrow] [--tokens 1 16 ...]

It sweeps the layer, whose final times the winner and the floor on the same routing. It then checks `Experts` against
PyTorch on the unpacked weights, and times it in turn with PyTorch's layer, each in a CUDA graph. PyTorch does less work:
its slots are sorted beforehand, it has no biases, and one multiplication stands for the activation.
The exit status is 1 if the wide layer misses a target.
"""

import argparse
import copy
import functools
import statistics
import sys
import time

import tilebook
import torch
from tilebook.linear import Experts

# E, TOPK, H and I, and the activation: gpt-oss-20b's and Qwen3-30B-A3B's.
LAYERS = {"wide": ((32, 4, 2880, 2880), "gpt_oss"), "narrow": ((128, 8, 2048, 768), "silu")}
MOST_OF_FLOOR = {1: 1.6, 16: 1.2, 256: 1.5}
LEAST_SPEED_UP = {2048: 1.25}
DEVICE = "cuda"
COPIES, ROUNDS = 8, 9  # one token reads at least 20 MB of each copy


def random_stack(experts, n, k):
    """MXFP4 codes and scales that keep results near 1, and the same weights in bf16."""
    sizes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device=DEVICE, dtype=torch.bfloat16)
    values = torch.cat([sizes, -sizes])
    codes = torch.randint(256, (experts, n, k // 2), device=DEVICE, dtype=torch.uint8)
    scales = torch.randint(118, 121, (experts, n, k // 32), device=DEVICE, dtype=torch.uint8)
    wide = torch.stack([values[torch.stack([each & 15, each >> 4], -1).long()] for each in codes])
    return (
        codes,
        scales,
        (wide.view(experts, n, -1, 32) * (scales[..., None] - 127.0).exp2().bfloat16()).flatten(2),
    )


def exact(x, index, weights, up, down, activation):
    y = torch.zeros_like(x, dtype=torch.float32)
    for expert in index.unique().tolist():
        tokens, choices = (index == expert).nonzero().unbind(1)
        gate, other = (x[tokens].float() @ up[expert].float().T).chunk(2, -1)
        if activation == "gpt_oss":
            gate = gate.clamp(max=7)
            hidden = gate * (1.702 * gate).sigmoid() * (other.clamp(-7, 7) + 1)
        else:
            hidden = gate * gate.sigmoid() * other
        y.index_add_(
            0, tokens, hidden.bfloat16().float() @ down[expert].float().T * weights[tokens, choices, None]
        )
    return y


def pytorch_layer(x, index, weights, up, down):
    """Sorts the slots now, and gives two functions: the rest of the layer, and its products alone."""
    order = index.flatten().argsort()
    ends = index.flatten().bincount(minlength=len(up)).cumsum(0).int()
    tokens, rows, factors = order // index.shape[1], order.argsort().view_as(index), weights.bfloat16()

    def run():
        gate, other = torch._grouped_mm(x.index_select(0, tokens), up.mT, ends).chunk(2, -1)
        parts = torch._grouped_mm(gate * other, down.mT, ends)
        return torch.nn.functional.embedding_bag(rows, parts, mode="sum", per_sample_weights=factors)

    sorted_x, hidden = x[tokens], x.new_empty(len(tokens), down.shape[2]).normal_()
    return run, lambda: (torch._grouped_mm(sorted_x, up.mT, ends), torch._grouped_mm(hidden, down.mT, ends))


def timer(calls):
    """A function that gives the microseconds for each of the calls, from one replay of their graph."""
    calls[0]()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in calls:
            call()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def sample():
        graph.replay()  # keeps the card busy while the timed one is queued
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) * 1000 / len(calls)

    return sample


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--db", default="experts.db")
    parser.add_argument("--layer", choices=LAYERS, default="wide")
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 16, 256, 2048])
    options = parser.parse_args()
    sizes, activation = LAYERS[options.layer]
    experts, top_k, hidden, width = sizes

    started = time.monotonic()
    shapes = [(m, *sizes) for m in options.tokens]
    rows = tilebook.sweep(
        "mxfp4_experts", shapes, traits={"activation": activation}, db=options.db, device=DEVICE
    )
    swept = {int(row["shape"].split("x")[0]): row for row in rows}
    print(f"The sweep took {time.monotonic() - started:.0f} s. Times are in µs.")
    for m, row in swept.items():
        print(
            m,
            *(
                f"{key}={row.get(key)}"
                for key in ("family", "params", "time_us", "floor_us", "baseline_us", "typical_us", "counts")
            ),
            flush=True,
        )

    torch.manual_seed(0)
    *up_packed, up = random_stack(experts, 2 * width, hidden)
    *down_packed, down = random_stack(experts, hidden, width)
    settings = {
        "top_k": top_k,
        "activation": activation,
        "interleaved": False,
        "max_tokens": max(options.tokens),
    }
    layer = Experts.from_tensors(
        tilebook.Book(options.db), *up_packed, *down_packed, device=DEVICE, **settings
    )
    layers = [copy.deepcopy(layer) for _ in range(COPIES)]
    wide = [(up, down), (up.clone(), down.clone())]

    print("tokens   swept   floor  of floor   Experts  _grouped_mm  its products  speed-up  target")
    missed = False
    for m, row in swept.items():
        inputs = []
        for _ in range(COPIES):
            weights, index = torch.rand(m, experts, device=DEVICE).topk(top_k)
            inputs.append((torch.randn(m, hidden, device=DEVICE).bfloat16(), index, weights.softmax(-1)))
        torch.testing.assert_close(
            layer(*inputs[0]).float(), exact(*inputs[0], up, down, activation), rtol=1e-2, atol=1e-2
        )
        peers = [pytorch_layer(*given, *wide[i % 2]) for i, given in enumerate(inputs)]
        timers = (
            timer([functools.partial(each, *given) for each, given in zip(layers, inputs)]),
            *map(timer, zip(*peers)),
        )
        ours, theirs, products = map(
            statistics.median, zip(*([sample() for sample in timers] for _ in range(ROUNDS)))
        )
        of_floor = row["time_us"] / row["floor_us"]
        verdict = ""
        if options.layer == "wide" and (m in MOST_OF_FLOOR or m in LEAST_SPEED_UP):
            met = of_floor <= MOST_OF_FLOOR[m] if m in MOST_OF_FLOOR else theirs / ours >= LEAST_SPEED_UP[m]
            verdict = "met" if met else "MISSED"
            missed |= not met
        print(
            f"{m:6}{row['time_us']:8.1f}{row['floor_us']:8.1f}{of_floor:10.2f}"
            f"{ours:10.1f}{theirs:13.1f}{products:14.1f}{theirs / ours:10.2f}  {verdict}",
            flush=True,
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())

"""A book's guesses for layers that it has never seen, beside the winners of their own sweep, on the first device.

    python3 tests/bench/guess_bench.py TRUTH [--book BOOK] [--op OP] [--layers NxK...] [--tokens M...]

The sweep goes into the book TRUTH, and a later run resumes it. Each guess is then timed in turn with its shape's winner,
cold. The exit status is 1 if a target is missed.
"""

import argparse
import statistics
import sys

import tilebook
from runtime_bench import DEVICE, OPS, guess_over_winner, problem, summary, text
from tilebook.pytorch import Kernel, device_id

QWEN_2_5_7B = ["4608x3584", "3584x3584", "37888x3584", "3584x18944"]
MEAN, WORST = 1.04, 1.2


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("truth")
    parser.add_argument("--book", help="by default the shipped one")
    parser.add_argument("--op", choices=OPS, default="nvfp4_linear")
    parser.add_argument("--layers", nargs="+", default=QWEN_2_5_7B)
    parser.add_argument("--tokens", nargs="+", type=int, default=[1, 12, 48, 200, 600])
    given = parser.parse_args()
    shapes = [(m, *map(int, layer.split("x"))) for layer in given.layers for m in given.tokens]
    book = tilebook.Book(given.book) if given.book else tilebook.Book.shipped()
    guessing = Kernel(
        book, given.op, DEVICE, tilebook.Options(fallback_arch=tilebook.local_devices()[0].arch)
    )
    for shape in shapes:
        if (choice := guessing.table.best(shape)) is None or choice.exact:
            parser.error(
                f"the book has no guess for {text(shape)}: it has tuned that shape, or serves none like it"
            )

    layout = guessing.table.layout
    tilebook.sweep(given.op, shapes, db=given.truth, device=device_id(DEVICE), layout=layout)
    knowing = Kernel(tilebook.Book(given.truth), given.op, DEVICE, tilebook.Options(layout=layout))
    ratios = [guess_over_winner(shape, guessing, knowing, *problem(given.op, *shape)) for shape in shapes]
    print(f"{knowing.table.device}: {summary(ratios)}; the targets are {MEAN} and {WORST}")
    return int(statistics.geometric_mean(ratios) > MEAN or max(ratios) > WORST)


if __name__ == "__main__":
    sys.exit(main())

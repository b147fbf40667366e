"""Serves an FP4 checkpoint's linear layers, and checks them against PyTorch on the unpacked weights.

It writes a small checkpoint, tunes its layers, and runs them at changing M: eagerly,
compiled, and on a GPU in a CUDA graph.

python serve_checkpoint.py FOLDER --kind modelopt
"""

import argparse
from pathlib import Path

import small_model
import tilebook
import torch
from tilebook.checkpoint import Checkpoint
from tilebook.linear import Linear


def main(folder: Path, kind: str, device: torch.device, budget: int) -> None:
    unpacked = small_model.write(folder, kind)
    db = folder / "tilebook.db"
    tilebook.sweep(shapes=folder, m="1,64", db=db, device=str(device), budget=budget)

    book, tensors = tilebook.Book(db), Checkpoint(folder)
    layers = [Linear(book, tensors, *names, device=device, max_tokens=256) for names in small_model.GROUPS]
    held = sum(buffer.nbytes for layer in layers for buffer in layer.buffers())
    stored = sum(tensor.nbytes for tensor in tensors.values())
    print(f"{kind}: the layers hold {held} bytes, and the checkpoint {stored}")

    def run(inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        return [layer(x) for layer, x in zip(layers, inputs, strict=True)]

    def check(how: str, inputs: list[torch.Tensor], outputs: list[torch.Tensor]) -> None:
        for y, x, layer in zip(outputs, inputs, unpacked, strict=True):
            small_model.assert_matches(y, x, layer)
        print(f"M={len(inputs[0])} {how}: matches PyTorch")

    compiled = torch.compile(run, fullgraph=True, dynamic=True)
    for m in (1, 7, 64, 200):
        inputs = [small_model.activations(m, layer.in_features, device=device) for layer in layers]
        check("eager", inputs, run(inputs))
        check("compiled", inputs, compiled(inputs))
        if device.type == "cuda":
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                outputs = run(inputs)
            for x in inputs:
                x.copy_(small_model.activations(*x.shape, device=device))
            graph.replay()
            check("in a graph", inputs, outputs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="a new folder for the checkpoint and the book")
    parser.add_argument("--kind", choices=small_model.OPS, default="modelopt")
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--budget", type=int, default=8, help="variants to try for each shape")
    given = parser.parse_args()
    if any((given.folder / name).exists() for name in ("config.json", "model.safetensors")):
        parser.error(f"{given.folder} has a model already, which this would overwrite")
    main(given.folder, given.kind, given.device, given.budget)

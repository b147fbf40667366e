"""A reference that gives the answers which tilebook.tune recorded for the arrays in this folder."""

import json
from pathlib import Path
from typing import Any

import numpy


def forward(**given: Any) -> dict[str, Any]:
    folder = Path(__file__).parent
    recorded = json.loads((folder / "answers.json").read_text())
    for index, scalars in enumerate(recorded["scalars"]):
        if all(numpy.float32(given[name]) == numpy.float32(value) for name, value in scalars.items()):
            return {name: numpy.load(folder / f"{name}.answer{index}.npy") for name in recorded["outputs"]}
    raise ValueError(
        f"answers were recorded only for {recorded['scalars']}; write a reference that computes them"
    )

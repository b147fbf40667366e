"""Tunes kernels, and looks up and launches the winners. `tilebook.pytorch` runs a book's ops on PyTorch tensors."""

from ._autotune import autotune
from ._launch import Call, Launcher, Tensor, TensorSpec, Weights
from ._lookup import Book, Choice, Device, Options, Table, local_devices
from ._native import Error, NotInBook
from ._tune import Tuned, tune
from ._tuning import Row, results, sweep, winners

__all__ = [
    "Book",
    "Call",
    "Choice",
    "Device",
    "Error",
    "Launcher",
    "NotInBook",
    "Options",
    "Row",
    "Table",
    "Tensor",
    "TensorSpec",
    "Tuned",
    "Weights",
    "autotune",
    "local_devices",
    "results",
    "sweep",
    "tune",
    "winners",
]

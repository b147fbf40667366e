"""Looks up and launches tuned kernels from a Tilebook book. `tilebook.pytorch` runs them on PyTorch tensors."""

from ._launch import Launcher, Tensor, TensorSpec, Weights
from ._lookup import Book, Choice, Device, Options, Table, local_devices
from ._native import Error, NotInBook
from ._tuning import Row, results, sweep, winners

__all__ = [
    "Book",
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
    "Weights",
    "local_devices",
    "results",
    "sweep",
    "winners",
]

"""`tilebook.tune`: writes manifests and captured inputs for one call of a kernel, and sweeps them."""

from .steps import tune
from .tuned import Tuned

__all__ = ["Tuned", "tune"]

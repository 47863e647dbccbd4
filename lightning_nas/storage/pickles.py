"""Reading benchmark pickles without running code from them."""

import pickle
from collections import OrderedDict
from typing import Any, BinaryIO

import numpy as np
from numpy._core import multiarray

# The objects themselves, since importing `numpy.core`, the name in older files, warns on NumPy 2.
_ALLOWED = {
    ("collections", "OrderedDict"): OrderedDict,
    ("numpy", "dtype"): np.dtype,
    ("numpy", "ndarray"): np.ndarray,
} | {
    (module, name): getattr(multiarray, name)
    for module in ("numpy.core.multiarray", "numpy._core.multiarray")
    for name in ("_reconstruct", "scalar")
}


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return _ALLOWED[module, name]


def load_pickle(file: BinaryIO, encoding: str = "ASCII") -> Any:
    """Load built-in containers, numbers and NumPy arrays. Anything else is a `pickle.UnpicklingError`."""
    return _DataUnpickler(file, encoding=encoding).load()

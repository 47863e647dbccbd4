"""Evolutionary neural architecture search on PyTorch Lightning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lightning_nas.engine.budget import Budget
    from lightning_nas.engine.limits import Limits
    from lightning_nas.engine.module import SearchModule
    from lightning_nas.engine.trainer import SearchTrainer
    from lightning_nas.export.model_file import load
    from lightning_nas.networks.naswt import naswt

__all__ = ["Budget", "Limits", "SearchModule", "SearchTrainer", "load", "naswt"]

_MODULES = {
    "Budget": "engine.budget",
    "Limits": "engine.limits",
    "SearchModule": "engine.module",
    "SearchTrainer": "engine.trainer",
    "load": "export.model_file",
    "naswt": "networks.naswt",
}


def __getattr__(name: str) -> Any:
    """Import on first use: Lightning takes seconds to load, and tables and NASWT do not need it."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

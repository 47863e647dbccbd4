"""Evolutionary neural architecture search on PyTorch Lightning."""

from lightning_nas.engine.budget import Budget
from lightning_nas.engine.limits import Limits
from lightning_nas.engine.module import SearchModule
from lightning_nas.scoring import naswt
from lightning_nas.trainer import SearchTrainer

__all__ = ["Budget", "Limits", "SearchModule", "SearchTrainer", "naswt"]

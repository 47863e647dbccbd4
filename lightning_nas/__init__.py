"""Evolutionary neural architecture search on PyTorch Lightning."""

from lightning_nas.scoring import naswt

__all__ = ["naswt"]

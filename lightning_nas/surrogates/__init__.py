"""Models that predict an architecture's fitness."""

from lightning_nas.surrogates.base import Surrogate
from lightning_nas.surrogates.trees import XGBoost

__all__ = ["Surrogate", "XGBoost"]

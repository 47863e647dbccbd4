"""Models that predict an architecture's fitness."""

from lightning_nas.surrogates.base import Belief, Surrogate
from lightning_nas.surrogates.features import structure
from lightning_nas.surrogates.gaussian_process import GaussianProcess
from lightning_nas.surrogates.gcn import GCN
from lightning_nas.surrogates.trees import XGBoost

__all__ = ["GCN", "Belief", "GaussianProcess", "Surrogate", "XGBoost", "structure"]

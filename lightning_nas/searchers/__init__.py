"""Search algorithms behind one ask-and-tell interface."""

from lightning_nas.searchers.base import Searcher, Start
from lightning_nas.searchers.genetic import GeneticAlgorithm
from lightning_nas.searchers.guided import GuidedEvolution
from lightning_nas.searchers.local_search import LocalSearch
from lightning_nas.searchers.nas_ea_fa import NasEaFa
from lightning_nas.searchers.nsga2 import Nsga2
from lightning_nas.searchers.random_search import RandomSearch
from lightning_nas.searchers.regularized import RegularizedEvolution

__all__ = [
    "GeneticAlgorithm",
    "GuidedEvolution",
    "LocalSearch",
    "NasEaFa",
    "Nsga2",
    "RandomSearch",
    "RegularizedEvolution",
    "Searcher",
    "Start",
]

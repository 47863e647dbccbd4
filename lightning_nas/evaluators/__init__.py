"""Architecture in, result out."""

from lightning_nas.evaluators.base import Evaluator, Result
from lightning_nas.evaluators.naswt import Naswt
from lightning_nas.evaluators.table_lookup import TableLookup
from lightning_nas.evaluators.training import Training

__all__ = ["Evaluator", "Naswt", "Result", "TableLookup", "Training"]

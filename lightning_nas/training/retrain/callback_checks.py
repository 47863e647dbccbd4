"""Refuses the callbacks that would do nothing in a full training, or the wrong thing."""

from pytorch_lightning import Callback
from pytorch_lightning import callbacks as stock

from lightning_nas.engine.callback_checks import check_monitor, refuse_kinds

METRICS = ("val_accuracy", "val_soft_accuracy", "val_loss", "train_loss")
UNSUPPORTED: dict[type[Callback], str] = {
    stock.BaseFinetuning: "The recipe trains the whole network.",
    stock.BasePredictionWriter: "To predict, load the model with lightning_nas.load.",
    stock.BatchSizeFinder: "Set data.batch_size instead.",
    stock.GradientAccumulationScheduler: "Set trainer.accumulate_grad_batches instead.",
    stock.LearningRateFinder: "Set recipe.learning_rate instead.",
    stock.ModelPruning: "For a smaller network, set model.limits.",
    stock.ModelSummary: "The network's size is printed at the end.",
    stock.OnExceptionCheckpoint: "Every epoch is saved, and the same command continues from it.",
    stock.SpikeDetection: "A training that diverges is stopped anyway.",
    stock.StochasticWeightAveraging: "To average the weights, give EMAWeightAveraging.",
}


def check_callback(callback: Callback) -> None:
    refuse_kinds(callback, UNSUPPORTED, "`retrain`")
    check_monitor(callback, METRICS, higher_is_better=("val_accuracy", "val_soft_accuracy"))

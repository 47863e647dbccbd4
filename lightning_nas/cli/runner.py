"""The runner of the commands that need a device, but no fit loop."""

import torch
from pytorch_lightning import Trainer

from lightning_nas.errors import require
from lightning_nas.training.quiet import quiet_lightning
from lightning_nas.training.runner import Runner, default_precision


def standalone_runner(accelerator: str) -> Runner:
    require(accelerator == "cpu" or torch.cuda.is_available(), "There is no GPU here. Use --accelerator cpu.")
    with quiet_lightning():
        precision = default_precision(torch.device(accelerator))
        return Runner(Trainer(accelerator=accelerator, devices=1, precision=precision, barebones=True))

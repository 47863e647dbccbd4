"""Each rank's part of the images, in an order that depends on the seed and the epoch alone."""

from collections.abc import Iterator
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.trainer.states import RunningStage
from torch.utils.data import DistributedSampler

from lightning_nas.data.batches import Batches
from lightning_nas.seeds import derive_seed


class SeededEpochs:
    """Seeds each epoch anew, so a continued training needs no generator's state, and all ranks agree."""

    def __init__(self, loader: Any, trainer: Trainer, seed: int) -> None:
        self.loader = own_part(loader, trainer, RunningStage.TRAINING)
        self.trainer = trainer
        self.seed = seed

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        # As a generator this runs at the first batch, however early or often Lightning calls `iter`.
        epoch = self.trainer.current_epoch
        torch.manual_seed(derive_seed(self.seed, "epoch", epoch))
        if isinstance(sampler := getattr(self.loader, "sampler", None), DistributedSampler):
            sampler.set_epoch(epoch)
        yield from self.loader


def own_part(loader: Any, trainer: Trainer, stage: RunningStage) -> Any:
    training = stage == RunningStage.TRAINING
    if not isinstance(loader, Batches):
        return trainer._data_connector._prepare_dataloader(loader, shuffle=training, mode=stage)
    if training or len(loader) >= trainer.world_size:  # a rank without a batch would leave the others waiting
        loader = loader.shard(trainer.global_rank, trainer.world_size)
    return loader.to(trainer.strategy.root_device)

"""Each rank's part of the images, in an order that depends on the seed and the epoch alone."""

from collections.abc import Iterator
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.trainer.states import RunningStage
from torch.utils.data import DistributedSampler

from lightning_nas.data.batches import Batches
from lightning_nas.training.seeds import derive_seed


class RankShard:
    """What a rank reads of a loader. Unwrapped, Lightning would take a list of batches for many loaders."""

    def __init__(self, loader: Any, trainer: Trainer, stage: RunningStage = RunningStage.VALIDATING) -> None:
        training = stage == RunningStage.TRAINING
        if isinstance(loader, Batches):
            if training or len(loader) >= trainer.world_size:  # a rank without a batch would hang the others
                loader = loader.shard(trainer.global_rank, trainer.world_size)
            self.loader = loader.to(trainer.strategy.root_device)
        else:  # gives a DataLoader its DistributedSampler
            self.loader = trainer._data_connector._prepare_dataloader(loader, shuffle=training, mode=stage)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.loader)


class SeededEpochs(RankShard):
    """Seeds each epoch anew, so a continued training needs no generator's state, and all ranks agree."""

    def __init__(self, loader: Any, trainer: Trainer, seed: int) -> None:
        super().__init__(loader, trainer, RunningStage.TRAINING)
        self.trainer = trainer
        self.seed = seed

    def __iter__(self) -> Iterator[Any]:
        # As a generator this runs at the first batch, however early or often Lightning calls `iter`.
        epoch = self.trainer.current_epoch
        torch.manual_seed(derive_seed(self.seed, "epoch", epoch))
        if isinstance(sampler := getattr(self.loader, "sampler", None), DistributedSampler):
            sampler.set_epoch(epoch)
        yield from self.loader

"""A training that runs out of memory is repeated with each batch cut into micro-batches."""

import logging
from collections.abc import Callable
from typing import TypeVar

import torch
from pytorch_lightning.utilities.memory import garbage_collection_cuda, is_oom_error

MOST_MICRO_BATCHES = 64

T = TypeVar("T")
log = logging.getLogger(__name__)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or is_oom_error(error)


def within_memory(train: Callable[[int], T], name: object, micro_batches: int = 1) -> T:
    """Call `train` with a number of micro-batches, which doubles until the memory is enough."""
    while True:
        try:
            return train(micro_batches)
        except Exception as error:
            if not is_out_of_memory(error) or micro_batches >= MOST_MICRO_BATCHES:
                raise
        garbage_collection_cuda()  # Only here is the exception gone, and with it the network.
        micro_batches *= 2
        log.warning(f"{name} ran out of memory, and is tried with each batch in {micro_batches} parts.")

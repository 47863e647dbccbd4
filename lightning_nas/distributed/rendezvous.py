"""Opens the key-value store through which the ranks talk."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache

import torch.distributed as dist
from pytorch_lightning import Trainer

from lightning_nas.distributed.heartbeat import JOIN_SECONDS, Heartbeat
from lightning_nas.errors import UserError

CHILD_JOIN_SECONDS = 5
"""Rank 0 opens the store before it starts its children, so a child need not wait long for it."""
CHILD = "LIGHTNING_NAS_CHILD"
"""The environment variable that rank 0 sets for the ranks that it starts."""


@contextmanager
def rendezvous(trainer: Trainer) -> Iterator[Heartbeat]:
    if trainer.world_size == 1:
        yield Heartbeat(dist.HashStore())
        return
    cluster = trainer.strategy.cluster_environment  # type: ignore[attr-defined]
    hosts = trainer.is_global_zero and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    address, port = cluster.main_address, cluster.main_port
    try:
        shared_store = _shared_store(
            address, port, hosts, CHILD_JOIN_SECONDS if is_child(trainer) else JOIN_SECONDS
        )
        if not cluster.creates_processes_externally:
            os.environ[CHILD] = "1"
        heartbeat = Heartbeat(shared_store, trainer.global_rank, trainer.world_size)
        # Lightning sets `creates_processes_externally` as soon as the other ranks have been started.
        with heartbeat.running(lambda: cluster.creates_processes_externally), _reporting_dead_children():
            yield heartbeat
    except dist.DistError as error:
        raise UserError(
            f"Rank {trainer.global_rank} has no contact with the others at {address}:{port} "
            f"({str(error).splitlines()[0]}). If rank 0 has died, continue the run. Otherwise set "
            "MASTER_ADDR and MASTER_PORT to a free port of its machine that all ranks can reach."
        ) from error


def is_child(trainer: Trainer) -> bool:
    """Whether another rank started this one, and not a launcher."""
    return CHILD in os.environ and trainer.local_rank > 0


@contextmanager
def _reporting_dead_children() -> Iterator[None]:
    """When a child dies, Lightning kills the run, and says why only at the level INFO."""
    logger = logging.getLogger("lightning_fabric.strategies.launchers.subprocess_script")
    level = logger.level
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(level)


@cache  # the store stays open, for a later search in the same script
def _shared_store(address: str, port: int, hosts: bool, seconds: float) -> dist.Store:
    store = dist.TCPStore(
        address,
        port,
        is_master=hosts,
        timeout=timedelta(seconds=seconds),
        wait_for_workers=False,
        multi_tenant=True,
    )
    store.set_timeout(timedelta(seconds=JOIN_SECONDS))
    return dist.PrefixStore("lightning-nas", store)

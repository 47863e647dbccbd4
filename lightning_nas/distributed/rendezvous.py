"""Opens the store at which the ranks meet."""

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
"""A rank that Lightning starts finds the store already open, unless its parent has died."""
CHILD = "LIGHTNING_NAS_CHILD"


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
        with heartbeat.kept(lambda: cluster.creates_processes_externally):  # also true once Lightning has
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


@cache  # open for good, as another search in the same script needs it again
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

"""What is known about the official benchmarks, and where imported tables live."""

from pathlib import Path

from lightning_nas.storage.files import home
from lightning_nas.task import Task

NASBENCH101, NATS_TOPOLOGY, NATS_SIZE = "nasbench101", "nats-topology", "nats-size"

ARCHITECTURES = {NASBENCH101: 423_624, NATS_TOPOLOGY: 15_625, NATS_SIZE: 32_768}

TASKS = {
    "cifar10": Task(),
    "cifar100": Task(num_classes=100),
    "imagenet16": Task(num_classes=120, image_size=16),
}

# File name and Google Drive id.
NATS_ARCHIVES = {
    NATS_TOPOLOGY: ("NATS-tss-v1_0-3ffb9-simple.tar", "17_saCsj_krKjlCBLOJEpNtzPXArMCqxU"),
    NATS_SIZE: ("NATS-sss-v1_0-50262-simple.tar", "1scOMTUwcQhAMa_IMedp9lTzwmgqHLGgA"),
}


def folder_of(space: str) -> Path:
    return home() / "tables" / space


def path_of(space: str, dataset: str) -> Path:
    return folder_of(space) / f"{dataset.lower()}.parquet"


def how_to_import(space: str) -> str:
    """The sentence that gets a user the official NATS-Bench tables."""
    archive, drive_id = NATS_ARCHIVES[space]
    return (
        f"Download {archive} from https://drive.google.com/file/d/{drive_id}/view in a browser, "
        f"then run `lightning-nas import {archive}`."
    )

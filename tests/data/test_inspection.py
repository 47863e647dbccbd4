import errno
import os
from pathlib import Path

import pytest
import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import TensorDataset

from lightning_nas.data.inspection import class_counts, class_names_of, is_uneven, make_ready, task_of
from lightning_nas.errors import UserError
from lightning_nas.task import Task

LABELS = torch.tensor([0, 0, 0, 0, 1, 2])


def module_of(labels):
    return LightningDataModule.from_datasets(TensorDataset(torch.zeros(6, 1, 8, 12), labels), batch_size=4)


def test_a_plain_module_is_inspected_without_disturbing_the_generator():
    data, state = module_of(LABELS), torch.get_rng_state()
    assert task_of(data) == Task(num_classes=3, channels=1, image_size=12, height=8, width=12)
    assert class_counts(data.train_dataloader(), 4).tolist() == [4, 1, 1, 0]
    assert class_names_of(data) == ["0", "1", "2"]
    assert torch.equal(torch.get_rng_state(), state)
    data.classes = ("a", "b", "c", "d")
    assert (class_names_of(data), task_of(data).num_classes) == (["a", "b", "c", "d"], 4)


@pytest.mark.parametrize("labels", [LABELS.float(), LABELS[:, None], LABELS - 1, LABELS + 1])
def test_unusable_labels_are_refused(labels):
    with pytest.raises(UserError, match="label"):
        class_counts(module_of(labels).train_dataloader(), 3)


def test_rounding_is_not_unevenness():
    counts = [[100, 125], [1, 2], [0, 1], [100, 126], [1, 3]]
    assert [is_uneven(torch.tensor(each)) for each in counts] == [False, False, False, True, True]


def test_a_read_only_home_is_no_obstacle(home, monkeypatch):
    def read_only_open(path, *arguments, real_open=os.open, **options):
        if Path(path).is_relative_to(home):
            raise OSError(errno.EROFS, "Read-only file system")
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(os, "open", read_only_open)
    data, prepared = module_of(LABELS), []
    data.prepare_data = lambda: prepared.append(True)
    make_ready(data)
    make_ready(data)  # would wait for a lock that was kept
    assert prepared == [True, True]
    assert not list(home.glob("*"))

import json
import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty download folder, so that no test sees or touches the user's."""
    monkeypatch.setenv("LIGHTNING_NAS_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    """A test that wants a download must serve it itself."""
    monkeypatch.setattr("lightning_nas.tables.download.URL", "file:///nowhere/nasbench_only108.tfrecord")
    monkeypatch.setattr("torchvision.datasets.CIFAR10.url", "file:///nowhere/cifar-10-python.tar.gz")
    monkeypatch.setattr("torchvision.datasets.CIFAR100.url", "file:///nowhere/cifar-100-python.tar.gz")


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty working directory, for the logs that commands write."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


def folder_named_by(variable, content):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to a folder with {content}")
    return Path(os.environ[variable]).resolve()


@pytest.fixture(scope="session")
def real_data():
    return folder_named_by("LIGHTNING_NAS_TEST_DATA", "the real tables and golden values")


@pytest.fixture(scope="session")
def real_cifar10():
    return folder_named_by("LIGHTNING_NAS_TEST_CIFAR10", "cifar-10-batches-bin")


@pytest.fixture(scope="session")
def golden(real_data):
    return lambda name: json.loads((real_data / "golden" / f"{name}.json").read_text())

"""Checkpoints and models on disk: written whole, and read without running code."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from lightning_nas.storage.files import replacing


def write_tensors(path: Path, content: Mapping[str, Any]) -> None:
    # Through memory, since torch reports a full disk as an obscure RuntimeError.
    torch.save(content, buffer := io.BytesIO())
    with replacing(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def read_tensors(path: Path) -> dict[str, Any]:
    """Nothing, if the file is damaged or holds more than data."""
    with path.open("rb") as file:
        try:
            if zipfile.ZipFile(file).testzip():  # torch ignores the checksums
                return {}
            file.seek(0)
            return dict(torch.load(file, weights_only=True, map_location="cpu"))
        except Exception:  # A broken pickle can raise nearly anything.
            return {}

"""The trained model as one ONNX file."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import asdict
from io import StringIO
from pathlib import Path

import torch
from torch.export import Dim

from lightning_nas.export.classifier import Classifier
from lightning_nas.export.model_file import FORMAT_VERSION
from lightning_nas.storage.files import replacing


def write_onnx(model: Classifier, path: Path) -> None:
    """The input is `images`, the output `probabilities`, and `class_names` and `view` are metadata."""
    channels, size = model.task.channels, model.task.image_size
    free_axes: dict[int, object]
    if model.mean is None:  # The user's loader may give images that are not square.
        example, free_axes = torch.zeros(2, *model.task.input_shape), {0: "batch", 2: Dim.AUTO, 3: Dim.AUTO}
    else:  # The exporter would fix a length that is 1, or that equals another.
        example = torch.zeros(2, size + 5, size + 8, channels, dtype=torch.uint8)
        free_axes = {0: "batch", 1: "height", 2: "width"}
    with _quietly():
        program = torch.onnx.export(
            model,
            (example,),
            input_names=["images"],
            output_names=["probabilities"],
            dynamic_shapes=(free_axes,),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths in them
    program.model.metadata_props.update(
        format_version=str(FORMAT_VERSION), class_names=json.dumps(model.class_names), image_size=str(size)
    )
    if model.mean is not None:
        program.model.metadata_props["view"] = json.dumps(asdict(model.view))
    with replacing(path) as scratch:
        scratch.write_bytes(program.model_proto.SerializeToString())


@contextmanager
def _quietly() -> Iterator[None]:
    disabled = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(disabled)

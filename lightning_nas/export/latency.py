"""How long a network takes for one image. Either function can be a `latency_function`."""

import statistics
import sys
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from lightning_nas.errors import UserError

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

FEWEST_RUNS, TIMED_SECONDS = 3, 0.05
QUANTILE = 0.1
"""Other work only ever slows a run down, by emptying caches, so the quick runs are the true ones."""
CLOCK = time.perf_counter if sys.platform == "win32" else time.thread_time
"""A thread's own time leaves out its waits for a core. Windows counts it in steps of 16 ms."""
PYTORCH_WARM_UP_RUNS, PYTORCH_TIMED_RUNS = 3, 15
ONNX_RUNTIME, PYTORCH = "onnx_runtime_latency", "pytorch_latency"
DEVICE, FUNCTION = "model.limits.latency_device", "model.limits.latency_function"


class NotExportable(UserError):
    pass


def all_from_onnx_runtime(records: Iterable[Mapping[str, Any]]) -> bool:
    """A stored latency names its function. Format 1 named none, and did not use ONNX Runtime."""
    return all(record.get("latency_method") == ONNX_RUNTIME for record in records)


def asks_for_onnx_runtime(settings: Mapping[str, Any]) -> bool:
    """Whether a config's settings, by dotted name, leave latency to ONNX Runtime."""
    return not settings.get(FUNCTION) and settings.get(DEVICE, "cpu").startswith("cpu")


def onnx_runtime_latency(network: nn.Module, image: Tensor) -> float:
    """Milliseconds on one CPU thread."""
    from lightning_nas.export.onnx_tracing import network_as_onnx

    try:
        session = one_thread_session(*network_as_onnx(network, image))
    except Exception as error:  # A user's own layers can fail in any way.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise NotExportable(
            f"Latency is measured in ONNX Runtime, which cannot run this network: {cause}. Change that "
            f"layer, or set model.limits.latency_function to {__name__}.{PYTORCH}."
        ) from error
    return session_latency(session, tuple(image.shape))


def one_thread_session(model: bytes, weights: Mapping[str, np.ndarray]) -> "InferenceSession":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the calling thread then does all the work
    options.log_severity_level = 4  # errors arrive as exceptions
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in weights.values()]
    options.add_external_initializers(list(weights), values)
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    session.external_weights = values  # it may go on reading their memory
    return session


def session_latency(session: "InferenceSession", shape: tuple[int, ...]) -> float:
    # Other values can fade through an untrained network into denormal numbers, on which CPUs are slow.
    inputs = {session.get_inputs()[0].name: np.zeros(shape, np.float32)}
    times = [CLOCK()]
    while len(times) <= FEWEST_RUNS or times[-1] - times[0] < TIMED_SECONDS:
        session.run(None, inputs)
        times.append(CLOCK())
    return 1000 * float(np.quantile(np.diff(times), QUANTILE, method="lower"))


@torch.inference_mode()
def pytorch_latency(network: nn.Module, image: Tensor) -> float:
    """The median milliseconds of eager passes on the image's device, which should be otherwise idle."""
    seconds = []
    for _ in range(PYTORCH_WARM_UP_RUNS + PYTORCH_TIMED_RUNS):
        started = time.perf_counter()
        network(image).cpu()  # the copy waits for the device
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds[PYTORCH_WARM_UP_RUNS:])

"""How long a network takes for one image."""

import statistics
import time

import torch
from torch import Tensor, nn

WARM_UP_RUNS, TIMED_RUNS = 3, 15


@torch.inference_mode()
def median_latency_ms(network: nn.Module, image: Tensor) -> float:
    seconds = []
    for _ in range(WARM_UP_RUNS + TIMED_RUNS):
        started = time.perf_counter()
        network(image).cpu()  # the copy waits for the device
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds[WARM_UP_RUNS:])

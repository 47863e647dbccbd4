"""Our NASWT beside the published procedure, on random cells. Both build their network.

Our commands tune the process's memory allocator, so the published one is timed both before and after that.
"""

import time
from collections.abc import Callable

import numpy as np
import torch
from public_networks import SPACES, argument_parser, public_network, random_cells
from torch import Tensor, nn

from lightning_nas.data import CIFAR10, make_ready
from lightning_nas.networks.naswt import naswt
from lightning_nas.spaces import Architecture, Space
from lightning_nas.training.allocator import keep_freed_memory


def published_naswt(network: nn.Module, images: Tensor) -> float:
    """A forward pass, a backward pass, and a second forward pass with two float products for each ReLU."""
    kernel = np.zeros((len(images), len(images)))

    def count(module: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        on = (inputs[0].view(len(images), -1) > 0).float()
        off = 1 - on
        kernel[:] += (on @ on.T).numpy() + (off @ off.T).numpy()

    logits = network(images.clone().requires_grad_())
    logits.backward(torch.ones_like(logits))
    for module in network.modules():
        if isinstance(module, nn.ReLU):
            module.register_forward_hook(count)
    network(images)
    return np.linalg.slogdet(kernel).logabsdet


def main() -> None:
    parser = argument_parser(__doc__, cells=40, threads=1)
    parser.add_argument("--batch_size", type=int, default=128, help="images in the batch")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.manual_seed(args.seed)
    make_ready(data := CIFAR10(args.root))
    images = data.sample_images(args.batch_size, args.seed).contiguous()

    def published(space: Space, architecture: Architecture) -> float:
        return published_naswt(public_network(space, architecture), images)

    def ours(space: Space, architecture: Architecture) -> float:
        return naswt(space.build(architecture), images)

    def measure(score: Callable[[Space, Architecture], float], space: Space) -> tuple[float, list[float]]:
        warm_up, *cells = random_cells(space, args.cells + 1, args.seed)
        score(space, warm_up)
        start = time.perf_counter()
        scores = [score(space, cell) for cell in cells]
        return (time.perf_counter() - start) / len(cells), scores

    rounds = [[measure(published, SPACES[name]) for name in args.spaces]]
    keep_freed_memory()
    rounds += [[measure(score, SPACES[name]) for name in args.spaces] for score in (ours, published)]
    print(f"Seconds a cell: {args.cells} cells, batch {args.batch_size}, {args.threads} thread(s)")
    print(f"{'space':14}{'ours':>8}{'published':>18}{'with our allocator':>20}{'correlation of scores':>23}")
    for name, (slow, theirs), (fast, scores), (helped, _) in zip(args.spaces, *rounds, strict=True):
        gains = (f"{seconds:.3f} ({seconds / fast:.1f}x)" for seconds in (slow, helped))
        print(
            f"{name:14}{fast:8.3f}{next(gains):>18}{next(gains):>20}{np.corrcoef(theirs, scores)[0, 1]:23.3f}"
        )


if __name__ == "__main__":
    main()

"""Our NASWT beside the published procedure, taking turns on random cells. Both build their network."""

import time

import numpy as np
import torch
from public_networks import SPACES, argument_parser, public_network, random_cells
from torch import Tensor, nn

from lightning_nas.data import CIFAR10
from lightning_nas.scoring import naswt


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
    data = CIFAR10(args.root)
    data.prepare_data()
    images = data.sample_images(args.batch_size, args.seed).contiguous()

    print(f"Seconds a cell: {args.cells} cells, batch {args.batch_size}, {args.threads} thread(s)")
    print(f"{'space':14}{'published':>10}{'ours':>8}{'speed-up':>10}{'correlation of scores':>23}")
    for name in args.spaces:
        space, seconds, scores = SPACES[name], [], []
        # The first cell only warms up. Our allocator setting then helps the published procedure too.
        for architecture in random_cells(space, args.cells + 1, args.seed):
            start = time.perf_counter()
            published = published_naswt(public_network(space, architecture), images)
            middle = time.perf_counter()
            ours = naswt(space.build(architecture), images)
            seconds.append((middle - start, time.perf_counter() - middle))
            scores.append((published, ours))
        slow, fast = np.mean(seconds[1:], axis=0)
        correlation = np.corrcoef(np.transpose(scores))[0, 1]
        print(f"{name:14}{slow:10.3f}{fast:8.3f}{slow / fast:9.1f}x{correlation:23.3f}", flush=True)


if __name__ == "__main__":
    main()

"""Our training beside a reference loop, taking turns on random cells of the benchmarks' own networks.

The reference is the public network in float32 and the default layout, fed by a DataLoader with
torchvision's per-image crop, flip and normalisation. Each side trains a short epoch after a warm-up.
"""

import logging
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice

import numpy as np
import torch
from PIL import Image
from public_networks import SPACES, argument_parser, public_network, random_cells
from pytorch_lightning import Trainer
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from lightning_nas.data import CIFAR10
from lightning_nas.fitting import Runner, default_precision
from lightning_nas.networks.candidate import Candidate
from lightning_nas.networks.recipe import Recipe
from lightning_nas.task import Task

BATCH_SIZE = 256


class PerImage(Dataset):
    """What torchvision's CIFAR10 does, on the first images of either layout."""

    def __init__(self, data: CIFAR10, count: int) -> None:
        self.pixels, self.labels = (np.ascontiguousarray(array[:count]) for array in data.read("train"))
        self.transform = transforms.Compose(
            [
                transforms.RandomCrop(32, padding=4),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
                transforms.Normalize(np.divide(data.mean, 255), np.divide(data.std, 255)),
            ]
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.pixels[index])), int(self.labels[index])


def reference_epoch(network: nn.Module, device: torch.device, batches: Iterable) -> None:
    optimizer = torch.optim.SGD(network.parameters(), lr=0.1, momentum=0.9, weight_decay=5e-4, nesterov=True)
    for images, labels in batches:
        logits = network(images.to(device, non_blocking=True))
        nn.functional.cross_entropy(logits, labels.to(device, non_blocking=True)).backward()
        optimizer.step()
        optimizer.zero_grad()


def epoch_seconds(train: Callable[[Iterable], None], batches: Iterable, device: torch.device) -> float:
    def clock() -> float:
        if device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()

    train(islice(batches, 1))
    start = clock()
    train(batches)
    return clock() - start


def main() -> None:
    parser = argument_parser(__doc__, cells=6, threads=2)
    parser.add_argument("--steps", type=int, default=4, help=f"batches of {BATCH_SIZE} in an epoch")
    parser.add_argument("--accelerator", choices=["cpu", "cuda"], default="cpu", help="where to train")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.manual_seed(args.seed)
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    device, count = torch.device(args.accelerator), args.steps * BATCH_SIZE
    data = CIFAR10(args.root, batch_size=BATCH_SIZE, train_images=count)
    data.prepare_data()
    batches = data.train_dataloader().to(device)
    on_gpu = (
        {"num_workers": 4, "pin_memory": True, "persistent_workers": True} if device.type == "cuda" else {}
    )
    loader = DataLoader(PerImage(data, count), BATCH_SIZE, shuffle=True, **on_gpu)
    runners = {
        precision: Runner(Trainer(accelerator=args.accelerator, devices=1, precision=precision, logger=False))
        for precision in ("32-true", default_precision(device))
    }

    print(f"Images a second: {args.cells} cells, {count} images each, {device}, {args.threads} thread(s)")
    print(f"{'space':14}{'reference':>10}" + "".join(f"{precision:>18}" for precision in runners))
    for name in args.spaces:
        space, seconds = SPACES[name], np.zeros(1 + len(runners))
        for architecture in random_cells(space, args.cells, args.seed):
            reference = partial(reference_epoch, public_network(space, architecture).to(device), device)
            seconds[0] += epoch_seconds(reference, loader, device)
            for column, runner in enumerate(runners.values(), start=1):
                candidate = Candidate(space.build(architecture), Task(), Recipe(), steps=args.steps)
                seconds[column] += epoch_seconds(partial(runner.fit, candidate, epochs=1), batches, device)
        slow, *ours = args.cells * count / seconds
        print(f"{name:14}{slow:10.0f}" + "".join(f"{fast:11.0f} ({fast / slow:.1f}x)" for fast in ours))


if __name__ == "__main__":
    main()

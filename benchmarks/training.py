"""Our training beside a reference loop, on random cells of the benchmarks' own networks.

The reference is the public network in float32 and the default layout, fed by a DataLoader with
torchvision's per-image crop, flip and normalisation. Each side trains a short epoch after a warm-up.
Our commands tune the process's memory allocator, so the reference is timed both before and after that.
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

from lightning_nas.data import CIFAR10, make_ready
from lightning_nas.spaces import Architecture, Space
from lightning_nas.task import Task
from lightning_nas.training.allocator import keep_freed_memory
from lightning_nas.training.candidate import Candidate
from lightning_nas.training.recipe import Recipe
from lightning_nas.training.runner import Runner, default_precision

BATCH_SIZE = 256


class PerImage(Dataset):
    """What torchvision's CIFAR10 does, on the same images."""

    def __init__(self, data: CIFAR10) -> None:
        batches = data.train_dataloader()
        self.pixels, self.labels = batches.pixels.numpy(), batches.labels.numpy()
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
    parser.add_argument("--steps", type=int, default=12, help=f"batches of {BATCH_SIZE} in an epoch")
    parser.add_argument("--accelerator", choices=["cpu", "cuda"], default="cpu", help="where to train")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.manual_seed(args.seed)
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    device, count = torch.device(args.accelerator), args.steps * BATCH_SIZE
    data = CIFAR10(args.root, batch_size=BATCH_SIZE, train_images=count)
    make_ready(data)
    batches = data.train_dataloader().to(device)
    on_gpu = (
        {"num_workers": 4, "pin_memory": True, "persistent_workers": True} if device.type == "cuda" else {}
    )
    loader = DataLoader(PerImage(data), BATCH_SIZE, shuffle=True, **on_gpu)
    cells = {name: list(random_cells(SPACES[name], args.cells, args.seed)) for name in args.spaces}

    def reference(space: Space, architecture: Architecture) -> float:
        network = public_network(space, architecture).to(device)
        return epoch_seconds(partial(reference_epoch, network, device), loader, device)

    def ours(precision: str, recipe: Recipe, space: Space, architecture: Architecture, graphs=False) -> float:
        keep_freed_memory()
        trainer = Trainer(accelerator=args.accelerator, devices=1, precision=precision, logger=False)
        candidate = Candidate(space.build(architecture), Task(), recipe, steps=args.steps)
        candidate.replayable = graphs
        return epoch_seconds(partial(Runner(trainer).fit, candidate, epochs=1), batches, device)

    fastest, sgd = default_precision(device), Recipe(muon_rate=None)
    loops = {
        "reference": reference,
        "ours, 32-true": partial(ours, "32-true", sgd),
        f"ours, {fastest}": partial(ours, fastest, sgd),
        f"ours, {fastest}, Muon": partial(ours, fastest, Recipe()),
        "reference, our allocator": reference,
    }
    if device.type == "cuda":
        loops[f"ours, {fastest}, graphs"] = partial(ours, fastest, sgd, graphs=True)
    print(f"Images a second: {args.cells} cells, {count} images each, {device}, {args.threads} thread(s)")
    print(" " * 26 + "".join(f"{name:>16}" for name in cells))
    slow = None
    for label, loop in loops.items():
        seconds = [np.mean([loop(SPACES[name], cell) for cell in cells[name]]) for name in cells]
        speeds = count / np.array(seconds)
        slow = speeds if slow is None else slow
        columns = (f"{speed:9.0f} ({gain:.1f}x)" for speed, gain in zip(speeds, speeds / slow, strict=True))
        print(f"{label:26}" + "".join(columns), flush=True)


if __name__ == "__main__":
    main()

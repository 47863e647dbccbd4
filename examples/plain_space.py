"""A whole space: plain convolutional networks, with a kernel and a depth for each of three stages."""

from typing import Any

from torch import nn

from lightning_nas.networks.skeleton import stem
from lightning_nas.spaces import ChoiceSpace
from lightning_nas.task import Task

STAGES = (1, 2, 3)


class PlainSpace(ChoiceSpace):
    def __init__(self, width: int = 16) -> None:
        super().__init__(
            {
                **{f"kernel{stage}": [1, 3, 5] for stage in STAGES},
                **{f"depth{stage}": [1, 2] for stage in STAGES},
                "pool": [nn.MaxPool2d, nn.AvgPool2d],
            }
        )
        self.width = width

    def network(self, chosen: dict[str, Any], task: Task) -> nn.Module:
        layers = [*stem(task.channels, self.width, task.image_size), nn.ReLU()]  # shrinks large images
        channels = self.width
        for stage in STAGES:
            kernel, width = chosen[f"kernel{stage}"], stage * self.width
            if stage > 1:
                layers.append(chosen["pool"](2, ceil_mode=True))
            for _ in range(chosen[f"depth{stage}"]):
                convolution = nn.Conv2d(channels, width, kernel, padding=kernel // 2, bias=False)
                layers += [convolution, nn.BatchNorm2d(width), nn.ReLU()]
                channels = width
        head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, task.num_classes)
        return nn.Sequential(*layers, *head)

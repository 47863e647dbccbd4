"""An operation for a CellSpace: it takes the number of channels, and keeps its input's shape."""

from torch import Tensor, nn


class Gate(nn.Module):
    """Squeeze and excitation: the whole image decides how much of each channel passes."""

    def __init__(self, channels: int, reduction: int = 4) -> None:
        super().__init__()
        hidden = max(channels // reduction, 1)
        self.weigh = nn.Sequential(
            nn.AdaptiveAvgPool2d(1),
            nn.Conv2d(channels, hidden, 1),
            nn.ReLU(),
            nn.Conv2d(hidden, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weigh(x)

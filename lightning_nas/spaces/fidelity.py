"""How far an evaluation is scaled down from the final training."""

from dataclasses import dataclass

from lightning_nas.errors import require, require_positive


@dataclass(frozen=True)
class Fidelity:
    """The defaults scale nothing down.

    Args:
        epochs: The length of the training.
        data_share: The share of the training batches that an epoch reads.
        image_size: Larger images are shrunk to a square of this side.
        width: Channels of the network's stem.
        cells_per_stage: The network's depth. A space without cells ignores it.
    """

    epochs: int | None = None
    data_share: float = 1.0
    image_size: int | None = None
    width: int | None = None
    cells_per_stage: int | None = None

    def __post_init__(self) -> None:
        require_positive(**vars(self))
        require(self.data_share <= 1, f"data_share must be at most 1, but is {self.data_share}.")


FULL_FIDELITY = Fidelity()

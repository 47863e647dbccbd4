"""`score`: NASWT, parameters and FLOPs of given architectures."""

import numpy as np
from pytorch_lightning import LightningDataModule

from lightning_nas.cli.parsing import Parser
from lightning_nas.cli.runner import standalone_runner
from lightning_nas.data import make_ready
from lightning_nas.evaluators import Naswt
from lightning_nas.spaces import Space


def main(arguments: list[str]) -> None:
    parser = Parser(prog="lightning-nas score", description="Score architectures without training them.")
    parser.add_argument("architectures", nargs="+", help="Architectures as text, each in quotes.")
    parser.add_argument(
        "--space", type=Space, required=True, help="NasBench101, NatsTopology, NatsSize or your own."
    )
    parser.add_argument(
        "--data",
        type=LightningDataModule,
        default={"class_path": "lightning_nas.data.CIFAR10"},
        help="The images.",
    )
    parser.add_argument(
        "--batch_size", type=int, default=128, help="Scores are comparable only at equal sizes."
    )
    parser.add_argument("--seed", type=int, default=0, help="Decides the batch and the weights.")
    config = parser.instantiate_classes(parser.parse_args(arguments))
    architectures = [config.space.parse(text) for text in config.architectures]

    scorer = Naswt(config.batch_size)
    make_ready(config.data)
    scorer.setup(config.space, config.data, standalone_runner("cpu"))
    print(f"{'NASWT':>10} {'parameters':>12} {'FLOPs':>15}  architecture")
    for architecture in architectures:
        score = scorer.evaluate(architecture, 0, config.seed).fitness
        params, flops = config.space.sizes(np.array([architecture.genes]), scorer.task)[0]
        print(f"{-np.inf if score is None else score:10.2f} {params:12,} {flops:15,}  {architecture}")

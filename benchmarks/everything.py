"""Every command and public function, on each space, at a usual size and at ten times that.

Each case runs in a process forked after the imports, in an empty folder. Its memory includes theirs.
Only NATS-Bench's topology space has a table that needs no download, so searches on the others get a
made-up fitness, which leaves the searcher's and the engine's time.
"""

import argparse
import contextlib
import os
import re
import runpy
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from large_folder import write_folder

import lightning_nas.cli.fit
from lightning_nas import cli, naswt, spaces
from lightning_nas.distributed.cores import available_cores
from lightning_nas.evaluators import Evaluator, Result
from lightning_nas.task import Task

ROOT = Path(__file__).resolve().parent.parent
SPACES = {
    "NatsTopology": {},
    "NatsSize": {},
    "NasBench101": {"width": 16},
    "CellSpace": {},
}
SEARCHERS = ("GuidedEvolution", "NasEaFa", "GeneticAlgorithm", "RegularizedEvolution", "LocalSearch")
Case = Callable[[int], Callable[[], object]]
"""Given the size, prepares what is not timed and returns what is."""


class MadeUp(Evaluator):
    def evaluate(self, architecture, epochs, seed):
        return Result(np.sin(np.arange(len(architecture.genes)) + architecture.genes).sum(), cost_seconds=1)


def command(*arguments: object) -> Callable[[], None]:
    return partial(cli.main, list(map(str, arguments)))


def cells(space: spaces.Space, count: int) -> list[spaces.Architecture]:
    return list(map(space.architecture, space.prune(space.sample(count, np.random.default_rng(0)))))


def cases_of_space(name: str, cifar: list[str]) -> Iterator[tuple[str, int, Case]]:
    space = getattr(spaces, name)(**SPACES[name])
    options = [
        "--model.space",
        name,
        *(f"--model.space.{key}={value}" for key, value in SPACES[name].items()),
    ]
    [cell] = cells(space, 1)

    def fit(evaluator: str, searcher: str, evaluations: int, *more: object) -> Callable[[], None]:
        parts = "--model.evaluator", evaluator, "--model.searcher", searcher
        return command(
            "fit", "--run_dir=run", *options, *parts, f"--model.budget.evaluations={evaluations}", *more
        )

    def texts(count: int) -> Callable[[], object]:
        written = list(map(str, cells(space, count)))
        return lambda: list(map(space.parse, written))

    def train(images: int) -> Callable[[], None]:
        few = f"--data.train_images={images}", f"--data.val_images={images // 4}"
        return fit("Training", "RandomSearch", 1, "--model.evaluator.epochs=1", *cifar, *few)

    def score(count: int) -> Callable[[], None]:
        return command("score", f"--space={name}", *cifar, "--batch_size=32", "--", *cells(space, count))

    yield "parse, texts", 1000, texts
    yield "build, networks", 10, lambda count: lambda: list(map(space.build, cells(space, count)))
    yield (
        "sizes, genomes",
        10_000,
        lambda n: partial(space.sizes, space.sample(n, np.random.default_rng(0)), Task()),
    )
    yield (
        "naswt, batch size",
        64,
        lambda size: partial(naswt, space.build(cell), torch.randn(size, 3, 32, 32)),
    )
    yield "score, architectures", 2, score
    for searcher in SEARCHERS:
        yield f"fit {searcher}, evaluations", 100, partial(fit, "__main__.MadeUp", searcher)
    yield "fit Training, images", 512, train


def other_cases(root: str | None, cifar: list[str]) -> Iterator[tuple[str, int, Case]]:
    def search(evaluations: int) -> Callable[[], None]:
        return command(
            "fit", "--config=quickstart", "--run_dir=run", f"--model.budget.evaluations={evaluations}"
        )

    def after_search(then: Callable[[int], Callable[[], None]], evaluations: int) -> Callable[[], None]:
        search(evaluations)()
        return then(evaluations)

    def table(rows: int) -> Callable[[], None]:
        columns = {"architecture": list(map(str, cells(spaces.NatsSize(), rows))), "epochs": [12] * rows}
        columns |= {"repeat": range(rows), "val_accuracy": np.linspace(0, 1, rows)}
        pq.write_table(pa.table(columns, metadata={"space": "nats-size", "dataset": "x"}), "table.parquet")
        os.environ["LIGHTNING_NAS_HOME"] = "home"
        return command("import", "table.parquet")

    def retrain(images: int) -> Callable[[], None]:
        write_folder(root, Path("images"), images)
        os.environ["LIGHTNING_NAS_HOME"] = "home"
        network = "--model.space=NatsSize", "--architecture=8:8:8:8:8"
        return command(
            "retrain", *network, "--data=ImageFolder", "--data.root=images", "--epochs=1", "--output_dir=out"
        )

    def predict(images: int) -> Callable[[], object]:
        retrain(200)()
        paths = [next(Path("images").glob("*/*.jpg"))] * images
        return lambda: lightning_nas.load("out/model.pt").predict(paths)

    yield "fit on a table, evaluations", 100, search
    yield "continue a run, evaluations", 100, partial(after_search, search)
    yield "report, evaluations", 100, partial(after_search, lambda _: command("report", "--run_dir=run"))
    yield "import, rows", 10_000, table
    yield "retrain, JPEGs", 200, retrain
    yield "load and predict, JPEGs", 100, predict
    yield (
        "journey: comparison, seeds",
        20,
        lambda n: command("study", "--config=studies/baselines-cifar10", f"--seeds={n}"),
    )
    thesis = "study", "--config=studies/thesis-nats", "--seeds=1", *cifar
    yield "journey: thesis, evaluations", 5, lambda n: command(*thesis, f"--model.budget.evaluations={n}")
    yield (
        "journey: digits, images",
        179,
        lambda n: partial(runpy.run_path(str(ROOT / "examples/digits/run.py"))["main"], n),
    )


def measure(case: Case, size: int) -> tuple[float, float]:
    """Seconds, and the peak of the largest process in GB."""
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        if not (child := os.fork()):
            try:
                for stream in (1, 2):
                    os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
                torch.set_num_threads(available_cores())
                timed = case(size)
                started = time.perf_counter()
                timed()
                Path("seconds").write_text(str(time.perf_counter() - started))
            except BaseException:
                traceback.print_exc()
            os._exit(0)
        usage = os.wait4(child, 0)[2]
        if not Path("seconds").exists():
            sys.exit(Path("log").read_text())
        return float(Path("seconds").read_text()), usage.ru_maxrss / 1e6


def start_up_seconds(*arguments: object) -> float:
    def once() -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], capture_output=True)
        return time.perf_counter() - started

    return min(once() for _ in range(2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", help="where CIFAR-10 is, if not in the download folder")
    parser.add_argument("--only", default="", help="a regular expression that chooses among the cases")
    args = parser.parse_args()
    root = args.root and str(Path(args.root).resolve())
    cifar = ["--data=CIFAR10", *([f"--data.root={root}"] if root else [])]

    for name, arguments in {
        "start-up: import Lightning": ("-c", "import pytorch_lightning"),
        "start-up: fit --help": (ROOT / "train.py", "fit", "--help"),
        "start-up: a config error": (ROOT / "train.py", "fit", "--config=quickstart", "--model.budgte=1"),
    }.items():
        if re.search(args.only, name):
            print(f"{name:52}{start_up_seconds(*arguments):15.2f}", flush=True)

    torch.set_num_threads(1)  # a process that has used OpenMP's threads cannot fork
    cases = [(f"{space} {name}", *rest) for space in SPACES for name, *rest in cases_of_space(space, cifar)]
    print(f"{'case, and what its size counts':52}{'size':>7}{'s':>8}{'GB':>6}{'10x: s':>9}{'GB':>6}")
    for name, size, case in [*cases, *other_cases(root, cifar)]:
        if re.search(args.only, name):
            (seconds, peak), (more_seconds, higher_peak) = measure(case, size), measure(case, 10 * size)
            print(
                f"{name:52}{size:7}{seconds:8.2f}{peak:6.2f}{more_seconds:9.2f}{higher_peak:6.2f}", flush=True
            )


if __name__ == "__main__":
    main()

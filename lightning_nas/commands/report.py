"""`report`: figures and a summary of a run or a study, finished or not."""

from typing import Any

import numpy as np
import yaml

from lightning_nas.commands.parsing import Parser
from lightning_nas.engine.run_folder import RunFolder, read_stamp
from lightning_nas.engine.trials import Trial
from lightning_nas.errors import require
from lightning_nas.reports.drawing import draw_cell
from lightning_nas.spaces import Space
from lightning_nas.studies.folder import StudyFolder
from lightning_nas.studies.rows import labelled, trial_rows
from lightning_nas.tables import open_table
from lightning_nas.task import Task


def main(arguments: list[str]) -> None:
    parser = Parser(prog="lightning-nas report", description="Report on a run or a study, finished or not.")
    parser.add_argument("--run_dir", type=str, required=True, help="The folder of a run or a study.")
    path = parser.parse_args(arguments).run_dir
    if (study := StudyFolder(path)).stamp.exists():
        report_study(study)
    else:
        require(
            RunFolder(path).stamp.exists(),
            f"{path} holds no run or study. Give the folder that `fit` or `study` named, "
            "such as logs/quickstart/version_0.",
        )
        report_run(RunFolder(path))


def report_study(folder: StudyFolder) -> None:
    from lightning_nas.reports.report import write_report

    print(write_report(*folder.gather(), folder.path / "report"))


def report_run(folder: RunFolder) -> None:
    from lightning_nas.reports.report import write_report

    stamp, trials = read_stamp(folder.stamp), folder.trials.trials()
    require(trials, f"The run in {folder.path} has finished no evaluation yet. Continue it, or wait.")
    space, settings = _space(folder), stamp["identity"]
    truth = open_table(stamp["report_table"], space) if stamp["report_table"] else None
    genomes = np.array([space.parse(trial.architecture).genes for trial in trials])
    winners = _winners(trials, stamp["facts"]["epochs"], read_stamp(folder.best))
    rows = trial_rows(trials, genomes, winners, space, Task(**stamp["task"]), truth)
    method = settings["the searcher"]
    facts = {
        "title": "/".join(folder.path.resolve().parts[-2:]),
        "table": truth and truth.description,
        "methods": {method: stamp["facts"]},
    }
    cell = None if winners[-1] is None else draw_cell(space, space.architecture(genomes[winners[-1]]))
    print(
        write_report(labelled(rows, method, settings["seed_everything"]), facts, folder.path / "report", cell)
    )


def _space(folder: RunFolder) -> Space:
    require(folder.config.exists(), f"A report needs {folder.config}, which only the `fit` command writes.")
    config = yaml.safe_load(folder.config.read_bytes())["model"]["space"]
    parser = Parser()
    parser.add_argument("--space", type=Space)
    return parser.instantiate_classes(parser.parse_object({"space": config})).space


def _winners(trials: list[Trial], epochs: int, best: dict[str, Any]) -> list[int | None]:
    """The fittest so far, until the searcher names its own winner at the end."""
    winners: list[int | None] = []
    leader = None
    for position, trial in enumerate(trials):
        to_beat = -np.inf if leader is None else trials[leader].standing
        if trial.epochs == epochs and trial.standing > to_beat:
            leader = position
        winners.append(leader)
    if best.get("evaluations") == len(trials):
        winners[-1] = [trial.index for trial in trials].index(best["index"])
    return winners

"""`report`: figures and a summary of a run or a study, finished or not."""

import numpy as np

from lightning_nas.cli.locations import recall_folders, searched_space
from lightning_nas.cli.parsing import Parser
from lightning_nas.engine.trials import Trial
from lightning_nas.engine.winner import fitter, stored_winner
from lightning_nas.errors import require
from lightning_nas.reports.drawing import draw_cell
from lightning_nas.spaces import Space
from lightning_nas.storage.code_fingerprint import code_change
from lightning_nas.storage.paths import with_present_paths
from lightning_nas.storage.run_folder import RunFolder, read_manifest
from lightning_nas.storage.study_folder import StudyFolder
from lightning_nas.studies.rows import labelled, trial_rows
from lightning_nas.tables import open_table
from lightning_nas.task import Task


def main(arguments: list[str]) -> None:
    parser = Parser(prog="lightning-nas report", description="Report on a run or a study, finished or not.")
    parser.add_argument("--run_dir", type=str, required=True, help="The folder of a run or a study.")
    path = parser.parse_args(arguments).run_dir
    recall_folders(arguments)
    if (study := StudyFolder(path)).manifest.exists():
        report_study(study)
    else:
        require(
            RunFolder(path).manifest.exists(),
            f"{path} holds no run or study. Give the folder that `fit` or `study` named, "
            "such as logs/quickstart/version_0.",
        )
        report_run(RunFolder(path))


def report_study(folder: StudyFolder) -> None:
    from lightning_nas.reports.report import write_report

    print(write_report(*folder.gather(), folder.path / "report"))


def report_run(folder: RunFolder) -> None:
    from lightning_nas.reports.report import write_report

    manifest, trials = read_manifest(folder.manifest), folder.trials.trials()
    require(trials, f"The run in {folder.path} has finished no evaluation yet. Continue it, or wait.")
    require(folder.config.exists(), f"A report needs {folder.config}, which only the `fit` command writes.")
    space, task, settings = searched_space(folder), Task(**manifest["task"]), manifest["identity"]
    table = with_present_paths({"report_table": manifest["report_table"]}, manifest)["report_table"]
    truth = open_table(table, space) if table else None
    genomes = np.array([space.parse(trial.architecture).genes for trial in trials])
    winners = _winners(trials, manifest["facts"]["epochs"], space, task)
    if winner := stored_winner(folder, trials, space):
        winners[-1] = trials.index(winner)
    known_task = task if manifest["facts"].get("knows_sizes", True) else None
    rows = trial_rows(trials, genomes, winners, space, known_task, truth)
    method = settings["the searcher"]
    facts = {
        "title": "/".join(folder.path.resolve().parts[-2:]),
        "table": truth and truth.description,
        "images": manifest.get("images"),
        "methods": {method: manifest["facts"] | {"source_changed": bool(code_change(manifest.get("code")))}},
    }
    cell = None if winners[-1] is None else draw_cell(space, space.architecture(genomes[winners[-1]]))
    samples = folder.samples.read_bytes() if facts["images"] and folder.samples.exists() else None
    rows = labelled(rows, method, settings["seed_everything"])
    print(write_report(rows, facts, folder.path / "report", cell, samples))


def _winners(trials: list[Trial], epochs: int, space: Space, task: Task) -> list[int | None]:
    """After each trial, the position of the fittest so far."""
    positions = {trial: position for position, trial in enumerate(trials)}
    winners: list[int | None] = []
    leader = None
    for trial in trials:
        if trial.epochs == epochs and trial.fitness is not None:
            leader = fitter(leader, trial, space, task)
        winners.append(None if leader is None else positions[leader])
    return winners

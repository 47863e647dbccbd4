"""`report`: figures and a summary of a run or a study, finished or not."""

from typing import Any, get_args

from lightning_nas.cli.locations import recall_folders, searched_space
from lightning_nas.cli.parsing import Parser
from lightning_nas.engine.limits import Limits
from lightning_nas.engine.winner import stored_trials, stored_winner, winners_so_far
from lightning_nas.errors import require
from lightning_nas.problem import Cost
from lightning_nas.reports.drawing import draw_cell
from lightning_nas.spaces import Space
from lightning_nas.storage.code_fingerprint import code_change
from lightning_nas.storage.paths import with_present_paths
from lightning_nas.storage.run_folder import RunFolder, read_manifest
from lightning_nas.storage.study_folder import StudyFolder
from lightning_nas.studies.rows import labelled, trial_rows
from lightning_nas.studies.truth import Truth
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

    require(
        folder.trials.read(),
        f"The run in {folder.path} has finished no evaluation yet. Continue it, or wait.",
    )
    require(folder.config.exists(), f"A report needs {folder.config}, which only the `fit` command writes.")
    manifest, space = read_manifest(folder.manifest), searched_space(folder)
    trials, truth = stored_trials(folder, space), _truth(manifest, space)
    winners = winners_so_far(folder, trials, space)
    if winner := stored_winner(folder, trials, space):  # a searcher of the user's own may have named another
        winners[-1] = trials.index(winner)
    method, seed = (manifest["identity"][name] for name in ("the searcher", "seed_everything"))
    rows = labelled(trial_rows(trials, winners, manifest["facts"], truth), method, seed)
    facts = {
        "title": "/".join(folder.path.resolve().parts[-2:]),
        "table": truth and truth.table.description,
        "images": manifest.get("images"),
        "methods": {method: manifest["facts"] | {"source_changed": bool(code_change(manifest.get("code")))}},
    }
    cell = draw_cell(space, space.parse(winner.architecture)) if winner else None
    samples = folder.samples.read_bytes() if facts["images"] and folder.samples.exists() else None
    print(write_report(rows, facts, folder.path / "report", cell, samples))


def _truth(manifest: dict[str, Any], space: Space) -> Truth | None:
    table = with_present_paths({"report_table": manifest["report_table"]}, manifest)["report_table"]
    limits = Limits(**{name: manifest["config"].get(f"model.limits.{name}") for name in get_args(Cost)})
    return Truth(open_table(table, space), space, Task(**manifest["task"]), limits) if table else None

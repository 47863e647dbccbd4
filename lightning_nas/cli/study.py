"""`study`: several methods over many seeds."""

from typing import Any

import yaml
from jsonargparse import Namespace

from lightning_nas.cli.locations import make_paths_absolute, recall_folders
from lightning_nas.cli.parsing import Parser, add_search_arguments, logs_folder
from lightning_nas.cli.report import report_study
from lightning_nas.cli.study_methods import Methods
from lightning_nas.distributed.cores import available_cores
from lightning_nas.errors import require, require_positive
from lightning_nas.searchers import Start
from lightning_nas.storage.full_disk import explaining_full_disk
from lightning_nas.storage.run_folder import locked, new_version
from lightning_nas.storage.study_folder import StudyFolder
from lightning_nas.studies.study import run_study
from lightning_nas.studies.workers import Workers, visible_gpus


def build_parser() -> Parser:
    parser = Parser(prog="lightning-nas study", description="Compare methods over many seeds.")
    add = parser.add_argument
    add("-c", "--config", action="config", help="A YAML file of these options, or a shipped one's name.")
    add(
        "--methods",
        type=dict[str, dict[str, Any]],
        required=True,
        help="The keys of `model` that each replaces.",
    )
    add("--seeds", type=int, default=10, help="How many searches each method gets.")
    add("--first_seed", type=int, default=0, help="The others follow it.")
    add("--start", type=Start | None, help="Give every searcher this start.")
    add("--run_dir", type=str | None, help="The study's folder; a study that it holds is continued.")
    add("--only", nargs="*", default=[], metavar="METHOD", help="Run only these methods.")
    add(
        "--rerun",
        nargs="*",
        default=[],
        metavar="METHOD",
        help="Set these methods' results aside and run them again.",
    )
    add("--workers", type=int | None, help="Searches at once. By default one for each GPU or core.")
    add(
        "--accelerator",
        type=str,
        default="auto",
        choices=["auto", "cpu", "cuda"],
        help="With auto, GPUs are used if an evaluator runs networks.",
    )
    add_search_arguments(parser)
    return parser


def main(arguments: list[str]) -> None:
    parser = build_parser()
    earlier_folders = recall_folders(arguments)
    config = parser.parse_args(arguments)
    make_paths_absolute(config, earlier_folders)
    require_positive(seeds=config.seeds, workers=config.workers)
    require(
        0 <= config.first_seed <= 2**32 - config.seeds,
        f"Seeds must lie between 0 and {2**32 - 1}, but first_seed is {config.first_seed}.",
    )
    config.methods = {str(name): replaced for name, replaced in config.methods.items()}
    require(config.run_dir or not config.rerun, "--rerun needs the study's folder. Give it as --run_dir.")
    require(config.methods, "The study has no methods. List them under `methods`.")
    for name in config.only + config.rerun:
        require(
            name in config.methods, f"There is no method {name!r}. Choose from {', '.join(config.methods)}."
        )
    text = parser.dump(Namespace({**vars(config), "only": [], "rerun": []}), skip_unset=False)
    names = [name for name in config.methods if not config.only or name in config.only + config.rerun]
    methods = Methods(yaml.safe_load(text), names)

    logs = logs_folder(config.config)
    folder = StudyFolder(config.run_dir or new_version(logs))
    seeds = range(config.first_seed, config.first_seed + config.seeds)
    print(f"{len(methods)} methods, {len(seeds)} seeds each")
    for table in dict.fromkeys(method.module.truth.description for method in methods if method.module.truth):
        print(f"Table: {table}")
    print(f"Folder: {folder.path} (to continue or extend the study, give it as --run_dir)", flush=True)
    remedy = f"The stored trials are safe. Make room, and continue with --run_dir {folder.path}"
    with explaining_full_disk(remedy), locked(folder.path):
        workers = _workers(methods, config.workers)
        run_study(folder, logs.name, text, methods, seeds, config.rerun, workers)
        report_study(folder)


def _workers(methods: Methods, wanted: int | None) -> Workers:
    # Latencies are measured once for all seeds of a method, so its searches must take turns.
    if any(method.module.measures_latency for method in methods):
        return Workers(1)
    gpus = visible_gpus() if methods.accelerator == "cuda" else []
    return Workers(wanted or len(gpus) or available_cores(), gpus)

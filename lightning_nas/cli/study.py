"""`study`: several methods over many seeds."""

from typing import Any

import yaml
from jsonargparse import Namespace

from lightning_nas.cli.locations import make_paths_absolute, recall_folders
from lightning_nas.cli.parsing import Parser, add_search_arguments, logs_folder
from lightning_nas.cli.report import report_study
from lightning_nas.cli.runner import standalone_runner
from lightning_nas.distributed.cores import available_cores
from lightning_nas.engine.module import DEFAULT_SEARCHER
from lightning_nas.errors import UserError, require, require_positive
from lightning_nas.searchers import Start
from lightning_nas.storage.full_disk import explaining_full_disk
from lightning_nas.storage.run_folder import locked, new_version
from lightning_nas.storage.settings import config_settings
from lightning_nas.storage.study_folder import StudyFolder
from lightning_nas.studies.study import Method, run_study
from lightning_nas.tables.opening import sharing_tables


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
    add("--workers", type=int | None, help="Searches at once. By default one for each core.")
    add(
        "--accelerator",
        type=str,
        default="cpu",
        choices=["cpu", "cuda"],
        help="With cuda, searches take turns.",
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
    with sharing_tables():
        methods = _methods(config, yaml.safe_load(text))
    alone = config.accelerator != "cpu" or any(method.module.limits.latency_ms for method in methods)

    logs = logs_folder(config.config)
    folder = StudyFolder(config.run_dir or new_version(logs))
    seeds = range(config.first_seed, config.first_seed + config.seeds)
    print(f"{len(methods)} methods, {len(seeds)} seeds each")
    for table in dict.fromkeys(method.module.truth.description for method in methods if method.module.truth):
        print(f"Table: {table}")
    print(f"Folder: {folder.path} (to continue or extend the study, give it as --run_dir)", flush=True)
    remedy = f"The stored trials are safe. Make room, and continue with --run_dir {folder.path}"
    with explaining_full_disk(remedy), locked(folder.path):
        workers = 1 if alone else config.workers or available_cores()
        run_study(folder, logs.name, text, methods, seeds, config.rerun, workers)
        report_study(folder)


def _methods(config: Namespace, plain: dict[str, Any]) -> list[Method]:
    """Build and check every method before any of them runs."""
    parser = Parser()
    add_search_arguments(parser)
    base = parser.instantiate_classes(parser.parse_object({key: plain.get(key) for key in ("model", "data")}))
    runner = standalone_runner(config.accelerator)
    methods = []
    for name, replaced in config.methods.items():
        if config.only and name not in config.only + config.rerun:
            continue
        try:
            require("space" not in replaced, "A study has one space. Move `space` to `model`.")
            model = plain["model"] | replaced
            for part, value in replaced.items():
                require(
                    not (isinstance(value, dict) and "init_args" in value and "class_path" not in value),
                    f"`{part}` is replaced whole, so give its class_path too.",
                )
            model["searcher"] = model["searcher"] or DEFAULT_SEARCHER.__name__
            parsed = parser.parse_object({"model": model, "data": plain.get("data")})
            if config.start:
                require(
                    "start" in parsed.model.searcher.get("init_args", {}), "Its searcher takes no `start`."
                )
                parsed.model.searcher.init_args.start = config.start
            settings = config_settings(yaml.safe_load(parser.dump(parsed, skip_unset=False)))
            module = parser.instantiate_classes(Namespace(model=parsed.model)).model
            if not module.truth_source:
                module.report_table = base.model.truth_source
            module.prepare(base.get("data"), runner)
        except UserError as error:
            raise UserError(f"In the method {name!r}: {error}") from error
        methods.append(Method(name, module, settings))
    datasets = {method.module.truth.dataset for method in methods if method.module.truth}
    require(
        len(datasets) <= 1,
        f"The methods are on {' and '.join(sorted(datasets))}. Give each a study of its own.",
    )
    return methods

"""`fit`: one search."""

import sys
from pathlib import Path
from typing import Any

from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.utilities import rank_zero_only
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from lightning_nas.cli.locations import make_paths_absolute, recall_folders
from lightning_nas.cli.parsing import Parser, logs_folder
from lightning_nas.data import Images
from lightning_nas.distributed.launchers import default_run_dir
from lightning_nas.distributed.rendezvous import is_child
from lightning_nas.engine.module import DEFAULT_SEARCHER, SearchModule
from lightning_nas.engine.stopping import RankFailed, SearchStopped
from lightning_nas.engine.trainer import SearchTrainer
from lightning_nas.errors import UserError, require, trainer_mistake
from lightning_nas.searchers.asynchronous import AsynchronousSearcher
from lightning_nas.storage.run_folder import RunFolder, newest_run, read_manifest
from lightning_nas.training.quiet import quiet_lightning

SEARCHER = "model.searcher.init_args"
FLIP = "data.init_args.flip"


class FitCommand(LightningCLI):
    trainer: SearchTrainer
    model: SearchModule

    def __init__(self, arguments: list[str]) -> None:
        self.arguments = arguments
        self.earlier_folders = recall_folders(arguments)
        super().__init__(
            SearchModule,
            trainer_class=SearchTrainer,
            save_config_callback=None,
            parser_class=Parser,
            parser_kwargs={"prog": "lightning-nas fit", "description": "Run one search, or continue it."},
            run=False,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
        )

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--seed_everything", type=int, default=0, help="Decides everything random.")
        parser.add_argument(
            "--run_dir",
            type=str | None,
            help="A run in this folder is continued. By default a new logs/CONFIG/version_N.",
        )
        parser.add_argument(
            "--ckpt_path",
            type=str | None,
            help="Continue from this checkpoint, or with `last` the newest run of this config.",
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.link_arguments("seed_everything", "model.seed")

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = parser.parse_args(self.arguments)
        if self.config.model.get("searcher") is None:
            # Not as the parser's default, which would hand its settings on to any other searcher.
            self.config = parser.parse_args([*self.arguments, "--model.searcher", DEFAULT_SEARCHER.__name__])
        make_paths_absolute(self.config, self.earlier_folders)

    def instantiate_trainer(self, **kwargs: Any) -> Any:
        given = self.config.ckpt_path
        self.checkpoint = Path(given).expanduser() if given and given != "last" else None
        # Only rank 0 touches the folder, which other machines may not see.
        self.folder = rank_zero_only(self._choose_folder)() or RunFolder(logs_folder(self.config.config))
        try:
            return super().instantiate_trainer(default_root_dir=self.folder.path)
        except (MisconfigurationException, ValueError) as error:
            self.folder.remove_if_empty()
            raise trainer_mistake(error) from error

    def fit(self) -> None:
        self._write_down_pace()
        self._keep_mirroring()
        # A saved config says what was searched, not where: a copy of the folder must not lead back here.
        self.config.ckpt_path = self.config.run_dir = self.config.trainer.default_root_dir = None
        try:
            self.trainer.fit(
                self.model, self.datamodule, self.checkpoint, self.parser.dump(self.config, skip_unset=False)
            )
        except (RankFailed, SearchStopped) as stop:
            if is_child(self.trainer):  # Lightning kills rank 0 if a child exits with an error
                sys.exit(0)
            if isinstance(stop, SearchStopped):
                sys.exit(stop.exit_status)
            raise
        except MisconfigurationException as error:
            raise trainer_mistake(error) from error
        require(
            self.trainer.winner or not self.trainer.is_global_zero,
            "The search has no winner, as no full evaluation has given a fitness. Continue it with a larger "
            f"model.budget and --run_dir {self.folder.path}",
        )

    def _choose_folder(self) -> RunFolder:
        run_dir = self.config.run_dir or self.config.trainer.default_root_dir
        logs = logs_folder(self.config.config)
        if self.config.ckpt_path == "last":
            return _last_run(run_dir, self.config.config or [], logs)
        if self.checkpoint and not run_dir:
            return RunFolder.of_checkpoint(self.checkpoint)
        return RunFolder(run_dir or default_run_dir(logs))

    def _write_down_pace(self) -> None:
        """Save the settings that follow the device count, so that the run continues on any."""
        searcher, devices = self.model.searcher, self.trainer.world_size
        pace = {"batch_size": devices}
        if isinstance(searcher, AsynchronousSearcher) and f"{SEARCHER}.lag" in self.config:
            pace = searcher.pace(devices)._asdict()
        for name, default in pace.items():
            if self.config.get(key := f"{SEARCHER}.{name}", False) is None:
                stored = self._stored_config()
                self.config[key] = stored.get(f"model.searcher.{name}") if stored else default
                setattr(searcher, name, self.config[key])

    def _keep_mirroring(self) -> None:
        """A run that has mirrored its images goes on doing so, unless the config says otherwise."""
        # Other ranks cannot read the run folder, so a run on several is asked for the setting.
        unset = self.config.get(FLIP, False) is None and self.trainer.world_size == 1
        if unset and isinstance(self.datamodule, Images) and self._stored_config().get("data.flip"):
            self.config[FLIP] = self.datamodule.flip = True

    def _stored_config(self) -> dict[str, Any]:
        """The settings of the trials in the run folder, by dotted name."""
        has_trials = self.trainer.is_global_zero and self.folder.trials.read()
        return read_manifest(self.folder.manifest).get("config", {}) if has_trials else {}


def _last_run(run_dir: str | None, configs: list[Any], logs: Path) -> RunFolder:
    """The run that is named, or else the one that holds a given config, or else the newest in `logs`."""
    beside_configs = [RunFolder(Path(config).parent) for config in reversed(configs)]
    for folder in [RunFolder(run_dir)] if run_dir else [*beside_configs, newest_run(logs)]:
        if folder and folder.manifest.exists():
            return folder
    raise UserError(f"{run_dir or logs} has no run to continue. Leave out --ckpt_path to start one.")


def main(arguments: list[str]) -> None:
    with quiet_lightning():
        FitCommand(arguments).fit()

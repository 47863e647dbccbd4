"""One retraining, from start to end. Run again, it does only what is still missing."""

from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any

from pytorch_lightning import LightningDataModule
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch import nn

from lightning_nas.data import Images, class_names_of, make_ready
from lightning_nas.engine.limits import Limits
from lightning_nas.errors import UserError, require
from lightning_nas.export.model_file import describe_space, load, write_model
from lightning_nas.export.onnx_file import write_onnx
from lightning_nas.reports.wording import duration_text
from lightning_nas.spaces import Architecture, Space
from lightning_nas.storage.retrain_folder import RetrainFolder
from lightning_nas.storage.run_folder import RunFolder, locked, read_manifest, write_manifest
from lightning_nas.storage.settings import (
    FINGERPRINT,
    SHAPE,
    VIEW,
    config_settings,
    outdated_view,
    shape_text,
    view_text,
)
from lightning_nas.training.candidate_factory import CandidateFactory
from lightning_nas.training.recipe import Recipe
from lightning_nas.training.retrain.full_training import FullTraining
from lightning_nas.training.retrain.leaks import require_unseen_test_images
from lightning_nas.training.retrain.limits import (
    latency_method,
    measure_limits,
    require_within_limits,
    searched_latency,
)
from lightning_nas.training.retrain.plan import Plan
from lightning_nas.training.retrain.results import class_table, final_test, result_lines
from lightning_nas.training.retrain.schedule import Schedule
from lightning_nas.training.runner import seeded


@dataclass
class Retraining:
    config: dict[str, Any]
    """The command's settings as plain data, from which the parts below were built."""
    space: Space
    architecture: Architecture
    data: LightningDataModule
    recipe: Recipe
    limits: Limits
    wall_seconds: float | None
    search: RunFolder | None
    folder: RetrainFolder
    trainer_options: dict[str, Any] = field(default_factory=dict)
    """The Trainer's settings that are objects (logger, callbacks, profiler), in place of the config's."""

    def run(self) -> None:
        options = self.config["trainer"] | self.trainer_options
        self.training = FullTraining(self.config["seed_everything"], options)
        with locked(self.folder.path) if self.training.is_global_zero else nullcontext():
            parts = {"model.space": self.space, "data": self.data, "recipe": self.recipe}
            self.plan = Plan(self.folder, self.config, parts)
            finished = self.folder.result.exists()
            self._prepare(finished)
            if finished:
                self._print("This training is finished. To train again, name another --output_dir.")
            else:
                with self.training.ranks():
                    network, schedule = self._train()
                if self.training.is_global_zero:
                    self._save_and_test(network, schedule)
            if self.training.is_global_zero:
                self._report_and_export()

    def _prepare(self, finished: bool) -> None:
        """Load the data, and refuse a folder that holds another training."""
        plan = self.plan
        plan.require_same({"architecture": self.architecture.text})
        facts: dict[str, Any] = {"the time allowed, in seconds,": self.wall_seconds}
        if not (finished and plan.images_are_gone()):  # a finished model outlives its images
            self._prepare_data()
            facts |= self._data_facts()
            if isinstance(self.data, Images) and finished and self.folder.model.exists():
                # The model keeps the view that it was trained with, so only the files must be the same.
                facts[FINGERPRINT] = self.data.fingerprint_for(load(self.folder.model, self.space).task)
            elif not finished:
                self.folder.require_no_change(outdated_view(plan.stored.get("settings", {}), self.data))
        plan.require_same_settings()
        plan.require_same(facts)

    def _data_facts(self) -> dict[str, Any]:
        counts = self.candidates.counts
        return {
            "the list of classes": self.class_names,
            SHAPE: shape_text(self.task),
            "the number of training images": int(counts.train.sum()),
            FINGERPRINT: getattr(self.data, "fingerprint", None),
            VIEW: view_text(self.data),
            "the number of validation images": int(counts.val.sum()),
        }

    def _prepare_data(self) -> None:
        make_ready(self.data)
        if self.search:
            require_unseen_test_images(self.search, self.data, self.config["data"].get("init_args", {}))
        self.candidates = CandidateFactory(self.space, self.data, self.recipe)
        self.training.setup(self.candidates, self.architecture)
        self.task = self.candidates.task
        self.class_names = class_names_of(self.data)
        self.test_loader = None
        if is_overridden("test_dataloader", self.data):
            self.data.setup("test")
            self.test_loader = self.data.test_dataloader()
        else:
            self._print(f"{type(self.data).__name__} has no test_dataloader, so there will be no final test.")

    def _check_limits(self) -> dict[str, Any]:
        """Size and latency do not depend on the weights, so they are known before the training."""
        earlier = self.plan.stored.get("measured", {})
        if self.search and not earlier:
            settings = config_settings(self.config)
            if latency := searched_latency(self.search, self.architecture.text, self.task, settings):
                earlier = latency_method(self.limits) | {"latency_ms": latency}
        with seeded(0):
            network = self.space.build_for(self.architecture, self.task)
            measured = measure_limits(network, self.task, self.limits, earlier)
        require_within_limits(
            measured,
            f"On these images, the network {self.architecture}",
            "Nothing was trained. Raise the limit, or search with this `data`, space and limit.",
        )
        return measured

    def _train(self) -> tuple[nn.Module, Schedule]:
        training, folder, stored = self.training, self.folder, self.plan.stored
        self.plan.require_same({"the number of devices": training.world_size})
        self.measured = self._check_limits() if training.is_global_zero else {}
        self._print(f"Network: {self.architecture}\nFolder: {folder.path}{', continuing' if stored else ''}")
        if isinstance(self.data, Images):
            self._print(f"The model sees: {self.data.view}")
        if stored:
            schedule = Schedule(**stored["schedule"])
        else:
            schedule = training.plan(self.config["epochs"], self.wall_seconds)
        if training.is_global_zero:
            self.plan.save(schedule=schedule._asdict(), measured=self.measured)
        self._print(
            f"Epochs: {round(schedule.epochs, 2):g}, on {self.candidates.counts.train.sum():,} images, "
            f"about {duration_text(schedule.steps * schedule.seconds_per_step)} in all."
        )
        try:
            network, steps = training.train(schedule.steps, folder, self.plan.hyperparameters())
        except SystemExit:
            self._print("\nStopped. The same command continues from the last finished epoch.")
            raise
        return network, schedule._replace(steps=steps)  # A callback may have stopped it early.

    def _save_and_test(self, network: nn.Module, schedule: Schedule) -> None:
        data = self.data
        content = {
            **describe_space(self.space, self.config["model"]["space"].get("init_args", {})),
            "architecture": self.architecture.text,
            "task": self.task._asdict(),
            "class_names": self.class_names,
            "mean": list(map(float, data.mean)) if isinstance(data, Images) else None,
            "std": list(map(float, data.std)) if isinstance(data, Images) else None,
            "view": asdict(data.view) if isinstance(data, Images) else None,
            "weights": network.cpu().state_dict(),
        }
        write_model(self.folder.model, content)
        model = load(self.folder.model, self.space)  # The test is of the saved file.
        result = {"architecture": self.architecture.text, "epochs": schedule.epochs} | self.measured
        test = None if self.test_loader is None else final_test(model, self.test_loader, self.training.device)
        write_manifest(self.folder.result, result | {"test": test})

    def _report_and_export(self) -> None:
        folder = self.folder
        require(
            folder.model.exists(),
            f"{folder.model} is missing. Put it back, or delete {folder.result.name} beside it, and the same "
            "command writes both again.",
        )
        result, model = read_manifest(folder.result), load(folder.model, self.space)
        result |= measure_limits(model.network, model.task, self.limits, earlier=result)
        require_within_limits(
            result,
            f"The model that {folder.path} holds",
            "Raise the limit, or search with it and train that winner.",
        )
        if result["test"]:
            print(f"\n{class_table(result['test']['classes'])}\n")
        for label, text in (result_lines(result) | {"Results": folder.result, "Model": folder.model}).items():
            print(f"  {label:<10}{text}", flush=True)
        if not folder.onnx.exists():
            try:
                write_onnx(model.cpu(), folder.onnx)
            except Exception as error:  # A user's own layers can fail in any way.
                cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
                raise UserError(
                    f"The ONNX export failed: {cause}. The trained model is safe in {folder.model}. "
                    "Mend the cause and run the same command, which then only exports."
                ) from error
        print(f"  {'ONNX':<10}{folder.onnx}")

    def _print(self, text: str) -> None:
        if self.training.is_global_zero:
            print(text, flush=True)

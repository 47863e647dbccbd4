"""A look at the images before a search trains on them."""

import numpy as np
from pytorch_lightning import Trainer

from lightning_nas.callbacks.tensorboard import tensorboards
from lightning_nas.engine.loop import SearchCallback
from lightning_nas.engine.search import Search
from lightning_nas.storage.files import replacing
from lightning_nas.storage.run_folder import RunFolder


class Preview(SearchCallback):
    """Writes the sheet of samples and the list of each image's part into the run folder."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

    def on_search_start(self, trainer: Trainer, search: Search) -> None:
        if (data := search.module.images) is None:
            return
        from lightning_nas.reports.output import csv_bytes
        from lightning_nas.reports.samples import draw_samples

        with replacing(self.folder.split) as scratch:
            scratch.write_bytes(csv_bytes(list(data.records())))
        sheet = draw_samples(data)
        with replacing(self.folder.samples) as scratch:
            sheet.save(scratch, "png", compress_level=1)
        if not search.trials:
            for logger in tensorboards(trainer):
                logger.experiment.add_image("data/samples", np.asarray(sheet), 0, dataformats="HWC")

"""Shows the front of a search: `front.json`, and a picture in TensorBoard."""

from lightning_nas.engine.loop import SearchCallback
from lightning_nas.storage.run_folder import RunFolder


class Front(SearchCallback):
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder

"""How long a folder of images takes to be ready for a search, with an empty cache and with a full one."""

import argparse
import logging
import os
import tempfile
import time

from lightning_nas.data import ImageFolder, make_ready

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    folder = parser.parse_args().folder
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as home:
        os.environ["LIGHTNING_NAS_HOME"] = home
        for start in ("cold", "cached"):
            clock, cpu = time.perf_counter(), time.process_time()
            make_ready(ImageFolder(folder))
            print(
                f"{start}: {time.perf_counter() - clock:.1f} s, {time.process_time() - cpu:.1f} CPU seconds"
            )

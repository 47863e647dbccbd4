"""Import a generated NAS-Bench-101 tfrecord of full size, and open the table.

    python benchmarks/import_table.py            # like nasbench_only108.tfrecord: 1.27 million records
    python benchmarks/import_table.py --full     # like nasbench_full.tfrecord: 5.08 million

Memory is the sum of the resident sizes of the importing process and its workers, so shared pages count
more than once.
"""

import argparse
import contextlib
import hashlib
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import psutil

from lightning_nas.spaces import NasBench101
from lightning_nas.tables import open_table
from lightning_nas.tables.catalogue import ARCHITECTURES, NASBENCH101

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from benchmark_files import nasbench101_record

OPERATIONS = ("conv3x3-bn-relu", "conv1x1-bn-relu", "maxpool3x3")
EDGES = [7 * source + target for target in range(7) for source in range(target)]


def generate(path: Path, schedules: tuple[int, ...]) -> list[str]:
    """Write random cells and results in the order of their hashes, and return those."""
    rng = random.Random(0)
    hashes = sorted(hashlib.md5(b"%d" % cell).hexdigest() for cell in range(ARCHITECTURES[NASBENCH101]))
    with path.open("wb") as file:
        for cell_hash in hashes:
            edges = set(rng.sample(EDGES, 9))
            adjacency = "".join("01"[place in edges] for place in range(49))
            labels = ",".join(["input", *rng.choices(OPERATIONS, k=5), "output"])
            params = rng.randrange(200_000, 50_000_000)
            for epochs in schedules:
                for _ in range(3):
                    results = rng.random(), rng.random(), rng.uniform(5, 40) * epochs
                    file.write(nasbench101_record(cell_hash, epochs, adjacency, labels, *results, params))
    return hashes


def measure_import(path: Path) -> None:
    code = "import sys; from lightning_nas.tables import import_tables; import_tables(sys.argv[1])"
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-c", code, str(path)])
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
        time.sleep(0.02)
    if process.returncode:
        sys.exit("The import failed.")
    print(f"import   {time.perf_counter() - start:.1f} s, {peak / 1e9:.2f} GB at the peak")


def measure_table(hashes: list[str]) -> None:
    start = time.perf_counter()
    table = open_table("cifar10", NasBench101())
    opened = time.perf_counter()
    digest = table.digest
    digested = time.perf_counter()
    for key in hashes:
        table.runs(key, 108)
    print(f"look-up  {(time.perf_counter() - digested) / len(hashes) * 1e6:.1f} microseconds")
    print(f"open     {opened - start:.2f} s")
    print(f"digest   {digested - opened:.2f} s ({digest})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--full", action="store_true", help="all four epoch budgets")
    schedules = (4, 12, 36, 108) if parser.parse_args().full else (108,)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LIGHTNING_NAS_HOME"] = folder
        path = Path(folder) / "generated.tfrecord"
        hashes = generate(path, schedules)
        print(f"file     {len(hashes) * len(schedules) * 3:,} records, {path.stat().st_size / 1e9:.2f} GB")
        measure_import(path)
        random.Random(0).shuffle(hashes)
        measure_table(hashes)


if __name__ == "__main__":
    main()

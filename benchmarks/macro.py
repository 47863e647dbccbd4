"""NAS-Bench-Macro (Su et al., 2021) as a space, and the way to a table that `TableLookup` reads for it.

Its file has a column for each of the layers l0 to l7, and epochs, repeat, test_accuracy, params and flops.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lightning_nas.spaces import ChoiceSpace
from lightning_nas.tables.parquet import write_rows

LAYERS = [f"l{number}" for number in range(8)]
BLOCKS = ["id", "mb3_k3", "mb6_k5"]


class Macro(ChoiceSpace):
    """Has the sizes that the table lists, and no networks."""

    def __init__(self, table: str) -> None:
        super().__init__(dict.fromkeys(LAYERS, BLOCKS))
        self.table = table
        self._sizes = np.zeros((*self.choices, 2), dtype=np.int64)
        for row in pq.read_table(table, columns=[*LAYERS, "params", "flops"]).to_pylist():
            self._sizes[tuple(BLOCKS.index(row[layer]) for layer in LAYERS)] = row["params"], row["flops"]

    def sizes(self, genomes, task):
        return self._sizes[tuple(genomes.T)]

    def network(self, chosen, task):
        raise NotImplementedError("This space only looks up sizes.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="the benchmark's Parquet file")
    parser.add_argument("output", type=Path, help="the table for macro.yaml")
    options = parser.parse_args()
    rows = pq.read_table(options.source)
    texts = [",".join(f"{layer}={row[layer]}" for layer in LAYERS) for row in rows.to_pylist()]
    write_rows(options.output, rows.append_column("architecture", pa.array(texts)), "Macro", "cifar10")


if __name__ == "__main__":
    main()

"""The spaces against values computed with the benchmarks' own code."""

import hashlib
import itertools
import random

import numpy as np
import pyarrow.parquet as pq
import pytest

from lightning_nas.errors import UserError
from lightning_nas.spaces import NasBench101, NatsSize, NatsTopology
from lightning_nas.spaces.nats_topology import unique_string
from lightning_nas.task import Task


def digest(items):
    return hashlib.sha256("\n".join(map(str, items)).encode()).hexdigest()


def params(space, architecture):
    return space.sizes(np.array([architecture.genes]), Task())[0, 0]


def spec_text(matrix, labels):
    names = ",".join(label.removesuffix("-bn-relu") for label in labels[1:-1])
    return names + ":" + ",".join(f"{source}-{target}" for source, target in np.argwhere(matrix))


def bits(rows):
    return ["".join(map(str, row)) for row in rows.astype(int)]


def test_nasbench101_specs(golden):
    space = NasBench101()
    for case in golden("nb101_specs")["cases"]:
        text = spec_text(case["matrix"], case["ops"])
        if not case["valid"]:
            with pytest.raises(UserError):
                space.parse(text)
            continue
        architecture = space.parse(text)
        assert str(architecture) == spec_text(case["pruned_matrix"], case["pruned_ops"])
        assert space.table_key(architecture) == case["hash"]
        assert params(space, architecture) == case["params"]
        assert params(NasBench101(width=16), architecture) == case["params_stem16"]


@pytest.fixture(scope="module")
def every_nasbench101_cell():
    space = NasBench101()
    cells = []
    for first in range(0, 2**21, 2**16):
        edges = (np.arange(first, first + 2**16)[:, None] >> np.arange(21)) & 1
        wirings = np.pad(edges, ((0, 0), (5, 0)))
        cells.append(space.prune(wirings[space.valid(wirings)]))
    wirings = np.concatenate(cells)
    wirings = wirings[np.unique(space.equivalence_classes(wirings), return_index=True)[1]]
    genomes = np.repeat(wirings, 3**5, axis=0)
    genomes[:, :5] = np.tile(list(itertools.product(range(3), repeat=5)), (len(wirings), 1))
    classes = np.concatenate([space.equivalence_classes(part) for part in np.array_split(genomes, 50)])
    return space.prune(genomes[np.unique(classes, return_index=True)[1]])


def test_nasbench101_has_the_published_number_of_cells(every_nasbench101_cell):
    interior = NasBench101().graphs(every_nasbench101_cell).interior.sum(axis=1)
    assert np.bincount(interior).tolist() == [1, 6, 84, 2441, 62010, 359082]


def test_every_nasbench101_hash(golden, every_nasbench101_cell):
    space = NasBench101()
    hashes = sorted(space.table_key(space.architecture(genome)) for genome in every_nasbench101_cell)
    assert digest(hashes) == golden("nb101_space")["sha256_sorted_hashes_joined_by_newline"]


def test_nasbench101_table_rows(real_data):
    space = NasBench101()
    table = pq.read_table(real_data / "tables/nasbench101-test-only.parquet")
    for row in table.take(np.arange(0, len(table), 400)).to_pylist():
        architecture = space.parse(row["architecture"])
        assert str(architecture) == row["architecture"]
        assert (space.table_key(architecture), params(space, architecture)) == (row["hash"], row["params"])


def test_thesis_encoding_and_isomorphs(golden):
    space = NasBench101()
    for case in golden("thesis_nb101_features")["cases"]:
        operations = [space.operations.index(name.removesuffix("-bn-relu")) for name in case["ops"][1:-1]]
        genomes = np.array([operations + list(map(int, case["bits"]))])
        assert bits(space.encode(genomes)) == [case["features"]]
        assert sorted(bits(space.encode(space.isomorphs(genomes)[0]))) == sorted(case["isomorph_features"])


def test_nats_topology(golden):
    space, expected = NatsTopology(), golden("nats_tss")
    cells = list(itertools.product(range(5), repeat=6))
    random.Random(88).shuffle(cells)
    strings = [unique_string(genes) for genes in cells]
    first_index = {}
    class_ids = [first_index.setdefault(string, index) for index, string in enumerate(strings)]
    assert digest(map(space.write, cells)) == expected["meta"]["sha256_all_archs"]
    assert digest(strings) == expected["meta"]["sha256_all_unique_strs"]
    assert digest(class_ids) == expected["meta"]["sha256_all_class_ids"]
    assert (~space.valid(np.array(cells))).sum() == expected["meta"]["n_disconnected"]
    for case in expected["cases"]:
        architecture = space.parse(case["arch"])
        assert architecture.genes == cells[case["index"]]
        assert params(space, architecture) == case["params"]
        assert space.valid(np.array([architecture.genes]))[0] == case["connected"]


def test_nats_topology_classes_are_the_official_ones_of_the_pruned_cells():
    space = NatsTopology()
    cells = np.array(list(itertools.product(range(5), repeat=6)))
    strings = [unique_string(genes) for genes in space.prune(cells).tolist()]
    classes = space.equivalence_classes(cells).tolist()
    assert len(set(zip(strings, classes, strict=True))) == len(set(strings)) == len(set(classes))


def test_nats_size(golden):
    space, expected = NatsSize(), golden("nats_sss")
    texts = [space.write(genes) for genes in itertools.product(range(8), repeat=5)]
    assert digest(texts) == expected["meta"]["sha256_all_archs"]
    for case in expected["cases"]:
        assert texts[case["index"]] == case["arch"]
        assert params(space, space.parse(case["arch"])) == case["params"]

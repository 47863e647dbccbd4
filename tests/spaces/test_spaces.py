"""What every space promises."""

import copy

import numpy as np
import pytest

from examples.plain_space import PlainSpace
from lightning_nas.errors import UserError
from lightning_nas.networks.size import measure_size
from lightning_nas.spaces import CellSpace, NasBench101, NatsSize, NatsTopology
from lightning_nas.task import Task

CELLS = CellSpace(["skip", "none", "sep_conv3x3", "examples.gate.Gate"], nodes=5, width=4)


@pytest.fixture(
    params=[NasBench101(width=16), NatsTopology(), NatsSize(), CELLS, PlainSpace(4)],
    ids=lambda space: space.name,
)
def space(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_text_round_trips(space, rng):
    for genome in space.prune(space.sample(200, rng)):
        architecture = space.architecture(genome)
        assert space.parse(str(architecture)) == architecture
        assert space.parse(f" '{architecture}' \n") == architecture


def test_variation_stays_valid_and_leaves_parents_alone(space, rng):
    parents = space.sample(300, rng)
    before = parents.copy()
    stepped = space.mutate_one_gene(parents, rng)
    for children in (space.mutate(parents, rng), stepped, space.crossover(parents, parents[::-1], rng)):
        assert space.valid(children).all()
        assert ((children >= 0) & (children < space.choices)).all()
        assert (children != parents).any()
    assert ((stepped != parents).sum(axis=1) == 1).all()
    assert (parents == before).all()


def test_neighbours_are_all_the_single_steps(space, rng):
    parent = space.sample(1, rng)
    steps = space.mutate_one_gene(np.repeat(parent, 2000, axis=0), rng)
    assert sorted(space.neighbours(parent).tolist()) == np.unique(steps, axis=0).tolist()


def test_pruning_keeps_the_meaning(space, rng):
    genomes = space.sample(300, rng)
    pruned = space.prune(genomes)
    assert (space.prune(pruned) == pruned).all()
    assert (space.equivalence_classes(pruned) == space.equivalence_classes(genomes)).all()
    assert (space.encode(pruned) == space.encode(genomes)).all()
    assert len(np.unique(space.identities(genomes))) == len(np.unique(pruned, axis=0))


def test_isomorphs_are_equivalent_and_include_the_original(space, rng):
    genomes = space.sample(100, rng)
    isomorphs, rows = space.isomorphs(genomes)
    assert (space.equivalence_classes(isomorphs) == space.equivalence_classes(genomes)[rows]).all()
    assert set(space.identities(genomes)) <= set(space.identities(isomorphs))


@pytest.mark.parametrize(
    ("height", "width"),
    [*((side, side) for side in (5, 8, 16, 32, 41, 97, 224, 643)), (7, 25), (25, 7), (1, 50), (331, 45)],
)
def test_sizes_equal_those_of_the_built_networks(space, height, width):
    space, task = copy.copy(space), Task.from_shape(7, 1 + height % 3, height, width)
    space.cells_per_stage = 2
    genomes = space.prune(space.sample(2, np.random.default_rng(height)))
    for genome, size in zip(genomes, space.sizes(genomes, task), strict=True):
        network = space.build_for(space.architecture(genome), task)
        assert tuple(size) == tuple(measure_size(network, task))


@pytest.mark.parametrize("kind", [NasBench101, NatsTopology, NatsSize, CellSpace])
def test_large_images_cost_little_more(kind, rng):
    space = kind()
    genomes = space.prune(space.sample(20, rng))
    small, large = (space.sizes(genomes, Task(image_size=side))[:, 1] for side in (32, 224))
    assert (large <= 2.1 * small).all()


def test_empty_batches_are_fine(space, rng):
    nothing = space.sample(0, rng)
    for method in (space.valid, space.prune, space.equivalence_classes, space.encode, space.neighbours):
        assert len(method(nothing)) == 0


def test_damaged_text_parses_or_gets_a_clear_error(space, rng):
    texts = [str(space.architecture(genome)) for genome in space.prune(space.sample(500, rng))]
    refused = 0
    for text in texts:
        place = rng.integers(len(text))
        try:
            space.parse(text[:place] + rng.choice(list("0189:,-|~+x٣ ")) + text[place + 1 :])
        except UserError:
            refused += 1
    assert refused > 250


@pytest.mark.parametrize(
    ("space", "text", "message"),
    [
        (NasBench101(), "conv5x5:0-1,1-2", "conv5x5"),
        (NasBench101(), "conv3x3:0-1", "No path"),
        (NasBench101(), "conv3x3:1-0,0-2", "lower vertex"),
        (NatsTopology(), "|none~0|", "not a NatsTopology cell"),
        (NatsSize(), "8:8:8:8:9", "five widths"),
        (NatsSize(), 107196504, "quotes"),
    ],
)
def test_errors_name_the_cause(space, text, message):
    with pytest.raises(UserError, match=message):
        space.parse(text)


def test_nats_cells_are_parsed_literally():
    text = "|nor_conv_3x3~0|+|none~0|none~1|+|skip_connect~0|none~1|none~2|"
    space = NatsTopology()
    architecture = space.parse(text)
    assert str(architecture) == text
    assert space.prune(np.array([architecture.genes])).tolist() == [[0, 0, 0, 1, 0, 0]]

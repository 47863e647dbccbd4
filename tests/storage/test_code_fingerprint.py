"""Which edits of code count, and which do not."""

import importlib
import sys

import pytest
from helpers import forget_modules_in

from lightning_nas.evaluators import TableLookup
from lightning_nas.searchers import GuidedEvolution
from lightning_nas.spaces import CellSpace, NatsTopology
from lightning_nas.storage.code_fingerprint import code_change, code_fingerprint

FILES = {
    "own_block.py": '''
from torch import nn
import own_kit.sizes
from own_kit import activation

KERNELS = [1]
KERNELS.append(3)
budget = 10

class Base(nn.Sequential):
    scale = 1

class Block(Base):
    """An operation."""

    def __init__(self, channels: int):
        from own_late import BIAS
        budget = own_kit.sizes.hidden(channels)  # a local name
        first = nn.Conv2d(channels, budget, KERNELS[-1], padding="same", bias=BIAS)
        super().__init__(first, activation(), nn.Conv2d(budget, channels, 1))

def unused():
    return "unused"
''',
    "own_late.py": "BIAS = True",
    "own_kit/__init__.py": "from .layers import *",
    "own_kit/layers.py": "from torch import nn\ndef activation():\n    return nn.ReLU()",
    "own_kit/sizes.py": "def hidden(channels):\n    return 2 * channels",
}


@pytest.fixture
def fingerprint(workspace, monkeypatch):
    """Of a space with that operation, after these replacements in the files and their names."""
    monkeypatch.syspath_prepend(workspace)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def after(old="", new=""):
        forget_modules_in(workspace)
        for name, text in FILES.items():
            path = workspace / name.replace(old, new)
            path.parent.mkdir(exist_ok=True)
            path.write_text(text.replace(old, new))
        importlib.invalidate_caches()
        return code_fingerprint([CellSpace(["skip", "own_block.Block".replace(old, new)], width=2)])

    yield after
    forget_modules_in(workspace)


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("channels, 1)", "channels, 1, bias=False)", "Block"),
        ("scale = 1", "scale = 2", "Base"),
        ("KERNELS.append(3)", "KERNELS.append(5)", "KERNELS"),
        ("KERNELS.append(3)", "", "KERNELS"),
        ("2 * channels", "9 * channels", "hidden"),
        ("nn.ReLU", "nn.GELU", "activation"),
        ("BIAS = True", "BIAS = False", "BIAS"),
    ],
)
def test_an_edit_to_anything_that_is_used_is_named(fingerprint, old, new, name):
    before = fingerprint()
    assert code_change(before, fingerprint(old, new)) == f"the source of {name} has changed"
    assert code_change(before) == f"the source of {name} has changed"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("An operation.", "Reworded."),
        ("# a local name", ""),
        ("channels: int", "channels"),
        ("from torch import nn", "import math\nimport torch.nn as nn"),
        ('return "unused"', "return 2"),
        ("budget = 10", "budget = 20"),
        ("own_block", "own_operation"),
        ("layers", "moved"),
    ],
)
def test_rewording_and_moving_change_nothing(fingerprint, old, new):
    assert fingerprint()["hashes"] == fingerprint(old, new)["hashes"]


def test_only_a_study_covers_our_own_code():
    parts = [NatsTopology(), GuidedEvolution(), TableLookup()]
    assert not code_fingerprint(parts)["hashes"]
    ours = code_fingerprint(parts, with_ours=True)
    assert {"EdgeSpace", "TableLookup", "GaussianProcess", "hopeful_and_diverse"} <= ours["hashes"].keys()
    assert "lightning_nas.searchers.GuidedEvolution" in ours["paths"]
    assert not code_change(ours)

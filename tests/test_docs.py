"""The manual's commands and Python blocks, in the order of each page, at a small size."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from fake_cifar import write_fake_cifar10
from helpers import ROOT, run
from PIL import Image

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
TESTED_ELSEWHERE = re.compile(r"examples/own-|studies/thesis-|import .*\.(tfrecord|tar)|cifar10/gpu")
"""By test_configs.py, test_import.py and test_gpu.py."""
SMALL = {
    "fit": "--model.budget.evaluations 2 --trainer.devices 1",
    "study": "--model.budget.evaluations 3 --seeds 2 --workers 1 --only local-search",
    "retrain": "--epochs 1 --trainer.devices 1",
    "cifar10/cpu": "--data.train_images 32 --data.val_images 20",
    "photos.yaml": "--model.evaluator.epochs 1 --model.space.cells_per_stage 1",
}


def commands(text):
    for line in text.splitlines():
        found = re.match(r"(?:lightning-nas|python train\.py) (.*)", line)
        if found and not TESTED_ELSEWHERE.search(line):
            yield shlex.split(found[1], comments=True)


def write_photos():
    for index in range(24):
        path = Path("photos", ["cat", "dog"][index % 2], f"{index}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((12, 16, 3), (10 * index, 0, 99), np.uint8)).save(path)
    Path("new").mkdir()
    for name in ("1.jpg", "2.jpg"):
        Path("new", name).write_bytes(path.read_bytes())


def has_steps(page):
    text = page.read_text()
    return "```python" in text or any(commands(text))


@pytest.mark.parametrize("page", list(filter(has_steps, PAGES)), ids=lambda page: page.stem)
def test_a_page_can_be_followed(page, workspace, home):
    write_fake_cifar10(home, 20)
    write_photos()
    text, names = page.read_text(), {}
    exec("from torch import nn; from lightning_nas.spaces import ChoiceSpace", names)
    # A page may show how to make a file only after the command that reads it.
    blocks = sorted(BLOCK.finditer(text), key=lambda block: "lightning-nas import" in block[2])
    for block in blocks:
        language, code = block.groups()
        if language == "python":
            exec(code, names)
        elif language == "yaml" and (named := re.search(r"`(\S+\.yaml)`:\s+$", text[: block.start()])):
            Path(named[1]).write_text(code)
        for words in commands(code):
            run(*words, *(option for word in words for option in SMALL.get(word, "").split()))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
